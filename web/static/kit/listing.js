/** @import { Child } from './dom.js' */
/** @import { Column } from './table.js' */
import { call } from '../api/connection.js'
import { isKind } from '../api/error.js'
import { poll } from '../api/poll.js'
import { h } from './dom.js'
import { cursorPager } from './pager.js'
import { problemSlot } from './states.js'
import { table } from './table.js'

const size = 50

/**
 * A table of all that the operation NOUN.list lists, page by page and kept up to date.
 * @template T
 * @param {import('../shell/router.js').View} view
 * @param {object} options
 * @param {string} options.noun
 * @param {Column<T>[]} options.columns
 * @param {(item: T) => string} options.key
 * @param {() => string | null} [options.only] The name of the one item to show in place of the list.
 * @param {(only?: string | null) => Child} options.empty
 */
export function listing(view, { noun, columns, key, only, empty }) {
  const rows = table({ label: noun, columns, key })
  const problem = problemSlot()
  const pager = cursorPager(view, () => refresh())
  const one = (/** @type {string} */ name) =>
    call(`${noun}.get`, { name })
      .then(item => ({ items: [item] }), error => (isKind(error, 'not_found') ? { items: [] } : Promise.reject(error)))
  const refresh = poll(view.signal, async () => {
    const name = only?.()
    const { items, next = null } = await (name ? one(name) : call(`${noun}.list`, { max: size, after: pager.after() }))
    rows.update(items, empty(name))
    pager.update(next)
  }, problem.report)
  const element = h('section', { class: `card ${noun}` },
    problem.element, rows.element, h('div', { class: 'card-foot' }, pager.element))
  return { element, refresh }
}
