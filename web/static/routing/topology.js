// What leads where: exchanges with their bindings, and feeds.
/** @import { Binding, Destination, Exchange, Feed } from '../api/types.js' */
import { call, listUpTo } from '../api/connection.js'
import { isKind } from '../api/error.js'
import { kindAndName } from '../kit/links.js'

/**
 * A binding or a feed. With neither, it stands for an exchange that leads nowhere.
 * @typedef {{ id: string, from: string, to?: string, binding?: Binding, feed?: Feed }} Link
 */
/** @typedef {{ exchanges: Map<string, Exchange>, links: Link[], partial: boolean }} Topology */

const most = { exchanges: 1000, bindings: 20_000, feeds: 10_000 }

/** A place's id in the graph, such as "queue jobs". @param {Destination} to */
export const placeId = to => kindAndName(to).join(' ')

/** @param {string} exchange @param {string} binding */
export const bindingId = (exchange, binding) => `binding ${exchange} ${binding}`

/** @param {unknown} error */
const unlessGone = error => (isKind(error, 'not_found', 'forbidden') ? null : Promise.reject(error))

/** The links that can be reached from some places. @param {Link[]} links @param {Iterable<string>} starts */
export function downstream(links, starts) {
  const reached = new Set(starts)
  for (let size = 0; size < reached.size;) {
    size = reached.size
    for (const { from, to } of links) if (to && reached.has(from)) reached.add(to)
  }
  return links.filter(link => reached.has(link.from))
}

/** @param {string} [root] Only what this exchange leads to. @returns {Promise<Topology>} */
export async function loadTopology(root) {
  const [listed, feeds] = await Promise.all([
    root
      ? { items: [await call('exchanges.get', { name: root })], more: false }
      : listUpTo('exchanges.list', {}, most.exchanges),
    listUpTo('feeds.list', {}, most.feeds),
  ])
  /** @type {Map<string, Exchange>} */
  const exchanges = new Map(listed.items.map(exchange => [exchange.name, exchange]))
  /** @type {Link[]} */
  const links = []
  let partial = listed.more || feeds.more
  // A map's loop also visits what is added to it on the way.
  for (const { name, stats } of exchanges.values()) {
    const from = placeId({ exchange: name })
    const room = most.bindings - links.length
    const bindings = stats.bindings > 0 && room > 0
      ? await listUpTo('bindings.list', { name }, room).catch(unlessGone)
      : null
    partial ||= stats.bindings > room
    if (stats.bindings === 0) links.push({ id: from, from })
    for (const binding of bindings?.items ?? []) {
      links.push({ id: bindingId(name, binding.name), from, to: placeId(binding.to), binding })
      const inner = binding.to.exchange
      const wanted = inner && !exchanges.has(inner) && exchanges.size < most.exchanges
      const found = wanted && await call('exchanges.get', { name: inner }).catch(unlessGone)
      if (found) exchanges.set(inner, found)
    }
  }
  for (const feed of feeds.items) {
    links.push({ id: `feed ${feed.name}`, from: placeId({ log: feed.log }), to: placeId(feed.to), feed })
  }
  return { exchanges, links: root ? downstream(links, [placeId({ exchange: root })]) : links, partial }
}

/**
 * The logs and queues among some places, as the server describes them.
 * @param {string[]} places
 * @returns {Promise<Map<string, any>>}
 */
export async function describeStores(places) {
  const stores = places.map(place => place.split(' ')).filter(([kind]) => kind === 'log' || kind === 'queue')
  const described = await Promise.all(stores.map(([kind, name]) => call(`${kind}s.get`, { name }).catch(unlessGone)))
  return new Map(stores.map((store, i) => [store.join(' '), described[i]]))
}
