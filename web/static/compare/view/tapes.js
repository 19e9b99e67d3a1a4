// The log: a tape for each partition, and on it a cursor for each group.
import { h, keyedList, setText } from '../../kit/dom.js'
import { count, plural } from '../../kit/format.js'
import { mainGroup, partitions } from '../run/plan.js'
import { tapeLength } from '../run/run.js'
import { caption, consumerList } from './consumers.js'
import { animate, glide, pitch, tile, vanish } from './tile.js'

/** @typedef {import('../run/run.js').Run} Run */
/** @typedef {{ group: string, committed: number, member: string | null, crashed: boolean }} Cursor */
/** @typedef {{ earliest: number, latest: number, cursors: Cursor[], rearmost: number }} Extent */

/** @typedef {{ from: number, span: number, zoom: number }} Frame The offsets in view, the same on every tape. */

/** @param {Run} run @param {number} partition @returns {Extent} */
function extentOf(run, partition) {
  const { earliest = 0, latest = 0 } = run.snapshot?.log.partitions[partition] ?? {}
  const cursors = (run.snapshot?.groups ?? []).map(({ name, partitions }) => {
    const { committed, member } = partitions[partition]
    const crashed = run.consumers.get(member ?? '')?.member.state === 'crashed'
    return { group: name, committed: Math.max(committed, earliest), member, crashed }
  })
  return { earliest, latest, cursors, rearmost: Math.min(latest, ...cursors.map(cursor => cursor.committed)) }
}

/**
 * Zooms out until every cursor is in view, and in again once there is room to spare. The tapes move a page at a time,
 * so that in between it is the cursors that are seen to move.
 * @param {Frame} frame
 * @param {Extent[]} extents
 * @param {number} room How many tiles of full size fit.
 * @returns {Frame}
 */
function reframe(frame, extents, room) {
  const earliest = Math.min(...extents.map(extent => extent.earliest))
  const rearmost = Math.min(...extents.map(extent => extent.rearmost))
  const latest = Math.max(...extents.map(extent => extent.latest))
  const needed = latest - rearmost + 3
  let { zoom } = frame
  while (needed > room * zoom && room * zoom < tapeLength) zoom *= 2
  while (zoom > 1 && needed < room * zoom * 0.35) zoom /= 2
  const span = room * zoom
  if (span === frame.span && latest < frame.from + span && rearmost >= frame.from) return frame
  const preferred = Math.min(rearmost - 3, latest - Math.ceil(span * 0.55))
  return { zoom, span, from: Math.max(earliest, preferred, latest + 1 - span) }
}

/** @param {number} partition */
function tape(partition) {
  const cells = h('div', { class: 'cells' })
  const pins = h('div', { class: 'pins' })
  const range = h('span', { class: 'total number' })
  const track = h('div', { class: 'track' }, h('div', { class: 'window' }, cells), pins)
  /** @type {Map<number, HTMLElement>} */
  const tiles = new Map()
  const showCursors = keyedList(pins, (/** @type {Cursor} */ cursor) => cursor.group, ({ group }) => {
    const flag = h('span')
    const element = h('span', { class: group === mainGroup ? 'cursor' : 'cursor apart' }, flag)
    return {
      element,
      update({ committed, member, crashed }) {
        element.style.setProperty('--at', String(committed))
        element.classList.toggle('crashed', crashed)
        setText(flag, member?.slice(0, 1) ?? '–')
      },
    }
  })

  /** @param {Run} run @param {Extent} extent @param {Frame} frame */
  function draw(run, { earliest, latest, cursors }, { from, span }) {
    track.classList.toggle('continued', from > earliest)
    const first = Math.max(earliest, from - Math.ceil(span / 2))
    for (const [offset, cell] of tiles) {
      if (offset >= first && run.tapes[partition].has(offset)) continue
      cell.remove()
      tiles.delete(offset)
    }
    const read = cursors.find(cursor => cursor.group === mainGroup)?.committed ?? 0
    for (const [offset, order] of run.tapes[partition]) {
      if (offset < first) continue
      const cell = tiles.get(offset) ?? tile(order)
      if (!tiles.has(offset)) {
        cell.style.setProperty('--at', String(offset))
        tiles.set(offset, cells.appendChild(cell))
        if (offset >= latest - 1) animate(cell, [{ opacity: 0 }, { opacity: 1 }], 200)
      }
      cell.classList.toggle('read', offset < read)
    }
    showCursors(cursors)
    setText(range, count(latest - earliest))
  }
  const element = h('div', { class: 'tape' }, h('span', {}, `P${partition}`), track, range)
  return { element, track, cells, tiles, draw }
}

/**
 * @param {Run} run
 * @param {import('../run/member.js').Member} member
 * @returns {import('./consumers.js').ConsumerStatus}
 */
function statusOf(run, member) {
  const group = run.group(member.group)
  const owned = (group?.partitions ?? [])
    .flatMap((each, partition) => (each.member === member.name ? `P${partition}` : []))
  if (member.stuck) return { consumer: member, status: 'stuck', mood: 'trouble' }
  if (member.group !== mainGroup) return { consumer: member, status: 'own group', mood: 'apart' }
  if (owned.length === 0) {
    return { consumer: member, status: group?.members.includes(member.name) ? 'no partition' : 'joining', mood: 'idle' }
  }
  return { consumer: member, status: owned.join(' ') }
}

/** @param {Extent} extent @param {number} partition */
function describe({ earliest, latest, cursors }, partition) {
  const readers = cursors.map(({ member, committed }) => `, ${member ?? 'nobody'} has ${latest - committed} to read`)
  return `Partition ${partition} keeps ${plural(latest - earliest)}${readers.join('')}.`
}

export function logDrawing() {
  const tapes = Array.from({ length: partitions }, (_, partition) => tape(partition))
  const picture = h('div', { class: 'tapes', role: 'img' }, tapes.map(({ element }) => element))
  const consumers = consumerList()
  /** What each consumer holds: a copy, since the message stays where it is. @type {Map<object, HTMLElement>} */
  const copies = new Map()
  let frame = { from: 0, span: 0, zoom: 1 }

  /** @param {Run} run */
  function draw(run) {
    const extents = tapes.map((_, partition) => extentOf(run, partition))
    const before = frame
    frame = reframe(frame, extents, Math.max(4, Math.floor(tapes[0].track.clientWidth / pitch)))
    picture.style.setProperty('--zoom', String(frame.zoom))
    picture.style.setProperty('--from', String(frame.from))
    picture.classList.toggle('zoomed', frame.zoom > 1)
    tapes.forEach((each, partition) => each.draw(run, extents[partition], frame))
    if (frame.from !== before.from || frame.zoom !== before.zoom) {
      const shift = ((frame.from - before.from) * pitch) / before.zoom
      const transform = `translateX(${shift}px) scaleX(${frame.zoom / before.zoom})`
      for (const { cells } of tapes) animate(cells, [{ transform }, { transform: 'none' }], 300, 'ease')
    }
    picture.ariaLabel = extents.map(describe).join(' ')

    const members = [...run.consumers.values()].map(({ member }) => member)
    consumers.show(members.map(member => statusOf(run, member)))
    for (const [job, copy] of copies) {
      if (members.some(member => member.job === job)) continue
      copies.delete(job)
      vanish(copy)
    }
    for (const { name, job } of members) {
      if (!job || copies.has(job)) continue
      const [copy, original] = [tile(job.order), tapes[job.message.partition]?.tiles.get(job.message.offset)]
      copies.set(job, copy)
      consumers.slots.get(name)?.append(copy)
      if (original && !job.skim) glide(copy, original.getBoundingClientRect(), copy.getBoundingClientRect())
    }
  }
  const elements = [
    h('div', {}, caption('Partitions', 'new orders go on the end', h('span', { class: 'push' }, 'kept')), picture),
    h('div', {}, caption('Consumers', 'each reads copies from its own partitions'), consumers.element),
  ]
  return { elements, draw }
}
