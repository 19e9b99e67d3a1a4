import { h, keyedList, setText } from '../../kit/dom.js'
import { count } from '../../kit/format.js'
import { animate, stopAnimations } from './tile.js'

/** @typedef {import('../run/consumer.js').Consumer} Consumer */
/** @typedef {{ consumer: Consumer, status: string, mood?: 'idle' | 'trouble' | 'apart' }} ConsumerStatus */

/**
 * Names a part of a drawing.
 * @param {string} title
 * @param {string} note
 * @param {import('../../kit/dom.js').Child} [end]
 */
export const caption = (title, note, end) => h('p', { class: 'caption' }, h('b', {}, title), h('span', {}, note), end)

/** One side's consumers, each with a slot for the message that it is working on. */
export function consumerList() {
  const element = h('ul', { class: 'seats', 'aria-label': 'Consumers' })
  /** @type {Map<string, HTMLElement>} */
  const slots = new Map()
  const nameOf = (/** @type {ConsumerStatus} */ { consumer }) => consumer.name
  const show = keyedList(element, nameOf, ({ consumer: { name } }) => {
    const [hand, bar] = [h('span', { class: 'hand', 'aria-hidden': 'true' }), h('span', { class: 'effort' })]
    const [note, tally] = [h('span', { class: 'seat-status' }), h('span', { class: 'seat-tally number' })]
    const item = h('li', { class: 'seat', 'data-name': name },
      hand, h('b', { class: 'seat-name' }, name), tally, note, bar)
    slots.set(name, hand)
    /** @type {Consumer['job']} */
    let shown = null
    return {
      element: item,
      update({ consumer, status, mood }) {
        const crashed = consumer.state === 'crashed'
        item.dataset.mood = crashed ? 'crashed' : (mood ?? '')
        setText(note, crashed ? 'crashed' : consumer.slow ? `${status}, slow` : status)
        setText(tally, `${count(consumer.finished)} done`)
        if (shown === consumer.job) return
        shown = consumer.job
        stopAnimations(bar)
        if (shown) animate(bar, [{ scale: '0 1' }, { scale: '1 1' }], shown.effort, 'linear')
      },
    }
  })
  return { element, show, slots }
}
