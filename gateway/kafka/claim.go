package kafka

// This file claims the memory for a frame.
//
// Other protocols refuse a request that finds no memory. Kafka's clients expect a busy broker to stop reading, so here
// it waits, and for all that it needs at once, since waiting while holding some could deadlock. But until a frame has
// arrived its length is only a promise. If promises could take the memory or queue for it, a few bytes on each of a few
// connections would stop the large requests of every protocol.
//
// So a frame gets its claim in advance only while there is plenty. Otherwise it is first read ahead, into a buffer that
// grows as the bytes arrive, and only a whole and sound frame queues. That buffer is reserved in the pool for waiting
// calls, whose holders may wait for the pool of requests. When that has no room either, the server really is being sent
// more than it can take, and the frame queues with its rest unread.
//
// A request with a great many entries is small to send, but takes much memory for a long time. Such heavy requests
// first queue among themselves for a part of the pool, so that publishes and ordinary requests never queue behind them.

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway/load"
	"github.com/tandem-mq/tandem/internal/memory"
)

// claimFor prepays a request's claim with bytes, and with what its entries take. It may leave the frame's first bytes,
// or all, in ahead.
func (s *session) claimFor(e *exchange, bytes int, ahead *frameAhead) error {
	s.expectWithin(s.gateway.Limits().StallTimeout()) // the reader may have waited for its turn since the header came
	arrived, err := s.input.Peek(min(e.size, readBufferBytes))
	if err != nil {
		return err
	}

	isSmall := len(arrived) == e.size
	worstCase := bytes + (1+e.mostEntries())*entryBytes
	if !isSmall && !s.isHeavy(e, worstCase) {
		if isPrepaid := e.claim.PrepayIfPlenty(worstCase); isPrepaid {
			return nil
		}
	}
	if !isSmall {
		if err := ahead.read(e.size); err != nil {
			return err
		}
		arrived = ahead.data
	}
	if len(arrived) == e.size {
		if err := s.inspectInTurn(e, arrived); err != nil {
			return err
		}
	}
	// A large Produce unpacks its batches into what its entries leave over.
	if !e.isInspected || !isSmall && kmsg.Key(e.key) == kmsg.Produce {
		return s.prepay(e, worstCase)
	}
	return s.prepay(e, bytes+(1+e.contents.entries)*entryBytes)
}

// inspectInTurn lets only a few large frames be inspected at a time, since no claim limits their number yet.
func (s *session) inspectInTurn(e *exchange, frame []byte) error {
	if len(frame) > load.SmallRequest {
		if err := s.awaitTurn(); err != nil {
			return err
		}
		defer s.gateway.Load.Turns.End()
	}
	return s.inspect(e, frame)
}

// newHeavyBudget returns a budget that stands for no memory of its own. It gives heavy requests at most half of that
// for requests, and serves their tokens in turn.
func newHeavyBudget(limits *core.Limits) *memory.Budget {
	half := int64(limits.InFlightBytes / 2)
	return memory.New(max(memory.DefaultBytes, 2*half), half)
}

func (s *session) isHeavy(e *exchange, claimBytes int) bool {
	return kmsg.Key(e.key) != kmsg.Produce && claimBytes > s.gateway.Limits().InFlightBytes/16
}

// prepay waits for a request's claim.
func (s *session) prepay(e *exchange, bytes int) error {
	timeout := s.gateway.Limits().ClientTimeout
	if s.isHeavy(e, bytes) {
		ctx, cancel := context.WithTimeoutCause(s.ctx, timeout, memory.ErrBusy)
		defer cancel()
		e.heavy = s.protocol.heavy.Reservation(memory.Requests, s.gateway.Token(s.caller))
		if err := e.heavy.Await(ctx, bytes); err != nil {
			return err
		}
	}
	return e.claim.Prepay(s.ctx, bytes, timeout)
}

// frameAhead is what has been read of a frame that has no claim yet.
type frameAhead struct {
	session *session
	data    []byte
	memory  *memory.Reservation
}

// read reads as much of a frame as there is memory for. It never holds more than twice what has arrived.
func (a *frameAhead) read(size int) error {
	s := a.session
	a.memory = s.gateway.Load.Memory.Reservation(memory.Waiting, s.gateway.Token(s.caller))
	began := time.Now()
	for len(a.data) < size {
		next := min(2*max(len(a.data), readBufferBytes), size)
		if hasRoom := a.cover(next); !hasRoom {
			return nil
		}
		grown := make([]byte, next)
		arrived := copy(grown, a.data)
		a.data = grown
		if err := s.readPieces(grown[arrived:], began); err != nil {
			return err
		}
	}
	return nil
}

// cover grows the reservation. All frames together get half of --max-in-flight, which leaves room for waiting calls.
func (a *frameAhead) cover(bytes int) bool {
	total := &a.session.protocol.bytesAhead
	more := int64(bytes - a.memory.Bytes())
	isAllowed := total.Add(more) <= int64(a.session.gateway.Limits().InFlightBytes/2)
	isCovered := isAllowed && a.memory.Cover(bytes)
	if !isCovered {
		total.Add(-more)
	}
	return isCovered
}

func (a *frameAhead) release() {
	if a.memory != nil {
		a.session.protocol.bytesAhead.Add(-int64(a.memory.Bytes()))
		a.memory.Release()
	}
	a.data = nil
}
