// The queue: a tray for each state. A message has one tile, which moves between the trays and the consumers' hands.
import { h, setText } from '../../kit/dom.js'
import { count } from '../../kit/format.js'
import { seats } from './seats.js'
import { glide, pitch, tile, vanish } from './tile.js'

/** @typedef {{ order: import('../run/stream.js').Order | null, parent: HTMLElement, index: number }} Place */

/** How long, in ms, a tile's last place is remembered: a delivery and a survey do not arrive together. */
const memory = 600

/** @param {'ready' | 'delayed' | 'dead'} state @param {string} label @param {number} rows */
function tray(state, label, rows) {
  const [slots, total] = [h('div', { class: 'slots' }), h('span', { class: 'aside number' })]
  return { state, rows, slots, total, element: h('div', { class: `tray ${state}` }, h('span', { class: 'label' }, label), slots, total) }
}

export function queueDrawing() {
  const trays = [tray('ready', 'Ready', 2), tray('delayed', 'Retry', 1), tray('dead', 'Dead', 1)]
  const [acked, inlet] = [h('span', { class: 'aside number' }), h('span', { class: 'inlet' })]
  const picture = h('div', { class: 'picture trays', role: 'img' }, inlet, trays.map(({ element }) => element),
    h('div', { class: 'tray acked' }, h('span', { class: 'label' }, 'Acked'), h('span', { class: 'nothing' }, 'deleted, so nothing to show'), acked))
  const crew = seats()
  /** @type {Map<number, Place & { element: HTMLElement }>} */
  const tiles = new Map()
  /** @type {Map<number, DOMRect>} */
  const lastSeen = new Map()

  /** @param {Map<number, Place>} places By seq. */
  function arrange(places) {
    const before = new Map([...tiles].map(([seq, { element }]) => [seq, element.getBoundingClientRect()]))
    for (const [seq, rect] of before) {
      const element = tiles.get(seq)?.element
      if (places.has(seq) || !element) continue
      tiles.delete(seq)
      lastSeen.set(seq, rect)
      setTimeout(() => lastSeen.delete(seq), memory)
      if (element.parentElement?.matches('.hand')) vanish(element)
      else element.remove()
    }
    const moved = [...places].filter(([seq, { parent, index }]) => tiles.get(seq)?.parent !== parent || tiles.get(seq)?.index !== index)
    const journeys = moved.map(([seq, place]) => {
      const element = tiles.get(seq)?.element ?? tile(place.order)
      element.style.order = String(place.index)
      if (element.parentElement !== place.parent) place.parent.append(element)
      tiles.set(seq, { ...place, element })
      return { element, seq }
    })
    const entrance = inlet.getBoundingClientRect()
    for (const { element, seq } of journeys) glide(element, before.get(seq) ?? lastSeen.get(seq) ?? entrance)
  }

  /** @param {import('../run/run.js').Run} run */
  function draw(run) {
    const workers = [...run.consumers.values()].map(({ worker }) => worker)
    crew.show(workers.map(worker => ({ consumer: worker, status: run.onlyLarge ? 'large only' : 'any order' })))
    /** @type {Map<number, Place>} */
    const places = new Map()
    for (const { name, job } of workers) {
      const parent = crew.hands.get(name)
      if (job && parent) places.set(job.message.seq, { order: job.order, parent, index: 0 })
    }
    if (!run.survey) return
    const { queue, waiting } = run.survey
    for (const { state, rows, slots, total } of trays) {
      // A delivery is newer than the survey.
      const shown = waiting[state].filter(({ seq }) => !places.has(seq)).slice(0, rows * Math.floor((slots.clientWidth - 4) / pitch))
      shown.forEach(({ seq, order }, index) => places.set(seq, { order, parent: slots, index }))
      setText(total, count(queue[state]))
    }
    setText(acked, count(queue.acked))
    picture.ariaLabel = `The queue has ${queue.ready} ready, ${queue.leased} leased, ${queue.delayed} waiting for a retry and ${queue.dead} dead. ${queue.acked} were acked and deleted.`
    arrange(places)
  }
  return { elements: [picture, crew.element], draw }
}
