package load

import (
	"context"
	"io"
	"slices"
	"sync/atomic"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/memory"
)

const (
	// writeChunk is how much of an answer a client must take at a time to show that it is reading.
	writeChunk = core.BatchBytes
	// fullReaders is how many reads at a time may get answers of the full size.
	fullReaders = 4
)

// Outflow counts the bytes of the answers that are being encoded and written. An answer is never refused, since its
// work is done. Under pressure it waits for memory, and new reads get smaller answers.
type Outflow struct {
	budget *memory.Budget
	// Reads get smaller as the answers near limit.
	limit       int64
	answerBytes int
	// These count the bytes of answers. Held ones have their memory, queued ones wait for it, and unsent ones wait
	// for their connection.
	held, queued, unsent atomic.Int64
}

// Bytes is the size of the answers that are being written or wait to be.
func (o *Outflow) Bytes() int64 { return o.held.Load() + o.queued.Load() + o.unsent.Load() }

// CountUnsent adds bytes, which may be negative, to the answers that wait behind another on their connection.
func (o *Outflow) CountUnsent(bytes int64) { o.unsent.Add(bytes) }

// Allowance returns how large the answer to a new read may be while that many reads are loading messages.
// It falls with the square of their number, so that many readers each get a little.
// The error is always nil: a read that finds no room waits for it.
func (o *Outflow) Allowance(readers int64) (int, error) {
	allowed := int64(o.answerBytes)
	if readers > fullReaders {
		allowed = allowed * fullReaders * fullReaders / (readers * readers)
	}
	if taken := o.Bytes(); taken > o.limit/2 {
		allowed = min(allowed, (o.limit-taken)/8)
	}
	return int(max(allowed, writeChunk)), nil
}

// AwaitCalm returns once the answers that now wait for memory have got it. A subscription calls it before it loads
// more messages.
func (o *Outflow) AwaitCalm(ctx context.Context) {
	if o.queued.Load() > 0 {
		// A reservation that is just too large to count as small queues behind them.
		marker := o.budget.Reservation(memory.Output, nil)
		_ = marker.Await(ctx, memory.SmallBytes+1) // the caller's next step notices that ctx has ended
		marker.Release()
	}
}

// Sending is the memory of one large answer while it is encoded and written. A nil one stands for a small answer.
type Sending struct {
	outflow *Outflow
	memory  *memory.Reservation
	// encodedBytes is the part of the memory that the encoded answer needs.
	encodedBytes int
	// client is told of each chunk that is written. ownsClient is set if Begin made it, so that End closes it.
	client     *memory.Client
	ownsClient bool
}

// Begin waits for room to encode an answer as JSON. cutOff is called if the client stops reading while others wait,
// and must make its writes fail. End must follow.
func (o *Outflow) Begin(answer any, cutOff func()) *Sending {
	s := o.Reserve(nil, JSONSize(answer), 0)
	if s != nil {
		s.client = o.budget.Watch(cutOff)
		s.ownsClient = true
	}
	return s
}

// Reserve waits for room to encode an answer of that size, and for spare bytes beside it. The client may be nil.
// End must follow.
func (o *Outflow) Reserve(client *memory.Client, encodedBytes, spare int) *Sending {
	// A socket's buffer takes about this much without blocking, so it needs no reservation.
	if encodedBytes <= memory.SmallBytes {
		return nil
	}
	reserved := o.budget.Reservation(memory.Output, nil)
	s := &Sending{outflow: o, memory: reserved, encodedBytes: encodedBytes, client: client}
	bytes := encodedBytes + spare
	if !s.memory.Cover(bytes) {
		o.queued.Add(int64(encodedBytes))
		_ = s.memory.Await(context.Background(), bytes) // it fails only with its context
		o.queued.Add(-int64(encodedBytes))
	}
	o.held.Add(int64(encodedBytes))
	return s
}

// Grow makes room for the encoded answer at once, where appending would leave several times its size in garbage.
func (s *Sending) Grow(buffer []byte) []byte {
	if s == nil {
		return buffer
	}
	return slices.Grow(buffer, s.encodedBytes)
}

// Write writes the encoded answer in chunks, each of which shows that the client is still reading.
func (s *Sending) Write(w io.Writer, data []byte) error {
	if s == nil {
		_, err := w.Write(data)
		return err
	}
	for part := range slices.Chunk(data, writeChunk) {
		s.client.BeginWrite()
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}

// End gives the room back. The cutOff of Begin is not called after it.
func (s *Sending) End() {
	if s == nil {
		return
	}
	if s.ownsClient {
		s.client.Close()
	}
	s.outflow.held.Add(-int64(s.encodedBytes))
	s.memory.Release()
}
