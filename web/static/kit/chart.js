// Lines over time. A tone is one of the classes in tokens.css: log, queue, danger, neutral and so on.
import { h, setText, svg } from './dom.js'
import { clock, compact } from './format.js'

/**
 * @typedef {object} Series
 * @property {string} label
 * @property {string} tone
 * @property {boolean} [dashed]
 * @property {boolean} [area]
 * @property {boolean} [hideIfZero] It is not drawn while all its values are zero.
 */
/**
 * @typedef {object} Samples
 * @property {number} end When the last sample was taken, in milliseconds.
 * @property {number} step The milliseconds between two samples.
 * @property {(number | null)[][]} values For each series, oldest first. Null leaves a gap.
 * @property {number} [slots] How many samples the width stands for, so that a short history does not stretch.
 */

/** A round number, at least n, whose half is round too. @param {number} n @param {number} base */
function ceiling(n, base) {
  if (n <= 2) return 2
  const unit = base ** Math.floor(Math.log(n) / Math.log(base))
  const power = unit * 10 ** Math.floor(Math.log10(n / unit))
  return power * ([1, 2, 4, 6, 8].find(step => step * power >= n) ?? 10)
}

/**
 * The paths of a line and of the area under it, in a box of 100 by 100, ending at its right edge.
 * @param {(number | null)[]} values
 * @param {number} slots
 * @param {number} top
 */
function trace(values, slots, top) {
  const shown = values.slice(-slots)
  let line = ''
  let area = ''
  shown.forEach((value, i) => {
    if (value === null) return
    const x = (((slots - shown.length + i) / (slots - 1)) * 100).toFixed(2)
    const point = `${x} ${(100 - (value / top) * 100).toFixed(2)}`
    const starts = shown[i - 1] == null
    line += `${starts ? 'M' : 'L'}${point}`
    area += `${starts ? `M${x} 100` : ''}L${point}${shown[i + 1] == null ? 'V100Z' : ''}`
  })
  return { line, area }
}

/** @param {Omit<Series, 'label'>} series */
function drawing({ tone, dashed, area }) {
  const under = svg('path', { class: 'area' })
  const over = svg('path', { class: dashed ? 'line dashed' : 'line' })
  return {
    element: svg('g', { class: tone }, area && under, over),
    /** @param {Parameters<typeof trace>} what */
    draw(...what) {
      const paths = trace(...what)
      under.setAttribute('d', paths.area)
      over.setAttribute('d', paths.line)
    },
  }
}

const box = { viewBox: '0 0 100 100', preserveAspectRatio: 'none', 'aria-hidden': 'true' }

/**
 * A chart whose legend gives the newest values, or those under the pointer or the arrow keys. Its height is
 * --chart-height.
 * @param {object} options
 * @param {string} options.title
 * @param {Series[]} options.series
 * @param {(n: number | null | undefined) => string} [options.format]
 * @param {1000 | 1024} [options.base]
 */
export function chart({ title, series, format = compact, base = 1000 }) {
  const drawings = series.map(drawing)
  const readings = series.map(() => h('b'))
  const [high, middle, start, finish] = [h('span'), h('span'), h('span'), h('span')]
  const cursor = h('div', { class: 'chart-cursor', hidden: true }, h('span'))
  const plot = h('div',
    { class: 'chart-plot', tabindex: 0, role: 'img', 'aria-label': `${title}. The arrow keys read earlier values.` },
    svg('svg', box, drawings.map(each => each.element)), cursor)
  /** @type {Required<Samples>} */
  let samples = { end: 0, step: 0, values: [], slots: 2 }
  /** How many samples before the newest the cursor is. @type {number | null} */
  let back = null

  const read = (/** @type {number | null} */ at) => {
    back = at === null ? null : Math.max(0, Math.min(samples.slots - 1, at))
    readings.forEach((reading, i) => setText(reading, format(samples.values[i]?.at(-1 - (back ?? 0)))))
    cursor.hidden = back === null || !samples.end
    if (back === null) return
    cursor.style.setProperty('--at', String(1 - back / (samples.slots - 1)))
    setText(cursor.children[0], clock(samples.end - back * samples.step))
  }
  plot.onpointermove = event => {
    const { right, width } = plot.getBoundingClientRect()
    read(Math.round(((right - event.clientX) / width) * (samples.slots - 1)))
  }
  plot.onpointerleave = plot.onblur = () => read(null)
  plot.onkeydown = event => {
    if (event.key === 'ArrowLeft') read((back ?? 0) + 1)
    if (event.key === 'ArrowRight') read((back ?? 0) - 1)
  }
  read(null)

  return {
    element: h('figure', { class: 'chart' },
      h('figcaption', {}, h('span', { class: 'chart-title' }, title),
        series.map(({ label, tone, dashed }, i) => h('span', { class: 'chart-key' },
          h('i', { class: dashed ? `${tone} dashed` : tone }), label, readings[i]))),
      h('div', { class: 'chart-scale', 'aria-hidden': 'true' }, high, middle, h('span', {}, '0')),
      plot,
      h('div', { class: 'chart-times', 'aria-hidden': 'true' }, start, finish)),
    /** @param {Samples} next */
    update(next) {
      const slots = Math.max(2, next.slots ?? Math.max(...next.values.map(values => values.length)))
      samples = { ...next, slots }
      const top = ceiling(Math.max(0, ...next.values.flatMap(values => values.slice(-slots).map(Number))), base)
      drawings.forEach((each, i) => {
        const values = next.values[i] ?? []
        const hidden = series[i].hideIfZero && !values.some(Boolean)
        each.draw(hidden ? [] : values, slots, top)
      })
      setText(high, format(top))
      setText(middle, format(top / 2))
      setText(start, clock(next.end - (slots - 1) * next.step))
      setText(finish, clock(next.end))
      read(back)
    },
  }
}

/** A line without scales, for a table's row. @param {number[]} values @param {string} tone */
export function sparkline(values, tone) {
  const { element, draw } = drawing({ tone, area: true })
  draw(values, Math.max(2, values.length), Math.max(1, ...values) * 1.1)
  return svg('svg', { ...box, class: 'sparkline' }, element)
}
