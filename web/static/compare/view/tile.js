// A message as a small square. The same order has the same number on both sides.
import { h } from '../../kit/dom.js'
import { largeTotal } from '../run/plan.js'

/** From one tile to the next, in px. It matches --pitch in drawing.css. */
export const pitch = 28

const stillness = matchMedia('(prefers-reduced-motion: reduce)')

/** @param {import('../run/stream.js').Order | null} order */
export function tile(order) {
  if (!order) return h('span', { class: 'tile poison danger' }, '!')
  const number = Math.abs(Math.trunc(order.number)) % 1000
  return h('span', { class: `tile${order.total < largeTotal ? ' small' : ''}${number > 99 ? ' long' : ''}` }, number)
}

/**
 * Plays an animation, unless the visitor prefers none. It resolves at the end.
 * @param {Element} element
 * @param {Keyframe[]} frames
 * @param {number} duration
 */
export async function animate(element, frames, duration, easing = 'cubic-bezier(0.2, 0.7, 0.2, 1)') {
  if (!stillness.matches) await element.animate(frames, { duration, easing }).finished.catch(() => {})
}

/** @param {Element} element */
export function stopAnimations(element) {
  element.getAnimations().forEach(animation => animation.cancel())
}

/**
 * Moves a tile that is in its place already, as if it came from elsewhere.
 * @param {Element} element
 * @param {DOMRect} from
 * @param {DOMRect} to
 */
export function glide(element, from, to) {
  animate(element, [{ transform: `translate(${from.x - to.x}px, ${from.y - to.y}px)` }, { transform: 'none' }], 260)
}

/** @param {HTMLElement} element */
export async function vanish(element) {
  await animate(element, [{}, { transform: 'scale(0.2)', opacity: 0 }], 180)
  element.remove()
}
