// The numbers of a run. They are slow on purpose: the eye must be able to follow one order.

export const partitions = 4
export const mainGroup = 'workers'
export const lateGroup = 'latecomers'

/** How long a consumer takes over one order, in ms. */
export const effort = { usual: 400, slow: 2400 }
/**
 * How long it takes to skim one that needs no work: a log of any length then passes in seconds.
 * @param {number} kept
 */
export const skimEffort = kept => Math.min(100, 6000 / kept)
/** How long the group waits for a silent member, in ms. It must outlast the slowest work. */
export const session = 4000
export const attempts = 3
export const keptMinutes = 5

export const largeTotal = 100
export const largeFilter = `value.total >= ${largeTotal}`

// The limits hold however long the page is open. The idle timeout cleans up after a browser that could not.
const idle_timeout = '1m'
export const settings = {
  exchanges: { idle_timeout },
  logs: { idle_timeout, partitions, max_age: `${keptMinutes}m`, max_bytes: '256KiB' },
  queues: {
    idle_timeout, max_attempts: attempts, backoff: { min: '1s', max: '2s' },
    max_messages: 200, max_bytes: '256KiB', overflow: 'drop_oldest', dead_ttl: `${keptMinutes}m`,
  },
}
