// Where the stream comes from: the exchange, and its two bindings.
import { h, setText } from '../../kit/dom.js'
import { count } from '../../kit/format.js'
import { icon } from '../../kit/icons.js'
import { animate } from './tile.js'

/** Sends a wire's dot from the exchange, round the bend, down to its side. @param {HTMLElement} wire */
function sendAlong({ children: [dot], clientWidth, clientHeight }) {
  const stops = [[0, clientWidth, 0], [0.7, 10, 0], [0.8, 0, 10], [1, 0, clientHeight]]
  const frames = stops.map(([offset, x, y]) => ({ offset, opacity: 1, transform: `translate(${x}px, ${y}px)` }))
  animate(dot, frames, 300, 'linear')
}

/** @param {import('../run/supervisor.js').Supervisor} supervisor */
export function source(supervisor) {
  const [name, published] = [h('code'), h('b', { class: 'number' }, '0')]
  const wires = ['log', 'queue'].map(mode => h('span', { class: `wire ${mode}`, 'aria-hidden': 'true' }, h('i')))
  const element = h('div', { class: 'source' },
    wires[0],
    h('p', { class: 'hub exchange' },
      icon('exchange'),
      h('span', {}, published, ' published to the exchange ', name),
      h('span', { class: 'unseen' }, ', which passes each to both sides')),
    wires[1])
  let shown = 0

  function draw() {
    const total = supervisor.run?.stream.published ?? 0
    setText(name, supervisor.run?.name ?? '')
    setText(published, count(total))
    if (total > shown) wires.forEach(sendAlong)
    shown = total
  }
  return { element, draw }
}
