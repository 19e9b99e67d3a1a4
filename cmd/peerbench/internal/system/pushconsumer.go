package system

import (
	"context"
	"errors"
	"time"
)

// pushConsumer is the consumer of a client that receives ahead of its caller.
type pushConsumer[Message any] struct {
	arrivals <-chan Message
	batch    int
	body     func(Message) []byte
	// ack settles what the last Fetch gave. It is nil on a log.
	ack  func(context.Context, []Message) error
	held []Message
}

func (p *pushConsumer[Message]) Fetch(ctx context.Context, wait time.Duration, each func([]byte)) error {
	if len(p.held) > 0 {
		if err := p.ack(ctx, p.held); err != nil {
			return err
		}
		p.held = p.held[:0]
	}
	for count := range p.batch {
		var message Message
		var open bool
		select {
		case message, open = <-p.arrivals:
		default:
			if count > 0 || wait == 0 {
				return nil
			}
			select {
			case message, open = <-p.arrivals:
			case <-time.After(wait):
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if !open {
			return errors.New("the broker closed the subscription")
		}
		each(p.body(message))
		if p.ack != nil {
			p.held = append(p.held, message)
		}
	}
	return nil
}

const (
	// prefetchBatches is how many batches a queue's consumer may be sent ahead of its acks.
	prefetchBatches = 3
	// settleTime is how long a count that a broker updates in the background must stand still.
	settleTime = 500 * time.Millisecond
)

// push hands a message over unless the stream has ended. The first select is much the cheaper.
func push[Message any](arrivals chan<- Message, message Message, ended <-chan struct{}) {
	select {
	case arrivals <- message:
	default:
		select {
		case arrivals <- message:
		case <-ended:
		}
	}
}
