/** @import { Kind } from './types.js' */
import { call, listUpTo } from './connection.js'

const mostSearched = 10_000

/**
 * The first names of a kind that contain a text. The server searches logs and queues; the other lists are
 * searched here.
 * @param {Kind | 'feed'} kind
 * @param {string} search
 * @param {number} max
 * @returns {Promise<string[]>}
 */
export async function findNames(kind, search, max) {
  /** @type {{ items: { name: string }[] }} */
  const { items } = await (kind === 'log' || kind === 'queue'
    ? call('activity.list', { kind: `${kind}s`, search, max })
    : listUpTo(`${kind}s.list`, {}, search ? mostSearched : max))
  return items.map(item => item.name).filter(name => name.toLowerCase().includes(search.toLowerCase())).slice(0, max)
}
