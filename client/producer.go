package client

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"
)

// ErrClosed is returned by [Producer.Send] after [Producer.Close].
var ErrClosed = errors.New("the producer is closed; make a new one")

// ProducerOptions tune a [Producer]. Zero values are the defaults.
type ProducerOptions struct {
	// BatchMessages and BatchBytes limit the size of a batch. The defaults are 5,000 messages and 1 MiB.
	BatchMessages int
	BatchBytes    int
	// BufferBytes is how many bytes of unconfirmed messages make Send block. The default is 8 MiB.
	BufferBytes int
	// RetryFor is how long a failing batch is retried. The default is 1 minute. After a lost answer, retries also
	// stop at half of the target's dedup window, beyond which the server might store the batch twice.
	RetryFor time.Duration
	// StopOnError fails every message after the first that fails, so that what is stored has no gap.
	// A failed message with ExpectOffset or ExpectKeyOffset always does that.
	StopOnError bool
	// OnRetry is called with each error that is retried.
	OnRetry func(error)
}

// ProducerStats count a [Producer]'s messages by outcome. Messages that are still buffered are not counted.
type ProducerStats struct {
	// Stored counts the messages that succeeded, including Duplicates and Unrouted.
	Stored int64
	// Duplicates had been stored before: under their own ID, or by an attempt whose answer was lost.
	Duplicates int64
	// Unrouted were accepted by an exchange, but matched none of its bindings.
	Unrouted int64
	// Unknown messages may or may not be stored. Failed ones are not.
	Unknown, Failed int64
}

// Doubt describes a batch whose outcome is unknown: either all of it was stored, or none. To resolve it, publish the
// same messages as one [Batch] with this ID, before the target's dedup window has passed since Sent. They are then
// stored exactly once.
type Doubt struct {
	// ID is the batch's ID.
	ID string
	// Messages is how many messages it has.
	Messages int
	// Sent is when it was first sent.
	Sent time.Time
}

// Producer publishes messages in the background, in the order of the calls to Send. It retries, and stores no message
// twice. It is safe for concurrent use.
//
// One batch is in flight at a time, and the messages that arrive meanwhile form the next. So there is no linger time
// to tune: a single message leaves at once, and batches grow with the load.
type Producer struct {
	target  Target
	options ProducerOptions
	// lifetime ends when Close gives up waiting.
	lifetime context.Context
	abort    context.CancelFunc

	mu sync.Mutex
	// inFlight has the unconfirmed batches, oldest first. While there is any, one goroutine runs sendLoop.
	inFlight []*inFlightBatch
	// buffered is their size in bytes.
	buffered int
	// spare is the memory of a finished batch, for the next one to reuse.
	spare  Batch
	stats  ProducerStats
	closed bool
	// unreported is the first failure since the last Flush.
	unreported error
	// stopped is the failure that ended the producer.
	stopped error
	doubt   *Doubt
}

// NewProducer returns a producer for the target. Call [Producer.Close] and check its error to know that every message
// was stored.
func (t Target) NewProducer(options ProducerOptions) *Producer {
	options.BatchMessages = positiveOr(options.BatchMessages, defaultBatchMessages)
	options.BatchBytes = positiveOr(options.BatchBytes, defaultBatchBytes)
	options.BufferBytes = positiveOr(options.BufferBytes, defaultBufferBytes)
	options.RetryFor = positiveOr(options.RetryFor, defaultRetryFor)
	lifetime, abort := context.WithCancel(context.Background())
	return &Producer{target: t, options: options, lifetime: lifetime, abort: abort}
}

// Send copies a message into the next batch and returns without waiting for the server. It blocks only while the
// buffer is full, and ctx applies only to that wait. If it returns an error, the message will not be sent.
func (p *Producer) Send(ctx context.Context, message *Message) (Pending, error) {
	p.mu.Lock()
	for p.buffered >= p.options.BufferBytes && !p.closed {
		oldest := p.inFlight[0]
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

	open := p.openBatch(len(message.Body))
	before := open.batch.Size()
	open.batch.Add(message)
	p.buffered += open.batch.Size() - before
	return Pending{inFlight: open, index: open.batch.Len() - 1}, nil
}

// openBatch returns a batch that has room for a body of that size, and starts sendLoop if it is not running. The
// caller holds mu.
func (p *Producer) openBatch(size int) *inFlightBatch {
	if len(p.inFlight) == 0 {
		go p.sendLoop()
	} else {
		last := p.inFlight[len(p.inFlight)-1]
		// A sealed batch belongs to sendLoop, and must not be read here.
		isOpen := !last.sealed && last.batch.Len() < p.options.BatchMessages
		if isOpen && last.batch.Size()+size <= p.options.BatchBytes {
			return last
		}
	}

	fresh := &inFlightBatch{batch: p.spare, done: make(chan struct{})}
	p.spare = Batch{}
	p.inFlight = append(p.inFlight, fresh)
	return fresh
}

// Flush waits for every message sent so far, and returns the first failure since the last Flush. That may be another
// goroutine's failure, so goroutines that share a producer should use [Pending.Wait].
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
	if len(p.inFlight) == 0 {
		p.mu.Unlock()
		return nil
	}
	newest := p.inFlight[len(p.inFlight)-1]
	p.mu.Unlock()
	return newest.wait(ctx)
}

// Close stops accepting messages, and then flushes. If ctx ends first, the remaining messages are abandoned. Either
// way, every [Pending] has its outcome when Close returns.
func (p *Producer) Close(ctx context.Context) error {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	defer p.abort()
	stop := context.AfterFunc(ctx, p.abort)
	defer stop()
	return p.Flush(context.WithoutCancel(ctx))
}

// Stats returns the counts so far.
func (p *Producer) Stats() ProducerStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stats
}

// InDoubt returns the first batch whose outcome is unknown, or nil if there is none. With StopOnError it is the only
// such batch, and comes directly after the messages that were stored.
func (p *Producer) InDoubt() *Doubt {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.doubt
}
