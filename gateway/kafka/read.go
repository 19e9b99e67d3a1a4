package kafka

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway/load"
)

const (
	// readBufferBytes is the buffer that every connection has, even an idle one.
	readBufferBytes = 4 << 10
	// clientIDBytes is how much of the name that a client gives itself is kept, which no claim covers.
	clientIDBytes = 1 << 10
)

// input is the reader's state.
type input struct {
	*bufio.Reader
	// deadline is when the client must have sent what is being read.
	deadline time.Time
	// clientID is that of the last request, which saves making the same string again for each.
	clientID string
}

// timedReader reads from a session's connection until the input's deadline, or until the session ends.
type timedReader struct{ *session }

func (r timedReader) Read(into []byte) (int, error) {
	_ = r.socket.SetReadDeadline(r.input.deadline) // if that fails, so does the read
	// The end of the context sets a deadline too, which the line above may have replaced.
	if r.ctx.Err() != nil {
		return 0, context.Canceled
	}
	return r.conn.Read(into)
}

// readAll reads and queues requests until it cannot, and returns why.
func (s *session) readAll() error {
	if err := s.shakeHands(); err != nil {
		return err
	}
	for {
		if err := s.awaitFrame(); err != nil {
			return err
		}
		err := s.readRequest()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return core.Errorf(core.Invalid, "the client stalled in the middle of a request; check its network")
		}
		if err != nil {
			return err
		}
	}
}

// awaitFrame returns when the first byte of a frame has arrived.
func (s *session) awaitFrame() error {
	allowed := max(idleTimeout, s.gateway.Limits().ClientTimeout)
	s.expectWithin(allowed)
	for {
		_, err := s.input.Peek(1)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		if s.caller == nil {
			return errNoLogin
		}
		s.input.deadline = s.backlog.idleSince().Add(allowed)
		if !time.Now().Before(s.input.deadline) {
			return err
		}
	}
}

// expectWithin sets the deadline of the next reads. A client that has yet to authenticate gets no more time.
func (s *session) expectWithin(allowed time.Duration) {
	s.input.deadline = time.Now().Add(allowed)
	if s.caller == nil {
		s.input.deadline = s.login.deadline
	}
}

func (s *session) readRequest() error {
	e := &exchange{claim: s.gateway.Load.Requests.ClaimFor(s.gateway.Token(s.caller))}
	isQueued := false
	defer func() {
		if !isQueued {
			s.release(e)
		}
	}()

	if err := s.readHeader(&e.header); err != nil {
		return err
	}
	h, isServed := s.handlerFor(&e.header)
	if err := s.checkHeader(&e.header, isServed); err != nil {
		return err
	}
	s.backlog.awaitRoom(h.startsAtOnce)
	request, err := s.readBody(e, h.startsAtOnce)
	if err != nil {
		return err
	}
	s.protocol.requests[e.key].Add(1)
	if err := s.start(e, h, request); err != nil {
		return err
	}

	// The reader must know the outcome of a login before it reads on.
	mustWait := s.caller == nil || isLogin(e.key)
	isQueued = true
	s.backlog.add(e)
	if mustWait {
		s.backlog.awaitEmpty()
		return s.ctx.Err()
	}
	return nil
}

// readHeader reads a frame's length, and looks ahead at the fixed part of its header.
func (s *session) readHeader(h *header) error {
	s.expectWithin(s.gateway.Limits().StallTimeout())
	start, err := s.input.Peek(lengthBytes)
	if err != nil {
		return err
	}
	h.size, err = parseLength(start)
	if err != nil {
		return err
	}
	_, _ = s.input.Discard(lengthBytes) // they are in the buffer

	limits := s.gateway.Limits()
	switch {
	case h.size > produceFrameBytes(limits):
		return core.Errorf(core.TooLarge, "a request has %d bytes, and may have %d; "+
			"lower the client's max.request.size, or raise --max-in-flight", h.size, produceFrameBytes(limits))
	case s.login.isBare:
		h.key = kmsg.SASLAuthenticate.Int16()
		h.isBare = true
		return nil
	case h.size < fixedHeaderBytes:
		return errNotKafka("a frame has a length of %d", h.size)
	}
	start, err = s.input.Peek(fixedHeaderBytes)
	h.parseFixed(start)
	return err
}

// checkHeader refuses a frame that is not worth reading.
func (s *session) checkHeader(h *header, isServed bool) error {
	_, isListed := s.protocol.apis[h.key]
	limits := s.gateway.Limits()
	switch {
	case !isServed && shapeOf(h.key, h.version) == nil, !isListed && h.size > load.SmallRequest:
		return errUnsupported(h)
	case s.caller == nil && !isLogin(h.key) && kmsg.Key(h.key) != kmsg.ApiVersions:
		return errNoLogin
	case s.caller == nil && h.size > core.GreetingBytes:
		return core.Errorf(core.Unauthorized, "a request has %d bytes, and may have %d before the client has "+
			"authenticated; check that it sends Tandem's token", h.size, core.GreetingBytes)
	case kmsg.Key(h.key) != kmsg.Produce && h.size > max(limits.RequestBytes, load.SmallRequest):
		return limits.ErrRequestTooLarge()
	}
	return nil
}

// produceFrameBytes is the size of the largest Produce that is read. It may be well over --max-request: clients
// put the batches of many partitions in one request, and if its connection is closed they only send it again.
func produceFrameBytes(limits *core.Limits) int {
	const kafkasLimit, usualBatch = 100 << 20, 1 << 20
	return max(limits.RequestBytes+usualBatch, min(limits.InFlightBytes/2, kafkasLimit))
}

// readBody claims memory for a frame, reads it and decodes it. A request that starts at once copies its records, so
// it gets a pooled frame, and room in its claim for the copy.
func (s *session) readBody(e *exchange, startsAtOnce bool) (kmsg.Request, error) {
	frameBytes, copyBytes := e.size, 0
	if startsAtOnce {
		frameBytes, copyBytes = bufferBytes(e.size), 2*min(e.size, s.gateway.Limits().RequestBytes)
	}
	ahead := frameAhead{session: s}
	defer ahead.release()
	if err := s.claimFor(e, frameBytes+copyBytes, &ahead); err != nil {
		return nil, err
	}

	var frame []byte
	if startsAtOnce {
		e.frame = s.protocol.buffers.get(e.size)
		frame = (*e.frame)[:e.size]
	} else {
		frame = make([]byte, e.size)
	}
	arrived := copy(frame, ahead.data)
	ahead.release()
	if err := s.readPieces(frame[arrived:], time.Now()); err != nil {
		return nil, err
	}
	if err := s.inspect(e, frame); err != nil {
		return nil, err
	}
	e.weight = frameBytes + (1+e.contents.entries)*entryBytes
	if err := e.claim.Grow(e.weight); err != nil {
		return nil, err
	}
	return e.decode(frame[e.contents.bodyAt:])
}

// inspect checks a frame unless that has been done, and completes its header.
func (s *session) inspect(e *exchange, frame []byte) error {
	if e.isInspected {
		return nil
	}
	contents, err := e.inspect(frame)
	clientID := contents.clientID[:min(len(contents.clientID), clientIDBytes)]
	if string(clientID) != s.input.clientID {
		s.input.clientID = string(clientID)
	}
	e.clientID = s.input.clientID
	e.contents = frameContents{bodyAt: contents.bodyAt, entries: contents.entries}
	e.isInspected = true
	return err
}

// readPieces fills part of a frame. Each piece must come within the stall timeout, and all within the client timeout.
func (s *session) readPieces(part []byte, began time.Time) (err error) {
	limits := s.gateway.Limits()
	for read := 0; read < len(part) && err == nil; {
		s.expectWithin(min(limits.StallTimeout(), limits.ClientTimeout-time.Since(began)))
		var n int
		n, err = io.ReadAtLeast(s.input.Reader, part[read:], min(load.ReadPiece, len(part)-read))
		read += n
	}
	return err
}

// start gives a request its finisher. One that does its work now, and is large, first queues for admission.
func (s *session) start(e *exchange, h handler, request kmsg.Request) error {
	if h.startsAtOnce && e.size > load.SmallRequest {
		if err := s.awaitTurn(); err != nil {
			return err
		}
		defer s.gateway.Load.Turns.End()
	}
	e.hasStarted = h.startsAtOnce
	e.finish = h.start(s, request, &e.claim)
	e.claim.Trim()
	e.heavy.Set(e.weight)
	return nil
}

// awaitTurn queues again whenever it is refused, and in the end fails the connection. To refuse just the one request
// would let a producer's next batch be stored before it.
func (s *session) awaitTurn() error {
	const pause = 100 * time.Millisecond
	began := time.Now()
	for {
		err := s.gateway.Load.Turns.AwaitFor(s.gateway.Token(s.caller), 0)
		if err == nil || s.ctx.Err() != nil || time.Since(began) > s.gateway.Limits().ClientTimeout {
			return err
		}
		time.Sleep(pause)
	}
}

// release gives back a request's memory.
func (s *session) release(e *exchange) {
	s.protocol.buffers.put(e.frame)
	e.claim.Release()
	e.heavy.Release()
}
