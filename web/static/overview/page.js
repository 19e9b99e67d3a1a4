import { h } from '../kit/dom.js'

/** @param {import('../shell/router.js').View} view */
export function mount({ root }) {
  root.append(h('header', { class: 'page-head' }, h('h1', {}, 'Overview')))
}
