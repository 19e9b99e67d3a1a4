// The queue: a tray for each state. A message has one tile, which moves between the trays and the consumers.
import { h, setText } from '../../kit/dom.js'
import { count } from '../../kit/format.js'
import { caption, consumerList } from './consumers.js'
import { glide, pitch, stopAnimations, tile, vanish } from './tile.js'

/** @typedef {{ order: import('../run/stream.js').Order | null, parent: HTMLElement, index: number }} Place */

/** How long, in ms, a tile's last place is remembered: a delivery and a snapshot do not arrive together. */
const rememberFor = 600
const frontOfLine = 20

/** @param {string} state @param {string} title @param {string} note */
function tray(state, title, note) {
  const slots = h('div', { class: 'slots', 'aria-hidden': 'true' })
  const total = h('span', { class: 'push number total' })
  return { slots, total, element: h('div', { class: `tray ${state}` }, caption(title, note, total), slots) }
}

export function queueDrawing() {
  const ready = tray('ready', 'Ready', 'one line for all, oldest first')
  const [acked, delayed, dead] = [tray('acked', 'Acked', ''), tray('delayed', 'To retry', ''), tray('dead', 'Dead', '')]
  const inlet = h('span', { class: 'inlet' })
  const leased = h('span', { class: 'push number total' })
  const consumers = consumerList()
  ready.element.append(inlet)
  acked.slots.append('deleted')
  // From top to bottom, this is a message's life.
  const elements = [
    ready.element,
    h('div', {}, caption('Leased', 'a consumer holds each until it acks', leased), consumers.element),
    h('div', { class: 'outcomes' }, acked.element, delayed.element, dead.element),
  ]
  /** @type {Map<number, Place & { element: HTMLElement }>} */
  const tiles = new Map()
  /** @type {Map<number, DOMRect>} */
  const lastSeen = new Map()

  /** @param {Map<number, Place>} places By seq. */
  function arrange(places) {
    const entrance = inlet.getBoundingClientRect()
    const before = new Map([...tiles].map(([seq, { element }]) => [seq, element.getBoundingClientRect()]))
    for (const [seq, rect] of before) {
      const element = tiles.get(seq)?.element
      if (places.has(seq) || !element) continue
      tiles.delete(seq)
      lastSeen.set(seq, rect)
      setTimeout(() => lastSeen.delete(seq), rememberFor)
      if (element.parentElement?.matches('.hand')) vanish(element)
      else element.remove()
    }
    const moved = [...places]
      .filter(([seq, { parent, index }]) => tiles.get(seq)?.parent !== parent || tiles.get(seq)?.index !== index)
    const journeys = moved.map(([seq, place]) => {
      const element = tiles.get(seq)?.element ?? tile(place.order)
      const shuffles = element.parentElement === place.parent
      stopAnimations(element)
      element.style.order = String(place.index)
      if (!shuffles) place.parent.append(element)
      tiles.set(seq, { ...place, element })
      return { element, shuffles, index: place.index, from: before.get(seq) ?? lastSeen.get(seq) ?? entrance }
    })
    // Measuring them all before any starts costs one layout.
    const targets = journeys.map(({ element }) => element.getBoundingClientRect())
    journeys.forEach(({ element, shuffles, index, from }, i) => {
      // Of a long line only the front is seen to move: the rest would cross rows, and take time from the consumers.
      if (index < frontOfLine && !(shuffles && from.y - targets[i].y > pitch / 2)) glide(element, from, targets[i])
    })
  }

  /** @param {import('../run/run.js').Run} run */
  function draw(run) {
    const workers = [...run.consumers.values()].map(({ worker }) => worker)
    consumers.show(workers.map(worker => ({ consumer: worker, status: run.onlyLarge ? 'large only' : 'any order' })))
    /** @type {Map<number, Place>} */
    const places = new Map()
    for (const { name, job } of workers) {
      const parent = consumers.slots.get(name)
      if (job && parent) places.set(job.message.seq, { order: job.order, parent, index: 0 })
    }
    if (!run.snapshot) return
    const { queue, waiting } = run.snapshot
    const trays = /** @type {const} */ ([['ready', ready], ['delayed', delayed], ['dead', dead]])
    for (const [state, { slots, total }] of trays) {
      const room = Math.floor((slots.clientHeight - 3) / pitch) * Math.floor((slots.clientWidth - 3) / pitch)
      // A delivery is newer than the peek, and the peek is newer than the count.
      const shown = waiting[state].filter(({ seq }) => !places.has(seq)).slice(0, room)
      shown.forEach(({ seq, order }, index) => places.set(seq, { order, parent: slots, index }))
      setText(total, count(Math.max(queue[state], shown.length)))
    }
    setText(acked.total, count(queue.acked))
    setText(leased, count(queue.leased))
    arrange(places)
  }
  return { elements, draw }
}
