// The log: a tape for each partition, and on it a cursor for each group.
import { h, keyedList, setText } from '../../kit/dom.js'
import { count, plural } from '../../kit/format.js'
import { mainGroup, partitions } from '../run/plan.js'
import { tapeLength } from '../run/run.js'
import { seats } from './seats.js'
import { glide, pitch, tile, vanish } from './tile.js'

/** @typedef {import('../run/run.js').Run} Run */
/** @typedef {{ group: string, committed: number, member: string | null, crashed: boolean }} Cursor */
/** @typedef {{ earliest: number, latest: number, cursors: Cursor[], rearmost: number }} Extent */

/** @param {Run} run @param {number} partition @returns {Extent} */
function extentOf(run, partition) {
  const { earliest = 0, latest = 0 } = run.survey?.log.partitions[partition] ?? {}
  const cursors = (run.survey?.groups ?? []).map(({ name, partitions }) => {
    const { committed, member } = partitions[partition]
    return { group: name, committed: Math.max(committed, earliest), member, crashed: run.consumers.get(member ?? '')?.member.state === 'crashed' }
  })
  return { earliest, latest, cursors, rearmost: Math.min(latest, ...cursors.map(cursor => cursor.committed)) }
}

/** @param {number} partition */
function tape(partition) {
  const [cells, pins, range] = [h('div', { class: 'cells' }), h('div', { class: 'pins' }), h('span', { class: 'aside number' })]
  const track = h('div', { class: 'track' }, cells, pins)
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
  let [from, shownSpan] = [0, 0]

  /** @param {Run} run @param {Extent} extent @param {number} span How many offsets are in view. */
  function draw(run, { earliest, latest, cursors, rearmost }, span) {
    // The tape moves a page at a time, so that in between it is the cursor that is seen to move.
    if (span !== shownSpan || latest >= from + span || (rearmost < from && latest - rearmost < span)) {
      from = Math.max(earliest, Math.min(rearmost - 1, latest - Math.ceil(span * 0.55)), latest + 1 - span)
    }
    shownSpan = span
    track.style.setProperty('--from', String(from))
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
      }
      cell.classList.toggle('read', offset < read)
    }
    showCursors(cursors)
    setText(range, count(latest - earliest))
  }
  return { element: h('div', { class: 'tape' }, h('span', { class: 'label' }, `P${partition}`), track, range), track, tiles, draw }
}

/** @param {Run} run @param {import('../run/member.js').Member} member @returns {import('./seats.js').Seat} */
function seatOf(run, member) {
  const group = run.group(member.group)
  const owned = (group?.partitions ?? []).flatMap((each, partition) => (each.member === member.name ? `P${partition}` : []))
  if (member.stuck) return { consumer: member, status: 'stuck', mood: 'trouble' }
  if (member.group !== mainGroup) return { consumer: member, status: 'own group', mood: 'apart' }
  if (owned.length === 0) return { consumer: member, status: group?.members.includes(member.name) ? 'no partition' : 'joining', mood: 'idle' }
  return { consumer: member, status: owned.join(' ') }
}

/** @param {Extent} extent @param {number} partition */
function describe({ earliest, latest, cursors }, partition) {
  const readers = cursors.map(({ member, committed }) => `, ${member ?? 'nobody'} has ${latest - committed} to read`)
  return `Partition ${partition} keeps ${plural(latest - earliest)}${readers.join('')}.`
}

export function logDrawing() {
  const tapes = Array.from({ length: partitions }, (_, partition) => tape(partition))
  const picture = h('div', { class: 'picture tapes', role: 'img' }, tapes.map(({ element }) => element))
  const crew = seats()
  /** What each consumer holds: a copy, since the message stays where it is. @type {Map<object, HTMLElement>} */
  const copies = new Map()
  let zoom = 1

  /** @param {Run} run */
  function draw(run) {
    const extents = tapes.map((_, partition) => extentOf(run, partition))
    // It zooms out until every cursor is in view, and in again once there is room to spare.
    const room = Math.max(4, Math.floor(tapes[0].track.clientWidth / pitch))
    const needed = 2 + Math.max(...extents.map(({ latest, rearmost }) => latest - rearmost))
    while (needed > room * zoom && room * zoom < tapeLength) zoom *= 2
    while (zoom > 1 && needed < room * zoom * 0.35) zoom /= 2
    picture.style.setProperty('--zoom', String(zoom))
    picture.classList.toggle('zoomed', zoom > 1)
    tapes.forEach((each, partition) => each.draw(run, extents[partition], room * zoom))
    picture.ariaLabel = extents.map(describe).join(' ')

    const members = [...run.consumers.values()].map(({ member }) => member)
    crew.show(members.map(member => seatOf(run, member)))
    for (const [job, copy] of copies) if (!members.some(member => member.job === job) && copies.delete(job)) vanish(copy)
    for (const { name, job } of members) {
      if (!job || copies.has(job)) continue
      const [copy, original] = [tile(job.order), tapes[job.message.partition]?.tiles.get(job.message.offset)]
      copies.set(job, copy)
      crew.hands.get(name)?.append(copy)
      if (original && job.effort > 100) glide(copy, original.getBoundingClientRect())
    }
  }
  return { elements: [picture, crew.element], draw }
}
