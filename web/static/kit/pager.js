/** @import { View } from '../shell/router.js' */
import { button } from './button.js'
import { h, render } from './dom.js'
import { count } from './format.js'

const look = 'small'

/**
 * Pages through a list of known length. The URL keeps how many items are skipped.
 * @param {View} view
 * @param {{ parameter: string, size: number, reload: () => void }} options
 */
export function countingPager(view, { parameter, size, reload }) {
  const element = h('div', { class: 'card-foot', hidden: true })
  const skip = () => Math.max(0, Math.min(parseInt(view.query.get(parameter) ?? '') || 0, 1e9))
  const go = (/** @type {number} */ to) => {
    view.setQuery({ [parameter]: Math.max(0, to) || null })
    reload()
  }
  return {
    element,
    skip,
    /** @param {number} total */
    update(total) {
      const [from, to] = [skip(), Math.min(total, skip() + size)]
      if (from > 0 && from >= total) return go(0)
      element.hidden = total <= size && from === 0
      render(element,
        h('span', { class: 'number' }, `${count(from + 1)}–${count(to)} of ${count(total)}`),
        button('Previous', () => go(from - size),
          { look: `${look} push`, off: from === 0 && 'This is the first page.' }),
        button('Next', () => go(to), { look, off: to === total && 'This is the last page.' }))
    },
  }
}

const pagesRemembered = 1000

/**
 * Pages through a list by the cursors that the server gives. The URL keeps the current one as "after".
 * @param {View} view
 * @param {() => void} reload
 */
export function cursorPager(view, reload) {
  const element = h('div', { class: 'row push' })
  /** @type {string[]} */
  let trail = []
  const after = () => view.query.get('after') ?? undefined
  const go = (/** @type {string | undefined} */ to) => {
    view.setQuery({ after: to ?? null, open: null })
    reload()
  }
  return {
    element,
    after,
    reset() {
      trail = []
      view.setQuery({ after: null, open: null })
    },
    /** @param {string | null} next */
    update(next) {
      const onward = () => {
        if (next === after()) return
        trail = [...trail.slice(-pagesRemembered), after() ?? '']
        go(next ?? undefined)
      }
      render(element, Boolean(next || after()) && [
        button(after() && trail.length === 0 ? 'First' : 'Previous', () => go(trail.pop()),
          { look, off: !after() && 'This is the first page.' }),
        button('Next', onward, { look, off: !next && 'This is the last page.' }),
      ])
    },
  }
}
