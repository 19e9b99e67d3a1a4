import { h, keyedList, setText } from '../../kit/dom.js'
import { count } from '../../kit/format.js'
import { animate, stopAnimations } from './tile.js'

/** @typedef {import('../run/consumer.js').Consumer} Consumer */
/** @typedef {{ consumer: Consumer, status: string, mood?: 'idle' | 'trouble' | 'apart' }} Seat */

/** Names a part of a drawing. @param {string} title @param {string} gloss @param {import('../../kit/dom.js').Child} [end] */
export const caption = (title, gloss, end) => h('p', { class: 'caption' }, h('b', {}, title), h('span', {}, gloss), end)

/** One side's consumers, each with a hand for the message that it holds. */
export function seats() {
  const element = h('ul', { class: 'seats', 'aria-label': 'Consumers' })
  /** @type {Map<string, HTMLElement>} */
  const hands = new Map()
  const show = keyedList(element, (/** @type {Seat} */ seat) => seat.consumer.name, ({ consumer: { name } }) => {
    const [hand, bar] = [h('span', { class: 'hand', 'aria-hidden': 'true' }), h('span', { class: 'effort' })]
    const [note, tally] = [h('span', { class: 'seat-status' }), h('span', { class: 'seat-tally number' })]
    const seat = h('li', { class: 'seat', 'data-name': name }, hand, h('b', { class: 'seat-name' }, name), tally, note, bar)
    hands.set(name, hand)
    /** @type {Consumer['job']} */
    let shown = null
    return {
      element: seat,
      update({ consumer, status, mood }) {
        const crashed = consumer.state === 'crashed'
        seat.dataset.mood = crashed ? 'crashed' : (mood ?? '')
        setText(note, crashed ? 'crashed' : consumer.slow ? `${status}, slow` : status)
        setText(tally, `${count(consumer.finished)} done`)
        if (shown === consumer.job) return
        shown = consumer.job
        stopAnimations(bar)
        if (shown) animate(bar, [{ scale: '0 1' }, { scale: '1 1' }], shown.effort, 'linear')
      },
    }
  })
  return { element, show, hands }
}
