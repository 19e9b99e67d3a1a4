package load

import (
	"context"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

const (
	// smallAnswer is about what a socket's buffer takes without blocking, so it needs no turn.
	smallAnswer = 32 << 10
	// A client that has taken no piece for stalledAfter loses its connection, if another needs its room.
	piece        = core.BatchBytes
	stalledAfter = 3 * time.Second
	// fullReaders can be given whole answers at the same time.
	fullReaders = 4
)

// Outflow is the bytes of the answers that are being encoded and written. An
// answer is never refused, since its work is done: it waits, and reads get smaller.
type Outflow struct {
	limit       int64
	answerBytes int
	room        *semaphore.Weighted
	// held has the room, queued waits for it, and unsent waits for its own connection.
	held, queued, unsent atomic.Int64

	mu      sync.Mutex
	sending map[*Sending]struct{}
}

func newOutflow(limit int64, answerBytes int) *Outflow {
	return &Outflow{limit: limit, answerBytes: answerBytes, room: semaphore.NewWeighted(limit), sending: map[*Sending]struct{}{}}
}

// Bytes is the size of the answers that are being written or wait to be.
func (o *Outflow) Bytes() int64 { return o.held.Load() + o.queued.Load() + o.unsent.Load() }

// CountUnsent adds or takes away answers that wait behind another on their connection.
func (o *Outflow) CountUnsent(bytes int64) { o.unsent.Add(bytes) }

// SizeOf is the size of the messages in an answer.
func SizeOf(answer any) int64 {
	if carrier, ok := answer.(api.Carrier); ok {
		return int64(carrier.Carried().Bytes())
	}
	return 0
}

// Allowance is how large the answer to a new read may be while that many gather
// messages. It falls with the square of their number, so that its sum has a bound.
func (o *Outflow) Allowance(readers int64) (int, error) {
	if o.queued.Load() > o.limit {
		return 0, core.Errorf(core.Busy, "answers pile up faster than clients take them; try again shortly, or raise --max-in-flight")
	}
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
	if o.queued.Load() > 0 && o.room.Acquire(ctx, 1) == nil {
		o.room.Release(1)
	}
}

// Sending is one large answer on its way. A nil one stands for a small answer.
type Sending struct {
	outflow *Outflow
	bytes   int64
	cutOff  func()
	moved   atomic.Pointer[time.Time]
}

// Begin waits for room to encode an answer. cutOff must make its writes fail. End must follow.
func (o *Outflow) Begin(answer any, cutOff func()) *Sending {
	bytes := SizeOf(answer)
	if bytes <= smallAnswer {
		return nil
	}
	s := &Sending{outflow: o, bytes: min(bytes, o.limit), cutOff: cutOff}
	if !o.room.TryAcquire(s.bytes) {
		o.wait(s.bytes)
	}
	o.held.Add(s.bytes)
	s.moved.Store(new(time.Now()))
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sending[s] = struct{}{}
	return s
}

// wait is about the network, so it runs on the machine's clock.
func (o *Outflow) wait(bytes int64) {
	o.queued.Add(bytes)
	defer o.queued.Add(-bytes)
	acquired := make(chan struct{})
	go func() {
		_ = o.room.Acquire(context.Background(), bytes) // it fails only with its context
		close(acquired)
	}()
	check := time.NewTicker(stalledAfter / 6)
	defer check.Stop()
	for {
		select {
		case <-acquired:
			return
		case <-check.C:
			o.cutOffStalled()
		}
	}
}

func (o *Outflow) cutOffStalled() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for s := range o.sending {
		if time.Since(*s.moved.Load()) > stalledAfter {
			delete(o.sending, s)
			s.cutOff()
		}
	}
}

// Grow makes room for the answer's JSON at once, where appending would leave several times its size in garbage.
func (s *Sending) Grow(buffer []byte) []byte {
	if s == nil {
		return buffer
	}
	return slices.Grow(buffer, int(s.bytes)*4/3) // base64 is the usual worst case
}

// Write writes the encoded answer, in pieces that show the client to be reading.
func (s *Sending) Write(w io.Writer, data []byte) error {
	if s == nil {
		_, err := w.Write(data)
		return err
	}
	for part := range slices.Chunk(data, piece) {
		s.moved.Store(new(time.Now()))
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}

// End gives the room back. cutOff is not called after it.
func (s *Sending) End() {
	if s == nil {
		return
	}
	o := s.outflow
	o.mu.Lock()
	delete(o.sending, s)
	o.mu.Unlock()
	o.held.Add(-s.bytes)
	o.room.Release(s.bytes)
}
