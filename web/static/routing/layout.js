// Lays the graph out as trees that grow to the right. Each link has a row to itself, so no line crosses a box.
/** @import { Link } from './topology.js' */

/**
 * A place, or a link. A link is apart if the place that it leads to is in another row.
 * @typedef {{ id: string, column: number, x: number, y: number, width: number, link?: Link, apart?: boolean }} Box
 */

const pixels = { row: 58, box: 48, bend: 8 }
/** The widths that let two links in a row fit a laptop's screen, and those that let three. */
const widths = { roomy: { place: 190, link: 260, gap: 44 }, tight: { place: 140, link: 170, gap: 32 } }

/**
 * A line that keeps to its row, and bends only in the last gap.
 * @param {Box} from
 * @param {Box} to
 * @param {number} gap
 */
function wire(from, to, gap) {
  const { bend } = pixels
  const [y1, y2] = [from.y + pixels.box / 2, to.y + pixels.box / 2]
  // Lines that part use the first half of a gap, and lines that join the second.
  const x = to.x - gap * (from.link ? 0.4 : 0.65)
  const turn = Math.sign(y2 - y1) * bend
  const step = turn ? `H${x - bend}Q${x} ${y1} ${x} ${y1 + turn}V${y2 - turn}Q${x} ${y2} ${x + bend} ${y2}` : ''
  return `M${from.x + from.width} ${y1}${step}H${to.x}${from.link ? 'm-5-4 4 4-4 4' : ''}`
}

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
  const size = Math.max(...depth.values()) > 2 ? widths.tight : widths.roomy
  let row = 0
  const at = (/** @type {number} */ column) => ({
    column,
    x: Math.ceil(column / 2) * size.place + Math.floor(column / 2) * size.link + column * size.gap,
    y: row * pixels.row,
    width: column % 2 ? size.link : size.place,
  })
  /** @param {string} place */
  const grow = place => {
    const column = columnOf(place)
    const outgoing = links.filter(link => link.from === place && link.to)
    boxes.set(place, { id: place, ...at(column) })
    if (outgoing.length === 0) row++
    for (const link of outgoing) {
      const to = link.to ?? ''
      const apart = boxes.has(to) || columnOf(to) !== column + 2
      boxes.set(link.id, { id: link.id, ...at(column + 1), link, apart })
      if (apart) row++
      else grow(to)
    }
  }
  for (const place of [...depth.keys()].sort((a, b) => columnOf(a) - columnOf(b))) if (!boxes.has(place)) grow(place)
  return {
    boxes,
    wire: (/** @type {Box} */ from, /** @type {Box} */ to) => wire(from, to, size.gap),
    width: Math.max(0, ...[...boxes.values()].map(box => box.x + box.width)),
    height: (row - 1) * pixels.row + pixels.box,
  }
}
