package e2e

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/tandem-mq/tandem/client"
)

var errOutOfTurn = errors.New("a gap or a repeat")

// subscriber follows the history's log over a WebSocket to one node. Only that node's own stop may interrupt it.
type subscriber struct {
	node *node
	next client.Position
	seen atomic.Pointer[prefix]
}

func newSubscriber(n *node) *subscriber {
	s := &subscriber{node: n, next: client.Earliest}
	s.seen.Store(&prefix{})
	return s
}

func (s *subscriber) follow(ctx context.Context) error {
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		run := s.node.run.Load()
		if run == 0 {
			continue
		}
		subscribed, err := s.subscribe(ctx)
		excused := ctx.Err() != nil || s.node.run.Load() != run || !subscribed && errors.Is(err, client.Unavailable)
		if !excused || errors.Is(err, errOutOfTurn) {
			return fmt.Errorf("the subscription on %s ended after %d messages: %w", s.node.name, s.seen.Load().length,
				err)
		}
	}
	return nil
}

func (s *subscriber) subscribe(ctx context.Context) (subscribed bool, err error) {
	socket, _, err := websocket.Dial(ctx, s.node.url+"/v1/ws", nil) //nolint:bodyclose // Dial has taken the body over
	if err != nil {
		return false, err
	}
	defer func() { _ = socket.CloseNow() }()
	socket.SetReadLimit(8 << 20)
	err = wsjson.Write(ctx, socket, map[string]any{"ref": 1, "op": "subscribe", "log": historyLog, "from": s.next})
	if err != nil {
		return false, err
	}
	for ; ; subscribed = true {
		var frame struct {
			Error    *client.Error
			Next     client.Position
			Messages []struct{ Offset, Value int64 }
		}
		if err := wsjson.Read(ctx, socket, &frame); err != nil {
			return subscribed, err
		}
		if frame.Error != nil {
			return subscribed, frame.Error
		}
		for _, message := range frame.Messages {
			seen := s.seen.Load()
			if message.Offset != seen.length {
				return true, fmt.Errorf("%w: offset %d came next", errOutOfTurn, message.Offset)
			}
			s.seen.Store(new(seen.plus(message.Value)))
			s.next = frame.Next
		}
	}
}
