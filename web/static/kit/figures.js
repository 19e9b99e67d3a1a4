/** @import { Child } from './dom.js' */
import { h } from './dom.js'
import { count } from './format.js'

/** One entry of a dl with the class stats. @param {string} label @param {Child} value @param {string | false} [tone] */
export const figure = (label, value, tone) => h('div', {}, h('dt', {}, label), h('dd', { class: tone }, value))

/** A number, muted if it is zero so that the others stand out. @param {number} n */
export const tally = (n, format = count) => h('span', { class: n === 0 && 'muted' }, format(n))

/** @param {string} text */
export const badge = (text, tone = 'neutral') => h('span', { class: `badge ${tone}` }, text)

/** A bar that is filled from one share of its width to another. @param {number} to */
export function meter(to, from = 0) {
  const percent = (/** @type {number} */ share) => `${(Math.max(0, Math.min(1, share || 0)) * 100).toFixed(1)}%`
  const style = { left: percent(from), width: percent(to - from) }
  return h('span', { class: 'meter', 'aria-hidden': 'true' }, h('i', { style }))
}
