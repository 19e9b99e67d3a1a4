// The nodes, as the one that serves this page sees them. It answers that even without a leader.
/** @import { Cluster } from './types.js' */
import { call, watchConnection } from './connection.js'
import { poll } from './poll.js'

/** Null until it is known, and for a server on its own. @type {Cluster | null} */
let current = null
let alone = false
const changes = new EventTarget()

/**
 * Tells the cluster now, and at each look until the signal aborts.
 * @param {(cluster: Cluster | null) => void} listener
 * @param {AbortSignal} [signal]
 */
export function watchCluster(listener, signal) {
  changes.addEventListener('change', () => listener(current), { signal })
  listener(current)
}

async function look() {
  if (alone) return
  /** @type {Cluster} */
  const seen = await call('cluster.get')
  alone = seen.size === 1
  current = alone ? null : seen
  changes.dispatchEvent(new Event('change'))
}

export function followCluster() {
  // A server on its own is asked once for each connection, since only a restart can make a node of it.
  watchConnection(() => (alone = false))
  // A failure here also meets the page's own calls, which show it.
  poll(new AbortController().signal, look, () => {})
}
