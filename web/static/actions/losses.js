// What a change of settings would delete.
/** @import { Log, Queue } from '../api/types.js' */
import { call } from '../api/connection.js'
import { milliseconds } from '../api/position.js'
import { bytes, plural } from '../kit/format.js'

/** @typedef {Record<string, any>} Changes */

/** The bytes of a size such as 10GB, or NaN. @param {string} text */
function sizeOf(text) {
  const [, amount, prefix = '', binary] = /^([\d.]+)\s*([kmgtp])?(i)?b?$/i.exec(text) ?? []
  return Number(amount) * (binary ? 1024 : 1000) ** (prefix ? 'kmgtp'.indexOf(prefix.toLowerCase()) + 1 : 0)
}

/** @param {Changes} changes */
async function logLosses(changes) {
  const { name, max_age: maxAge, max_bytes: maxBytes, compact, partitions, idle_timeout: idle } = changes
  const { max_partition_bytes: maxPartitionBytes, keys_per_partition: keysPerPartition } = changes
  /** @type {Log} */
  const { stats, compact: compacted } = await call('logs.get', { name })
  const cutoff = Math.max(0, Date.now() - milliseconds(maxAge ?? ''))
  const tooOld = cutoff
    ? (await call('logs.truncate', { name, before: new Date(cutoff).toISOString(), dry_run: true })).done
    : 0
  const excess = stats.bytes - sizeOf(maxBytes ?? '')
  return stats.messages === 0 ? [] : [
    tooOld > 0 && `A max age of ${maxAge} deletes ${plural(tooOld)} now.`,
    excess > 0 && `A max size of ${maxBytes} deletes the oldest ${bytes(excess)} now: `
      + `about ${plural(Math.ceil((stats.messages * excess) / stats.bytes))}.`,
    stats.bytes > sizeOf(maxPartitionBytes ?? '')
      && `A max partition size of ${maxPartitionBytes} deletes the oldest messages of each larger partition now.`,
    compacted && keysPerPartition === false
      && 'Compaction then also deletes the messages whose key has a newer one in another partition.',
    compact && `Compaction deletes every one of the ${plural(stats.messages)} whose key has a newer one.`,
    Number(partitions) > stats.partitions.length
      && 'More partitions move keys, so a key’s new messages may be read before its old ones. It cannot be undone.',
    idle && `After ${idle} without use, the log is deleted with its ${plural(stats.messages)}.`,
  ]
}

/** @param {Changes} changes */
async function queueLosses(changes) {
  /** @type {Queue & Changes} */
  const queue = await call('queues.get', { name: changes.name })
  const { ready, leased, delayed, dead } = queue.stats
  const held = ready + leased + delayed
  const next = { ...queue, ...changes }
  const overBytes = Math.ceil(held * (1 - sizeOf(String(next.max_bytes)) / queue.stats.bytes))
  const excess = Math.max(held - Number(next.max_messages ?? held), overBytes || 0)
  const limited = changes.max_messages || changes.max_bytes || changes.overflow
  return [
    changes.dead_ttl && dead > 0
      && `Up to ${plural(dead, 'dead message')} will be deleted: those that died over ${changes.dead_ttl} ago.`,
    limited && next.overflow === 'drop_oldest' && excess > 0
      && `The next publish drops about ${plural(excess)} to get under the limit.`,
    changes.idle_timeout && held + dead > 0
      && `After ${changes.idle_timeout} without a consumer, the queue is deleted with its ${plural(held + dead)}.`,
  ]
}

/** @param {string} kind @param {Changes} changes */
export async function lossFrom(kind, changes) {
  const losses = kind === 'log' ? await logLosses(changes) : kind === 'queue' ? await queueLosses(changes) : []
  const text = losses.filter(Boolean).join('\n')
  return text ? { text } : null
}
