package client

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"
)

// ErrClosed is what a closed [Producer] answers to Send.
var ErrClosed = errors.New("the producer is closed; make a new one")

// ProducerOptions tune a [Producer]. Zero values are the defaults.
type ProducerOptions struct {
	// BatchMessages (5,000) and BatchBytes (1 MiB) are where a batch stops taking messages.
	BatchMessages int
	BatchBytes    int
	// BufferBytes (8 MiB) of unconfirmed messages make Send wait.
	BufferBytes int
	// RetryFor (1 minute) is how long a failing batch is tried again. After a
	// lost answer, retries also stop at half of the target's dedup window.
	RetryFor time.Duration
	// StopOnError fails every message after the first that fails, so that what is stored has no gap.
	// A failed message with ExpectOffset or ExpectKeyOffset always does that.
	StopOnError bool
	// OnRetry hears of each failure that is retried.
	OnRetry func(error)
}

// ProducerStats count the messages whose outcome is settled.
type ProducerStats struct {
	// Stored includes Duplicates and Unrouted.
	Stored int64
	// Duplicates were stored already: under their own ID, or by an attempt whose answer was lost.
	Duplicates int64
	// Unrouted were accepted by an exchange, but taken by none of its bindings.
	Unrouted int64
	// Unknown messages may or may not be stored; Failed ones are not.
	Unknown, Failed int64
}

// Doubt is a batch that was stored whole or not at all. Publishing the same messages
// as one [Batch] with this ID, within the target's dedup window from Sent, stores them once.
type Doubt struct {
	ID       string
	Messages int
	Sent     time.Time
}

// Producer publishes in the background, in the order of the calls to Send,
// and stores no message twice. One batch is on its way at a time, and what is
// sent meanwhile forms the next, so a lone message leaves at once. It is safe
// for concurrent use.
type Producer struct {
	target  Target
	options ProducerOptions
	// lifetime ends when Close gives up waiting.
	lifetime context.Context
	abort    context.CancelFunc

	mu sync.Mutex
	// flights is oldest first. While there is any, one goroutine runs drain.
	flights  []*flight
	buffered int
	spare    Batch
	stats    ProducerStats
	closed   bool
	// unreported is the first failure since the last Flush.
	unreported error
	// stopped is the failure that ended the producer.
	stopped error
	doubt   *Doubt
}

// NewProducer returns a producer for the target. Close it to learn that all was stored.
func (t Target) NewProducer(options ProducerOptions) *Producer {
	options.BatchMessages = positiveOr(options.BatchMessages, defaultBatchMessages)
	options.BatchBytes = positiveOr(options.BatchBytes, defaultBatchBytes)
	options.BufferBytes = positiveOr(options.BufferBytes, defaultBufferBytes)
	options.RetryFor = positiveOr(options.RetryFor, defaultRetryFor)
	lifetime, abort := context.WithCancel(context.Background())
	return &Producer{target: t, options: options, lifetime: lifetime, abort: abort}
}

func positiveOr[N int | int64 | time.Duration](given, fallback N) N {
	if given > 0 {
		return given
	}
	return fallback
}

// Send copies a message into the next batch. It waits only while the buffer
// is full, and ctx bounds only that wait. After an error the message is not sent.
func (p *Producer) Send(ctx context.Context, message *Message) (Pending, error) {
	p.mu.Lock()
	for p.buffered >= p.options.BufferBytes && !p.closed {
		oldest := p.flights[0]
		p.mu.Unlock()
		if err := oldest.wait(ctx); err != nil {
			return Pending{}, err
		}
		p.mu.Lock()
	}
	defer p.mu.Unlock()
	if p.closed || p.stopped != nil {
		return Pending{}, cmp.Or(p.stopped, ErrClosed)
	}
	open := p.openFlight(len(message.Body))
	before := open.batch.Size()
	open.batch.Add(message)
	p.buffered += open.batch.Size() - before
	return Pending{flight: open, index: open.batch.Len() - 1}, nil
}

// openFlight returns a flight that has room for a body of that size.
func (p *Producer) openFlight(size int) *flight {
	if len(p.flights) == 0 {
		go p.drain()
	} else if last := p.flights[len(p.flights)-1]; !last.left &&
		last.batch.Len() < p.options.BatchMessages && last.batch.Size()+size <= p.options.BatchBytes {
		return last
	}
	fresh := &flight{batch: p.spare, done: make(chan struct{})}
	p.spare, p.flights = Batch{}, append(p.flights, fresh)
	return fresh
}

// Flush waits for every message sent so far, and returns the first failure
// since the last Flush. Goroutines that share a producer should use [Pending.Wait].
func (p *Producer) Flush(ctx context.Context) error {
	if err := p.waitForAll(ctx); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	err := cmp.Or(p.stopped, p.unreported)
	p.unreported = nil
	return err
}

func (p *Producer) waitForAll(ctx context.Context) error {
	p.mu.Lock()
	if len(p.flights) == 0 {
		p.mu.Unlock()
		return nil
	}
	newest := p.flights[len(p.flights)-1]
	p.mu.Unlock()
	return newest.wait(ctx)
}

// Close refuses further messages and flushes. If ctx ends first, it abandons
// what is left. Either way every message has its outcome when Close returns.
func (p *Producer) Close(ctx context.Context) error {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	defer p.abort()
	defer context.AfterFunc(ctx, p.abort)()
	return p.Flush(context.WithoutCancel(ctx))
}

// Stats returns the counts so far.
func (p *Producer) Stats() ProducerStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stats
}

// InDoubt returns the first batch whose outcome is unknown, or nil. With
// StopOnError it is the only one, and follows the messages that are stored.
func (p *Producer) InDoubt() *Doubt {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.doubt
}
