// Where a queue's message stands, and why a dead one died.
/** @import { QueueMessage } from '../api/types.js' */
/** @import { Fact } from '../messages/list.js' */
import { badge } from '../kit/figures.js'
import { moment } from '../kit/format.js'

/** @type {Record<string, [short: string, long: string] | undefined>} */
const reasons = {
  max_attempts: ['out of attempts', 'It used up its attempts without an ack.'],
  rejected: ['rejected', 'A consumer gave up on it.'],
  expired: ['expired', 'It waited longer than its time to live.'],
  transform_failed: ['transform failed', 'A transform failed on it on its way here. This is the original.'],
}

/** @param {QueueMessage} message */
export function statusCell({ state, attempt, due, dead }) {
  if (dead) return [badge(`dead: ${reasons[dead.reason]?.[0] ?? dead.reason}`, 'danger'), dead.detail.slice(0, 240)]
  const notes = [due && `due ${moment(due)}`, attempt > 1 && `attempt ${attempt}`]
  return [badge(state, state === 'ready' ? 'queue' : 'neutral'), notes.filter(Boolean).join(', ')]
}

/** @param {QueueMessage} message @returns {Fact[]} */
export const queueFacts = ({ state, attempt, due, expires, dead, origin }) => [
  ['State', state],
  ['Why it died', dead && (reasons[dead.reason]?.[1] ?? dead.reason)],
  ['Detail', dead?.detail || null],
  ['Died', dead?.time],
  ['In its log', origin && `partition ${origin.partition}, offset ${origin.offset}`],
  ['Attempt', attempt],
  ['Due', due],
  ['Expires', expires],
]
