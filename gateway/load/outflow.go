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
	// piece is how much of an answer a client must take at a time to show that it is reading.
	piece = core.BatchBytes
	// fullReaders can be given whole answers at the same time.
	fullReaders = 4
)

// Outflow is the bytes of the answers that are being encoded and written. An
// answer is never refused, since its work is done: it waits, and reads get smaller.
type Outflow struct {
	budget *memory.Budget
	// Reads get smaller as the answers near limit.
	limit       int64
	answerBytes int
	// held has its memory, queued waits for it, and unsent waits for its own connection.
	held, queued, unsent atomic.Int64
}

// Bytes is the size of the answers that are being written or wait to be.
func (o *Outflow) Bytes() int64 { return o.held.Load() + o.queued.Load() + o.unsent.Load() }

// CountUnsent adds or takes away answers that wait behind another on their connection.
func (o *Outflow) CountUnsent(bytes int64) { o.unsent.Add(bytes) }

// Allowance is how large the answer to a new read may be while that many gather
// messages. It falls with the square of their number, so that many readers each get a little.
// The error is always nil: a read that finds no room waits for it.
func (o *Outflow) Allowance(readers int64) (int, error) {
	allowed := int64(o.answerBytes)
	if readers > fullReaders {
		allowed = allowed * fullReaders * fullReaders / (readers * readers)
	}
	if taken := o.Bytes(); taken > o.limit/2 {
		allowed = min(allowed, (o.limit-taken)/8)
	}
	return int(max(allowed, piece)), nil
}

// AwaitCalm returns once the answers that wait now have had their turn. A subscription calls it before it reads on.
func (o *Outflow) AwaitCalm(ctx context.Context) {
	if o.queued.Load() > 0 {
		place := o.budget.Reservation(memory.Output, nil)
		_ = place.Await(ctx, memory.SmallBytes+1) // the caller's next step notices that ctx has ended
		place.Release()
	}
}

// Sending is one large answer on its way. A nil one stands for a small answer.
type Sending struct {
	outflow *Outflow
	memory  *memory.Reservation
	// encodedBytes is the part of the memory that the encoded answer needs.
	encodedBytes int
	// client is told of each piece, and is the sending's own if Begin made it.
	client     *memory.Client
	ownsClient bool
}

// Begin waits for room to encode an answer as JSON. cutOff must make its writes fail. End must follow.
func (o *Outflow) Begin(answer any, cutOff func()) *Sending {
	s := o.Reserve(nil, JSONSize(answer), 0)
	if s != nil {
		s.client, s.ownsClient = o.budget.Watch(cutOff), true
	}
	return s
}

// Reserve waits for room to encode an answer of that size, and for spare bytes beside it. The client may be nil. End must follow.
func (o *Outflow) Reserve(client *memory.Client, encodedBytes, spare int) *Sending {
	// So little is about what a socket's buffer takes without blocking.
	if encodedBytes <= memory.SmallBytes {
		return nil
	}
	s := &Sending{outflow: o, memory: o.budget.Reservation(memory.Output, nil), encodedBytes: encodedBytes, client: client}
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

// Write writes the encoded answer, in pieces that show the client to be reading.
func (s *Sending) Write(w io.Writer, data []byte) error {
	if s == nil {
		_, err := w.Write(data)
		return err
	}
	for part := range slices.Chunk(data, piece) {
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
