// Every setting of everything, for the forms and for the lists of settings.
/** @import { Field } from './controls.js' */
import { positionHint } from '../api/position.js'

/** @type {Field} */
const dedupWindow = {
  name: 'dedup_window', label: 'Dedup window', placeholder: '10m',
  hint: 'How long a repeated id is dropped. 0s turns it off.', rare: true,
}

/** @param {string} idle @returns {Field} */
const idleTimeout = idle => ({
  name: 'idle_timeout', label: 'Idle timeout', placeholder: 'never',
  hint: `Deletes it after this long without ${idle}.`, rare: true,
})

/** @type {Field} */
export const filter = {
  name: 'filter', label: 'Filter', type: 'expression', full: true,
  hint: 'Only messages for which this is true, such as value.total > 100.',
}

/** @type {Field} */
export const transform = {
  name: 'transform', label: 'Transform', type: 'expression', full: true,
  hint: 'Makes the new body, such as {id: value.id}.',
}

/** @type {Record<'log' | 'queue' | 'exchange' | 'binding' | 'feed' | 'token', Field[]>} */
export const settings = {
  log: [
    {
      name: 'partitions', label: 'Partitions', type: 'number', placeholder: '1',
      hint: 'A group can keep this many members busy. It may grow, never shrink.',
    },
    {
      name: 'compression', label: 'Compression', type: 'choice', options: ['none', 'zstd'],
      hint: 'For later publishes. Readers see no difference.',
    },
    {
      name: 'max_age', label: 'Max age', placeholder: 'keep for ever',
      hint: 'Older messages are deleted. For example 7d.',
    },
    {
      name: 'max_bytes', label: 'Max size', type: 'size', placeholder: 'no limit',
      hint: 'The oldest are deleted beyond it. For example 10GB.',
    },
    { name: 'compact', label: 'Compact', type: 'check', hint: 'Keep only the newest message of each key.', rare: true },
    {
      name: 'index_keys', label: 'Index keys', type: 'check',
      hint: 'Allows lookups by key. Compaction implies it.', rare: true,
    },
    {
      name: 'tombstone_age', label: 'Tombstone age', placeholder: '24h',
      hint: 'How long a compacted log keeps a tombstone.', rare: true,
    },
    dedupWindow,
    idleTimeout('a publish or a reader'),
    {
      name: 'max_partition_bytes', label: 'Max partition size', type: 'size', placeholder: 'no limit',
      hint: 'The oldest of a partition are deleted beyond it.', rare: true,
    },
    {
      name: 'keys_per_partition', label: 'Keys per partition', type: 'check', placeholder: 'no',
      hint: 'A key supersedes only within its partition, as in Kafka.', rare: true,
    },
    {
      name: 'compact_after', label: 'Compact after', placeholder: '0s',
      hint: 'How long compaction leaves a new message alone.', rare: true,
    },
    {
      name: 'max_batch_bytes', label: 'Max Kafka batch', type: 'size', placeholder: 'the server’s limit',
      hint: 'A larger batch from a Kafka producer is refused.', rare: true,
    },
    {
      name: 'use_append_time', label: 'Use append time', type: 'check', placeholder: 'no',
      hint: 'Kafka’s clients get it in place of the producer’s time.', rare: true,
    },
    {
      name: 'kafka_config', label: 'Kafka configs', type: 'headers', placeholder: 'none', full: true,
      hint: 'As Kafka’s clients have set them. Only the settings above take effect.', rare: true,
    },
  ],
  queue: [
    { name: 'lease', label: 'Lease', placeholder: '30s', hint: 'How long a consumer has to ack.' },
    {
      name: 'max_attempts', label: 'Max attempts', type: 'number', placeholder: '10',
      hint: 'Deliveries before a message is dead. 0 is no limit.',
    },
    { name: 'ordered', label: 'Ordered', type: 'check', hint: 'One message of a key at a time, in order.' },
    { name: 'exclusive', label: 'Exclusive', type: 'check', hint: 'One active consumer; the next takes over.' },
    {
      name: 'backoff.min', label: 'First backoff', placeholder: '1s',
      hint: 'The pause after a nack. It doubles each time.', rare: true,
    },
    { name: 'backoff.max', label: 'Longest backoff', placeholder: '5m', hint: 'Where the doubling stops.', rare: true },
    {
      name: 'ttl', label: 'Time to live', placeholder: 'no limit',
      hint: 'How long a new message may wait once due.', rare: true,
    },
    {
      name: 'on_expiry', label: 'On expiry', type: 'choice', options: ['dead', 'drop'],
      hint: 'Keep it as dead, or drop it.', rare: true,
    },
    {
      name: 'max_messages', label: 'Max messages', type: 'number', placeholder: 'no limit',
      hint: 'Dead ones do not count.', rare: true,
    },
    {
      name: 'max_bytes', label: 'Max size', type: 'size', placeholder: 'no limit',
      hint: 'For example 512MB.', rare: true,
    },
    {
      name: 'overflow', label: 'When full', type: 'choice', options: ['reject', 'drop_oldest'],
      hint: 'Refuse the publish, or make room.', rare: true,
    },
    { name: 'dead_ttl', label: 'Keep dead messages', placeholder: 'for ever', hint: 'For example 14d.', rare: true },
    dedupWindow,
    idleTimeout('a consumer'),
    { name: 'paused', label: 'Paused', type: 'check', hint: 'Take messages, and deliver none.', rare: true },
  ],
  exchange: [
    {
      name: 'unrouted', label: 'Unrouted messages', type: 'choice', options: ['count', 'reject'], full: true,
      hint: 'Drop and count what no binding takes, or refuse the publish.',
    },
    {
      name: 'subjects', label: 'NATS subjects', type: 'list', placeholder: 'none',
      hint: 'Plain subjects to capture, such as order.>', rare: true,
    },
    {
      name: 'ack', label: 'Ack captured requests', type: 'check',
      hint: 'Leave it off if a service answers those subjects.', rare: true,
    },
    dedupWindow,
    idleTimeout('a publish or a subscriber'),
  ],
  binding: [
    { name: 'to', label: 'To', type: 'destination', options: ['queue', 'log', 'exchange', 'subject'], required: true },
    {
      name: 'pattern', label: 'Pattern', type: 'exact', placeholder: 'every route',
      hint: '* is one word, # any number; "" is no route.',
    },
    filter,
    transform,
    { name: 'key', label: 'Key', type: 'code', hint: 'For messages without one, such as value.customer.' },
    { name: 'fallback', label: 'Fallback', type: 'check', hint: 'Take only what no other binding did.' },
  ],
  feed: [
    { name: 'log', label: 'Log', type: 'name', options: ['log'], required: true, fixed: true },
    { name: 'to', label: 'To', type: 'destination', options: ['queue', 'log'], required: true, fixed: true },
    { name: 'from', label: 'From', type: 'position', placeholder: 'earliest', hint: positionHint, fixed: true },
    {
      name: 'until', label: 'Until', type: 'position', placeholder: 'follow for ever',
      hint: 'It stops before this place.', fixed: true,
    },
    filter,
    transform,
    { name: 'paused', label: 'Paused', type: 'check', hint: 'Hold it where it is.' },
  ],
  token: [
    {
      name: 'allow.view', label: 'View', type: 'list', placeholder: 'nothing',
      hint: 'Settings and counts, but no messages. The other three include it.',
    },
    {
      name: 'allow.publish', label: 'Publish', type: 'list', placeholder: 'nothing',
      hint: 'On an exchange, that reaches all its destinations.',
    },
    {
      name: 'allow.consume', label: 'Consume', type: 'list', placeholder: 'nothing',
      hint: 'Read, peek, receive and ack.',
    },
    {
      name: 'allow.manage', label: 'Manage', type: 'list', placeholder: 'nothing',
      hint: 'Create, change, delete, purge, redrive and seek.',
    },
  ],
}
