// Asks the server how the log and the queue stand. All that is drawn comes from here, or from a consumer's delivery.
import { orderIn } from './stream.js'

/**
 * @typedef {{ seq: number, order: import('./stream.js').Order | null }} Waiting
 * @typedef {{ committed: number, lag: number, member: string | null }} GroupPartition
 * @typedef {{ name: string, lag: number, members: string[], partitions: GroupPartition[] }} Group
 * @typedef {object} Snapshot
 * @property {{ messages: number, bytes: number, partitions: { earliest: number, latest: number }[] }} log
 * @property {Group[]} groups
 * @property {Record<'ready' | 'leased' | 'delayed' | 'dead' | 'acked' | 'dropped' | 'bytes', number>} queue
 * @property {Record<'ready' | 'delayed' | 'dead', Waiting[]>} waiting The first few in each state.
 */

/** More than any tray has room for. */
const peekMax = 64

/**
 * @param {import('./run.js').Run} run
 * @returns {Promise<Snapshot>}
 */
export async function takeSnapshot(run) {
  const [log, groups, { stats: queue }] = await Promise.all([
    run.call('logs.get'), run.call('groups.list'), run.call('queues.get'),
  ])
  const [ready, delayed, dead] = await Promise.all(['ready', 'delayed', 'dead'].map(async state => {
    if (queue[state] === 0) return []
    const { messages } = await run.call('queues.peek', { state, max: peekMax, max_bytes: '64KiB' })
    return messages.map((/** @type {any} */ message) => ({ seq: message.seq, order: orderIn(message) }))
  }))
  return { log: log.stats, groups: groups.items, queue, waiting: { ready, delayed, dead } }
}
