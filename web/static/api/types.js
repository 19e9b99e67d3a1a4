// The types of the API's answers, as far as the pages use them.

/** @typedef {'log' | 'queue' | 'exchange'} Kind */
/** @typedef {Partial<Record<Kind | 'subject', string>>} Destination */
/** @typedef {{ op: string, fields: Record<string, any> }} Request */

/**
 * @typedef {object} TypedHeader
 * @property {string} [name]
 * @property {string} [name_base64]
 * @property {string} type
 * @property {import('./json.js').Raw} [value]
 * @property {string} [base64]
 */
/**
 * @typedef {object} Message
 * @property {import('./json.js').Raw} [value]
 * @property {string} [text]
 * @property {string} [base64]
 * @property {boolean} [tombstone]
 * @property {string} [key]
 * @property {string} [key_base64]
 * @property {number | import('./json.js').Raw} [timestamp]
 * @property {Record<string, string>} [headers]
 * @property {TypedHeader[]} [typed_headers]
 * @property {{ protocol: string, values: TypedHeader[] }} [properties]
 * @property {string} [id]
 * @property {string} [route]
 * @property {string} [content_type]
 * @property {string} [reply_to]
 * @property {string} [correlation_id]
 * @property {number} [priority]
 * @property {string} time
 */
/** @typedef {Message & { log: string, partition: number, offset: number }} LogMessage */
/** @typedef {{ reason: string, detail: string, time: string }} Death */
/** @typedef {{ partition: number, offset: number }} Origin */
/** @typedef {{ state: string, due?: string, expires?: string, dead?: Death, origin?: Origin }} Standing */
/** @typedef {{ seq: number, attempt: number } & Standing} Queued */
/** @typedef {Message & Queued} QueueMessage */

/** @typedef {{ partition: number, earliest: number, latest: number }} Partition */
/**
 * @typedef {object} Log
 * @property {string} name
 * @property {number} partitions
 * @property {string | null} max_age
 * @property {number} [max_partition_bytes]
 * @property {number | null} max_bytes
 * @property {boolean} compact
 * @property {{ messages: number, bytes: number, partitions: Partition[] }} stats
 */
/**
 * @typedef {object} GroupPartition
 * @property {number} partition
 * @property {number} committed
 * @property {boolean} [unset]
 * @property {number} latest
 * @property {number} lag
 * @property {string | null} member
 */
/** @typedef {{ name: string, log: string, lag: number, members: string[], partitions: GroupPartition[] }} Group */

/** @typedef {'ready' | 'leased' | 'delayed' | 'dead'} MessageState */
/** @typedef {Record<MessageState | 'bytes' | 'consumers' | 'published' | 'acked', number>} QueueCounts */
/**
 * @typedef {object} Queue
 * @property {string} name
 * @property {string} lease
 * @property {number} max_attempts
 * @property {number | null} max_messages
 * @property {string} overflow
 * @property {boolean} paused
 * @property {boolean} ordered
 * @property {boolean} exclusive
 * @property {QueueCounts & { oldest: string | null }} stats
 */

/**
 * @typedef {object} Exchange
 * @property {string} name
 * @property {string[]} subjects
 * @property {string} unrouted
 * @property {{ bindings: number, published: number, unrouted: number }} stats
 */
/**
 * @typedef {object} Binding
 * @property {string} name
 * @property {string} exchange
 * @property {Destination} to
 * @property {string | null} pattern
 * @property {string | null} filter
 * @property {string | null} transform
 * @property {boolean} fallback
 * @property {{ matched: number, errors: number, last_error: string | null }} stats
 */
/**
 * @typedef {object} Feed
 * @property {string} name
 * @property {string} log
 * @property {Destination} to
 * @property {string | null} until
 * @property {string | null} filter
 * @property {string | null} transform
 * @property {boolean} paused
 * @property {FeedStats} stats
 */
/**
 * @typedef {object} FeedStats
 * @property {string} state
 * @property {string | null} error
 * @property {string | null} waiting
 * @property {number} lag
 * @property {number} passed
 * @property {number} moved
 */
/**
 * What one binding would do with a test message.
 * @typedef {object} Verdict
 * @property {string} exchange
 * @property {string} binding
 * @property {Destination} to
 * @property {string} outcome
 * @property {string} why
 * @property {Message} [message]
 */
/**
 * Where an exchange would route a test message.
 * @typedef {object} Trace
 * @property {Destination[]} destinations
 * @property {{ description: string } | null} refusal
 * @property {Verdict[]} bindings
 * @property {boolean} more
 */
/** @typedef {{ id: string, state: string, time: string, ops?: string[] }} Transaction */

/** @typedef {'in' | 'out' | 'backlog' | 'bytes' | 'ready' | 'leased' | 'delayed' | 'dead'} Measure */
/** @typedef {Record<Measure | 'messages' | 'consumers' | 'groups', number>} ActivityCounts */
/** @typedef {ActivityCounts & { name: string, paused: boolean, trend: number[] }} Activity */
/** @typedef {{ total: number, matched: number, sums: Activity, items: Activity[] }} ActivityPage */
/** @typedef {Record<Measure, number[]> & { end: string, step_ms: number }} History */
/**
 * @typedef {object} NodeStatus
 * @property {string} version
 * @property {string} started
 * @property {string} state
 * @property {number} memory
 * @property {number} sync_ms
 * @property {{ total: number, free: number, used: number, min_free: number }} disk
 * @property {{ http: number, websocket: number, nats: number, kafka: number }} connections
 */
/** @typedef {{ name: string, role: string, lag: number, version: string, disk_full: boolean }} ClusterNode */
/** @typedef {{ node: string, leader: string, size: number, nodes: ClusterNode[] }} Cluster */

export {}
