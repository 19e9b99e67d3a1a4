// One mode's half of the page: its drawing, the reason for what it shows, and its figures.
import { fill, h, setText } from '../../kit/dom.js'
import { plural } from '../../kit/format.js'
import { icon } from '../../kit/icons.js'
import { figureStrip, readLog, readQueue } from './figures.js'
import { logDrawing } from './tapes.js'
import { queueDrawing } from './trays.js'

/** @typedef {import('../run/run.js').Run} Run */

/** Figures that change faster than this, in ms, cannot be read. */
const figurePause = 400

/** @param {string} sample @param {string} label */
const key = (sample, label) => h('span', {}, h('i', { class: `key-${sample}` }), label)

const modes = {
  log: {
    title: 'Log', motto: 'keeps every message', drawing: logDrawing, read: readLog,
    legend: () => [key('read', 'read'), key('unread', 'unread'), key('cursor', 'cursor')],
    loss: (/** @type {Run} */ run) =>
      run.progress.missed && `Retention deleted ${plural(run.progress.missed)} before the group read them.`,
  },
  queue: {
    title: 'Queue', motto: 'keeps what is left to do', drawing: queueDrawing, read: readQueue,
    legend: () => [key('unread', 'an order')],
    loss: (/** @type {Run} */ run) =>
      run.snapshot?.queue.dropped && `The queue’s limits dropped ${plural(run.snapshot.queue.dropped)}.`,
  },
}

/** @param {'log' | 'queue'} mode */
export function side(mode) {
  const { title, motto, drawing, read, legend, loss } = modes[mode]
  const stage = h('div', { class: 'stage' })
  const why = h('p', { class: 'why' })
  const lost = h('p', { class: 'loss' })
  const figures = figureStrip()
  const element = h('section', { class: `card side ${mode}`, 'aria-label': title },
    h('div', { class: 'card-head' },
      h('h2', {}, icon(mode), title), h('span', { class: 'motto' }, motto),
      h('span', { class: 'legend push', 'aria-hidden': 'true' }, legend())),
    stage, why, h('div', { class: 'readout' }, figures.element, lost))
  /** @type {{ run: Run, draw: (run: Run) => void, measured: number } | null} */
  let shown = null

  /** @param {Run} run @param {import('../scenarios.js').Scenario} scenario */
  function draw(run, scenario) {
    setText(why, scenario[mode])
    if (shown?.run !== run) {
      const { elements, draw } = drawing()
      fill(stage, elements)
      shown = { run, draw, measured: -Infinity }
    }
    // An ended run stays as it was last seen.
    if (run.ended) return
    element.classList.toggle('filtered', run.onlyLarge)
    shown.draw(run)
    if (performance.now() - shown.measured < figurePause) return
    shown.measured = performance.now()
    figures.show(read(run))
    setText(lost, loss(run) || '')
  }
  return { element, draw }
}
