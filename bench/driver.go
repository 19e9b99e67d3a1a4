// Package bench holds the benchmark's workloads. They run on any broker that has
// a [Driver], and fail unless every message comes back once and unaltered.
package bench

import (
	"context"
	"time"
)

// Driver adapts a broker to the workloads.
type Driver interface {
	// CreateLog makes an empty log of one partition.
	CreateLog(ctx context.Context, name string) (Stream, error)
	// CreateQueue makes an empty durable queue.
	CreateQueue(ctx context.Context, name string) (Stream, error)
}

// Stream is a log or a queue. Each of its producers and consumers is used by one goroutine.
type Stream interface {
	// Producer opens a new producer.
	Producer(ctx context.Context) (Producer, error)
	// Consumer takes up to batch messages at a time. A log's starts at the
	// beginning; a queue's competes with the others.
	Consumer(ctx context.Context, batch int) (Consumer, error)
	// Len is how many messages the broker says it holds, unacked ones too.
	Len(ctx context.Context) (int, error)
	// Delete removes the stream and closes its producers and consumers.
	Delete(ctx context.Context) error
}

// Producer publishes to a stream.
type Producer interface {
	// Publish returns once all bodies are synced to disk. The caller then reuses them.
	Publish(ctx context.Context, bodies [][]byte) error
}

// Consumer takes messages from a stream.
type Consumer interface {
	// Fetch calls each for the next messages, waiting up to wait for a first.
	// On a queue it also acks, durably, all that the last Fetch gave.
	Fetch(ctx context.Context, wait time.Duration, each func(body []byte)) error
}
