package main

import (
	"reflect"

	"github.com/tandem-mq/tandem/client"
)

func logKind() kind[client.LogSettings, client.LogInfo] {
	return kind[client.LogSettings, client.LogInfo]{
		noun:           "log",
		summary:        "Manage logs, which keep their messages to be read again",
		example:        "orders",
		exampleSetting: "--partitions 4",
		open: func(c *client.Client, name string) client.Resource[client.LogSettings, client.LogInfo] {
			return c.Log(name).Resource
		},
		contents: "messages",
		target:   func(c *client.Client, name string) client.Target { return c.Log(name).Target },
		all:      (*client.Client).Logs,
		isNew:    (*client.LogInfo).IsNew,
		defaults: client.LogSettings{}.WithDefaults(),
		help: map[string]string{
			"partitions":    "how many partitions; may grow, never shrink",
			"max_age":       "delete messages older than this",
			"max_bytes":     "delete the oldest messages once the log is larger than this",
			"compact":       "keep only each key's newest message",
			"index_keys":    "allow key lookups and expect_key_offset; always on in a compacted log",
			"tombstone_age": "how long a compacted log keeps a tombstone",
			"compression":   "none or zstd",
			"dedup_window":  "how long a message's id is remembered",
			"idle_timeout":  "delete the log after this long without a publish, a reader or a group member",

			"max_partition_bytes": "delete the oldest messages of a partition once it is larger than this",
			"keys_per_partition":  "a message supersedes only those with its key in its own partition, as in Kafka",
			"compact_after":       "how long compaction leaves a new message alone",
			"max_batch_bytes":     "the largest batch or record from a Kafka producer",
			"use_append_time":     "give Kafka's clients the time of the append in place of the producer's",
			"kafka_config":        "a config that is only reported to Kafka's clients; repeat it to give all of them",
		},
		columns: []string{"NAME", "PARTITIONS", "MESSAGES", "BYTES"},
		row: func(log *client.LogInfo) []string {
			return cells(log.Name, len(log.Stats.Partitions), log.Stats.Messages, log.Stats.Bytes)
		},
	}
}

func queueKind() kind[client.QueueSettings, client.QueueInfo] {
	return kind[client.QueueSettings, client.QueueInfo]{
		noun:           "queue",
		summary:        "Manage queues, which keep each message until it is acked",
		example:        "jobs",
		exampleSetting: "--lease 2m",
		open: func(c *client.Client, name string) client.Resource[client.QueueSettings, client.QueueInfo] {
			return c.Queue(name).Resource
		},
		contents: "messages",
		target:   func(c *client.Client, name string) client.Target { return c.Queue(name).Target },
		all:      (*client.Client).Queues,
		isNew:    (*client.QueueInfo).IsNew,
		defaults: client.QueueSettings{}.WithDefaults(),
		help: map[string]string{
			"lease":        "how long a consumer has to ack a message",
			"max_attempts": "deliveries before a message is dead; 0 for no limit",
			"backoff.min":  "the pause after a first nack; it doubles with each attempt",
			"backoff.max":  "the longest pause after a nack",
			"ttl":          "how long a message may wait once it is due",
			"on_expiry":    "dead or drop",
			"dead_ttl":     "how long a dead message is kept",
			"ordered":      "one message of a key in flight at a time, in order",
			"exclusive":    "deliver to one consumer at a time",
			"idle_timeout": "delete the queue after this long without a consumer",
			"max_messages": "the most messages that the queue holds, dead ones aside",
			"max_bytes":    "the most bytes that the queue holds, dead messages aside",
			"overflow":     "reject or drop_oldest",
			"paused":       "take messages but deliver none",
			"dedup_window": "how long a message's id is remembered",
		},
		columns: []string{"NAME", "READY", "LEASED", "DELAYED", "DEAD", "BYTES", "CONSUMERS"},
		row: func(queue *client.QueueInfo) []string {
			stats := queue.Stats
			return cells(queue.Name, stats.Ready, stats.Leased, stats.Delayed, stats.Dead, stats.Bytes, stats.Consumers)
		},
	}
}

func exchangeKind() kind[client.ExchangeSettings, client.ExchangeInfo] {
	return kind[client.ExchangeSettings, client.ExchangeInfo]{
		noun:           "exchange",
		summary:        "Manage exchanges, which route each message to the destinations bound to them",
		example:        "events",
		exampleSetting: "--unrouted reject",
		open: func(c *client.Client, name string) client.Resource[client.ExchangeSettings, client.ExchangeInfo] {
			return c.Exchange(name).Resource
		},
		contents: "bindings",
		details:  bindingsTable,
		target:   func(c *client.Client, name string) client.Target { return c.Exchange(name).Target },
		all:      (*client.Client).Exchanges,
		isNew:    (*client.ExchangeInfo).IsNew,
		defaults: client.ExchangeSettings{}.WithDefaults(),
		help: map[string]string{
			"subjects":     "plain NATS subjects to capture; repeat it or use commas",
			"ack":          "answer a captured NATS request once it is stored",
			"unrouted":     "what becomes of a message that no binding takes: count or reject",
			"idle_timeout": "delete the exchange after this long without a publish or a subscriber",
			"dedup_window": "how long a message's id is remembered",
		},
		columns: []string{"NAME", "BINDINGS", "PUBLISHED", "UNROUTED"},
		row: func(exchange *client.ExchangeInfo) []string {
			return cells(exchange.Name, exchange.Stats.Bindings, exchange.Stats.Published, exchange.Stats.Unrouted)
		},
	}
}

// cells formats values as one row of a table.
func cells(values ...any) []string {
	row := make([]string, len(values))
	for i, value := range values {
		row[i] = field{value: reflect.ValueOf(value)}.String()
	}
	return row
}
