/** @import { Child } from './dom.js' */
import { fill, h, keyedList, render } from './dom.js'
import { loadingState } from './states.js'

/**
 * @template T
 * @typedef {object} Column
 * @property {string} label
 * @property {(item: T) => Child} cell
 * @property {string} [look] Classes of its cells, such as number or wide-only.
 * @property {string} [sort] The field that a click on its head sorts by.
 * @property {string} [hint]
 */

/** @typedef {{ sort: string, desc: boolean }} Order */

/**
 * A table that is kept up to date in place.
 * @template T
 * @param {object} options
 * @param {string} options.label
 * @param {Column<T>[]} options.columns
 * @param {(item: T) => string | number} options.key
 * @param {(field: string) => void} [options.onSort]
 */
export function table({ label, columns, key, onSort }) {
  const [head, body] = [h('tr'), h('tbody')]
  const scroller = h('div', { class: 'table-scroll', hidden: true },
    h('table', { class: 'table', 'aria-label': label }, h('thead', {}, head), body))
  const instead = h('div', {}, loadingState())
  const showRows = keyedList(body, key, () => {
    const element = h('tr')
    return {
      element,
      update: item => render(element, columns.map(({ cell, look }) => h('td', { class: look }, cell(item)))),
    }
  })
  /** @param {Column<T>} column @param {Order} [order] */
  const heading = ({ label, look, sort, hint }, order) => {
    const direction = order?.desc ? 'descending' : 'ascending'
    const sorted = sort && sort === order?.sort
    return h('th', { scope: 'col', class: look, title: hint, 'aria-sort': sorted ? direction : null },
      sort ? h('button', { type: 'button', onclick: () => onSort?.(sort) }, label) : label)
  }
  return {
    element: h('div', {}, scroller, instead),
    /** @param {T[]} items @param {Child} empty What to show if there are none. @param {Order} [order] */
    update(items, empty, order) {
      render(head, columns.map(column => heading(column, order)))
      showRows(items)
      scroller.hidden = items.length === 0
      if (items.length > 0) fill(instead)
      else render(instead, empty)
    },
  }
}
