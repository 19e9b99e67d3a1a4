// Lays the graph out as trees that grow to the right. Each link has a row to itself, so no line crosses a box.
/** @import { Link } from './topology.js' */

/**
 * A place, or a link. A link is apart if the place that it leads to is in another row.
 * @typedef {{ id: string, column: number, row: number, link?: Link, apart?: boolean }} Box
 */

/** How many links lie on the longest way to each place. @param {Link[]} links */
function depths(links) {
  /** @type {Map<string, number>} */
  const depth = new Map(links.map(link => [link.from, 0]))
  // The server refuses cycles, but lists that were read one after another may show one.
  for (let round = 0; round < links.length; round++) {
    for (const { from, to } of links) if (to) depth.set(to, Math.max(depth.get(to) ?? 0, (depth.get(from) ?? 0) + 1))
  }
  return depth
}

/** The boxes in reading order. Places take the even columns and links the odd ones. @param {Link[]} links */
export function layOut(links) {
  const depth = depths(links)
  const columnOf = (/** @type {string} */ place) => 2 * (depth.get(place) ?? 0)
  /** @type {Map<string, Box>} */
  const boxes = new Map()
  let row = 0
  /** @param {string} place */
  const grow = place => {
    const column = columnOf(place)
    const outgoing = links.filter(link => link.from === place && link.to)
    boxes.set(place, { id: place, column, row })
    if (outgoing.length === 0) row++
    for (const link of outgoing) {
      const to = link.to ?? ''
      const apart = boxes.has(to) || columnOf(to) !== column + 2
      boxes.set(link.id, { id: link.id, column: column + 1, row, link, apart })
      if (apart) row++
      else grow(to)
    }
  }
  for (const place of [...depth.keys()].sort((a, b) => columnOf(a) - columnOf(b))) if (!boxes.has(place)) grow(place)
  return { boxes, rows: row, columns: Math.max(0, ...[...boxes.values()].map(box => box.column + 1)) }
}
