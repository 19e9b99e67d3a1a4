package ws

import (
	"errors"
	"io"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/load"
)

// noRef is the ref in the answer to a frame whose own could not be read.
const noRef api.Ref = "null"

// errEnvelopeRead stops the scan of a frame early. It never reaches a client.
var errEnvelopeRead = errors.New("the envelope has been read")

// readEnvelope finds a frame's ref and op, and reads no further than it must.
func readEnvelope(frame []byte, limits *core.Limits) (ref api.Ref, op string, err error) {
	// A message's body lies within a message, within a list, within an op of a transaction.
	const wrapping = 5
	ref = noRef
	scanner := core.Scan(frame, limits.JSONDepth+wrapping)
	scanner.Pass(core.ByteOrderMark)
	err = scanner.Object(func(name []byte) (err error) {
		var text []byte
		switch string(name) {
		case "op":
			text, err = scanner.String()
			op = string(text)
		case "ref":
			text, err = scanner.Value()
			if err != nil {
				return err
			}
			if len(text) > core.MaxNameBytes {
				return core.Errorf(core.Invalid,
					`"ref" has more than %d bytes; use a number or a short string`, core.MaxNameBytes)
			}
			ref = api.Ref(text)
		default:
			_, err = scanner.Value()
		}
		if err == nil && op != "" && ref != noRef {
			return errEnvelopeRead
		}
		return err
	})

	switch {
	case len(frame) > limits.RequestBytes:
		err = limits.ErrRequestTooLarge()
	case errors.Is(err, errEnvelopeRead):
		err = nil
	case err == nil && op == "":
		err = core.Errorf(core.Invalid, `"op" is missing; send a frame such as {"ref":1,"op":"logs.list"}`)
	}
	return ref, op, err
}

// frame is one request, and the memory that is claimed for it until it is answered.
type frame struct {
	socket *socket
	data   []byte
	claim  load.Claim
	// weight is the frame's share of socket.unanswered.
	weight int64
	// refusal is the error to answer with if only the start of the frame was kept.
	refusal error
}

// read reads the frame, into buffer if it fits. A frame that is too large, or for which there is no memory, is read to
// its end and marked as refused. read returns an error only if the connection has failed.
func (f *frame) read(buffer []byte, reader io.Reader) (err error) {
	s := f.socket
	limit := s.limits.RequestBytes
	if s.caller.Load() == nil {
		limit = core.GreetingBytes
	}

	frameReader := &s.frameReader
	*frameReader = stallReader{Reader: reader, socket: s}
	defer frameReader.stop()
	f.data, err = f.claim.ReadAtMost(buffer, frameReader, limit)
	f.weight = int64(min(len(f.data), s.limits.RequestBytes))
	switch {
	case errors.Is(err, core.Busy):
		f.refusal = err
	case err != nil || len(f.data) <= limit:
		return err
	default:
		f.refusal = s.limits.ErrRequestTooLarge()
	}
	_, err = io.Copy(io.Discard, frameReader)
	return err
}

func (f *frame) release() {
	f.claim.Release()
	f.socket.unanswered.Release(f.weight)
}

// stallReader cuts off a client that stalls in the middle of a large frame.
type stallReader struct {
	io.Reader
	socket *socket
	read   int
	timer  *time.Timer
}

func (r *stallReader) Read(into []byte) (int, error) {
	stall := r.socket.limits.StallTimeout()
	if r.timer != nil {
		r.timer.Reset(stall)
	} else if r.read > load.SmallRequest {
		r.timer = time.AfterFunc(stall, r.socket.cutOff)
	}
	n, err := r.Reader.Read(into[:min(len(into), load.ReadPiece)])
	r.read += n
	return n, err
}

func (r *stallReader) stop() {
	if r.timer != nil {
		r.timer.Stop()
	}
}

// handle starts a frame's request, or queues its refusal. The caller holds s.accepting.
func (s *socket) handle(f *frame) {
	ref, op, err := readEnvelope(f.data, s.limits)
	// The answer is made from what was stored, so the request's memory is free before it is written.
	respond := func(answer any, err error) {
		f.release()
		s.reply(ref, answer, err)
	}
	if s.caller.Load() == nil && op != "auth" {
		_, err = s.protocol.gateway.Tokens.Authenticate("")
		err = s.unauthenticatedError(err)
	} else if f.refusal != nil {
		err = f.refusal
	}
	if err == nil {
		err = s.start(f, ref, op, respond)
	}
	f.data = nil
	if err != nil {
		// Free the memory now. Sending the refusal may block on a client that does not read, and has no token.
		f.claim.Release()
		s.pipeline.Add(gateway.Failed(err), respond)
	}
}

func (s *socket) start(f *frame, ref api.Ref, name string, respond gateway.Respond) error {
	switch name {
	case "subscribe":
		return s.subscribe(f.data, ref, respond)
	case "unsubscribe":
		return s.unsubscribe(f.data, respond)
	case "auth":
		return s.authenticate(f.data, respond)
	}
	op, err := s.protocol.gateway.Lookup(name, "subscribe", "unsubscribe")
	if err != nil {
		return err
	}

	s.pipeline.Run(op, respond, func() gateway.Call {
		call := s.protocol.gateway.Begin(s.caller.Load(), op, len(f.data), 0, func() (any, error) {
			request := op.NewRequest()
			return request, s.bind(f.data, request)
		})
		if call.Waits() {
			f.claim.Release()
		}
		return call
	})
	return nil
}

// authenticate handles "auth". A server without a token takes any, so that a web page can always begin with it.
func (s *socket) authenticate(data []byte, respond gateway.Respond) error {
	var request struct {
		Token string `json:"token"`
	}
	if err := s.bind(data, &request); err != nil {
		return err
	}

	caller, err := s.protocol.gateway.Tokens.Authenticate(request.Token)
	s.authFailure.Store(&err)
	switch current := s.caller.Load(); {
	case err != nil:
		return err
	case current == nil:
		s.setCaller(caller)
	case current != caller:
		return core.Errorf(core.Conflict, "this socket has shown another token already; open a new socket for this one")
	}
	s.pipeline.Add(gateway.Call{}, func(any, error) { respond(struct{}{}, nil) })
	return nil
}

// unauthenticatedError returns the error for a socket that is not authenticated. That is refusal, unless the socket has
// shown a token that may be good, but which the node could not check for want of a leader.
func (s *socket) unauthenticatedError(refusal error) error {
	if failure := s.authFailure.Load(); failure != nil && errors.Is(*failure, core.Unavailable) {
		return core.Errorf(core.Unavailable,
			`this socket's token could not be checked, since the cluster had no leader; send "auth" again`)
	}
	return refusal
}

func (s *socket) bind(frame []byte, request any) error {
	return api.Bind(frame, request, s.limits, "ref", "op")
}
