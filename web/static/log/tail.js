// Follows a log at a pace that a page can draw. What does not fit is passed over on the server, and never fetched.
/** @import { Log, LogMessage } from '../api/types.js' */
import { call } from '../api/connection.js'
import { isKind } from '../api/error.js'
import { bodyText } from '../messages/body.js'
import { fieldBytes } from '../messages/fields.js'
import { pageBytes } from '../messages/search.js'

/** @typedef {{ name: string, partition?: number, key?: string, filter?: string }} Selection */

export const tailRows = 100
/** How far a new tail with a filter looks back. */
export const lookBack = 5000
const heldBytes = 24 << 20
const readsAtOnce = 8
const leastShare = 5

const isSearch = (/** @type {Selection} */ { filter, key }) => filter !== undefined || key !== undefined

export const idOf = (/** @type {LogMessage} */ message) => `${message.partition}:${message.offset}`

const bytesOf = (/** @type {LogMessage[]} */ messages) =>
  messages.reduce((sum, message) => sum + bodyText(message).length + fieldBytes(message), 0)

/** The server leaves out a fraction's last zeros, so its times do not sort as text. @param {string} time */
const sortable = time => time.replace(/(?:\.(\d+))?Z$/, (_, fraction = '') => `.${fraction.padEnd(9, '0')}`)

/** The newest that a page may hold, newest first. @param {LogMessage[]} messages */
function newestOf(messages) {
  const unique = new Map(messages.map(message => [idOf(message), message]))
  const timed = [...unique.values()].map(message => ({ message, time: sortable(message.time) }))
  timed.sort((a, b) => (a.time === b.time ? b.message.offset - a.message.offset : a.time < b.time ? 1 : -1))
  let room = heldBytes
  return timed.slice(0, tailRows).map(each => each.message).filter((message, i) => {
    room -= bytesOf([message])
    return room >= 0 || i === 0
  })
}

/**
 * Reads the end of each partition, since a log cannot be read backwards.
 * @param {Selection} selection
 * @param {number} depth
 */
async function readEnds(selection, depth) {
  /** @type {Log} */
  const { stats } = await call('logs.get', { name: selection.name })
  const waiting = stats.partitions
    .filter(each => each.latest > each.earliest && (selection.partition ?? each.partition) === each.partition)
  const affordable = Math.max(1, heldBytes / 2 / (stats.bytes / stats.messages || 1))
  const share = Math.ceil(Math.min(Math.max(depth, leastShare * waiting.length), affordable) / waiting.length)
  /** @type {LogMessage[]} */
  let found = []
  let fetched = 0
  // Before this time some partition has messages that were not read, so a list that went further back would have holes.
  let horizon = ''
  const work = async () => {
    for (let each = waiting.pop(); each; each = waiting.pop()) {
      const start = Math.max(each.earliest, each.latest - share)
      for (let from = start; from < each.latest && fetched < 2 * heldBytes;) {
        const read = {
          ...selection, partition: each.partition, from: String(from), max: each.latest - from, max_bytes: pageBytes,
        }
        const { messages, more } = await call('logs.read', read)
          // Retention has taken that end meanwhile.
          .catch(error => (isKind(error, 'offset_out_of_range') ? { messages: [] } : Promise.reject(error)))
        const first = from === start && start > each.earliest && messages.length > 0 ? sortable(messages[0].time) : ''
        if (first > horizon) horizon = first
        found = newestOf([...found, ...messages])
        fetched += bytesOf(messages)
        from = more && messages.length > 0 ? messages.at(-1).offset + 1 : each.latest
      }
    }
  }
  await Promise.all(Array.from({ length: readsAtOnce }, work))
  return isSearch(selection) ? found : found.filter(message => sortable(message.time) >= horizon)
}

export class Tail {
  /** Newest first. @type {LogMessage[]} */
  messages = []
  #selection
  #cursor = ''
  /** The messages that were the newest when some were passed over. @type {WeakSet<LogMessage>} */
  #atGap = new WeakSet()
  #skippedLast = false

  /** @param {Selection} selection */
  constructor(selection) {
    this.#selection = selection
  }

  /** Whether messages were passed over while those on show came in. */
  get sampled() {
    return this.#skippedLast || this.messages.some(message => this.#atGap.has(message))
  }

  /** @param {number} partitions How many the log has. */
  async advance(partitions) {
    const searching = isSearch(this.#selection)
    if (!this.#cursor) {
      const cursor = await this.#end()
      // Twice the rows, since partitions fill unevenly.
      this.messages = await readEnds(this.#selection, searching ? lookBack : 2 * tailRows)
      this.#cursor = cursor
      return
    }
    const read = { ...this.#selection, from: this.#cursor, max: tailRows, max_bytes: pageBytes }
    const page = await call('logs.read', read)
      .catch(error => (isKind(error, 'offset_out_of_range') ? { messages: [], more: true } : Promise.reject(error)))
    const kept = newestOf([...this.messages, ...page.messages])
    const next = page.more ? await this.#end() : page.next
    const cheap = !searching && (this.#selection.partition !== undefined || partitions <= 2 * readsAtOnce)
    const newest = page.more && cheap ? await readEnds(this.#selection, tailRows) : []
    this.messages = newestOf([...newest, ...kept])
    this.#cursor = next
    this.#skippedLast = page.more
    if (page.more && this.messages.length > 0) this.#atGap.add(this.messages[0])
  }

  /** @returns {Promise<string>} */
  async #end() {
    return (await call('logs.read', { ...this.#selection, from: 'latest', max: 1 })).next
  }
}
