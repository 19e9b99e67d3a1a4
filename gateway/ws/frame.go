package ws

import (
	"errors"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
)

// noRef stands in the answer to a frame whose ref could not be read.
const noRef api.Ref = "null"

var errEnvelopeRead = errors.New("the envelope has been read")

// readEnvelope finds a frame's ref and op, and reads no further than it must.
func readEnvelope(frame []byte, limits *core.Limits) (ref api.Ref, op string, err error) {
	// A message's body lies within a message, within a list, within an op of a transaction.
	const wrapping = 5
	ref = noRef
	scanner := core.Scan(frame, limits.JSONDepth+wrapping)
	err = scanner.Object(func(name []byte) (err error) {
		var text []byte
		switch string(name) {
		case "op":
			text, err = scanner.String()
			op = string(text)
		case "ref":
			if text, err = scanner.Value(); err == nil && len(text) > core.MaxNameBytes {
				return core.Errorf(core.Invalid, `"ref" has more than %d bytes; use a number or a short string`, core.MaxNameBytes)
			} else if err == nil {
				ref = api.Ref(text)
			}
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

func (s *socket) handle(frame []byte) {
	ref, op, err := readEnvelope(frame, s.door.gateway.Limits())
	respond := func(answer any, err error) { s.reply(ref, answer, err) }
	if err == nil {
		err = s.start(frame, ref, op, respond)
	}
	if err != nil {
		s.pipeline.Add(gateway.Failed(err), respond)
	}
}

func (s *socket) start(frame []byte, ref api.Ref, name string, respond gateway.Respond) error {
	switch name {
	case "subscribe":
		return s.subscribe(frame, ref)
	case "unsubscribe":
		return s.unsubscribe(frame, respond)
	case "auth":
		// A server without a token lets everybody in, so a page can always start with this.
		var request struct {
			Token string `json:"token"`
		}
		err := s.bind(frame, &request)
		s.pipeline.Add(gateway.Call{}, func(any, error) { respond(struct{}{}, err) })
		return nil
	}
	op, err := s.door.gateway.Lookup(name, "subscribe", "unsubscribe")
	if err != nil {
		return err
	}
	request := op.NewRequest()
	if err := s.bind(frame, request); err != nil {
		return err
	}
	s.pipeline.Run(op, request, respond)
	return nil
}

func (s *socket) bind(frame []byte, request any) error {
	return api.Bind(frame, request, s.door.gateway.Limits(), "ref", "op")
}
