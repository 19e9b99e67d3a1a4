// What stands in for content that is missing, on its way, or could not be had.
import { h, render } from './dom.js'
import { explain } from './format.js'
import { icon } from './icons.js'

/**
 * @param {string} title
 * @param {import('./dom.js').Child} advice
 * @param {import('./dom.js').Child[]} actions
 */
export function emptyState(title, advice, ...actions) {
  return h('div', { class: 'empty' },
    h('h3', {}, title), h('p', {}, advice), actions.length > 0 && h('div', { class: 'row' }, ...actions))
}

export function loadingState(text = 'Loading…') {
  return h('div', { class: 'empty loading', role: 'status' }, text)
}

/** @param {unknown} error */
export function errorState(error) {
  return h('div', { class: 'notice danger', role: 'alert' }, icon('warning'), h('span', {}, explain(error)))
}

/** A place for the failures of a poll. It takes no room while there is none. */
export function problemSlot() {
  const element = h('div', { class: 'problem' })
  return { element, report: (/** @type {unknown} */ error) => render(element, error != null && errorState(error)) }
}
