package client

import (
	"context"
	"iter"
	"net/http"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// Queue is a handle on a queue, which leases each message to one consumer at a time and keeps it until it is acked.
// The queue need not exist yet. The handle is safe for concurrent use.
type Queue struct {
	Resource[QueueSettings, QueueInfo]
	Target
}

// Queue returns a handle on the named queue. It makes no request. For receiving, consuming, acking, nacking and
// extending, name may be a pattern such as "jobs.*", which also covers queues that are created later.
func (c *Client) Queue(name string) *Queue {
	at := endpoint{client: c, collection: "queues", name: name, check: core.CheckQueueName}
	identity := func(info *QueueInfo) *api.Identity { return &info.Identity }
	return &Queue{Resource[QueueSettings, QueueInfo]{at, identity}, Target{at, Destination{Queue: name}}}
}

// Queues yields every queue in the order of names. An error ends the sequence.
func (c *Client) Queues(ctx context.Context) iter.Seq2[*QueueInfo, error] {
	return list[QueueInfo](ctx, c.Queue("").at)
}

// selector returns the endpoint for the calls that accept a pattern in place of a name.
func (q *Queue) selector() endpoint {
	at := q.at
	if core.HasWildcard(at.name) {
		at.check = func(text string) error {
			_, err := core.ParsePattern(text)
			return err
		}
	}
	return at
}

// ReceiveOptions tune [Queue.Receive]. Zero values are the server's defaults.
type ReceiveOptions struct {
	// Max and MaxBytes limit the number and the total size of the messages. Max is 1 by default.
	Max      int
	MaxBytes int64
	// Wait is how long to wait if no message is ready.
	Wait time.Duration
	// Lease is how long the caller has to ack the messages. The default is the queue's lease.
	Lease time.Duration
	// Filter is an expression. Messages that do not match it stay in the queue.
	Filter string
	// Consumer names the caller. An exclusive queue requires it.
	Consumer string
	// Ack has receipts to ack before receiving, which saves a call.
	Ack []Receipt
}

// Receive leases messages. Each is delivered again unless it is acked before its lease ends.
func (q *Queue) Receive(ctx context.Context, options ReceiveOptions) (*Received, error) {
	request := api.ReceiveRequest{
		Max:      options.Max,
		MaxBytes: api.Size(options.MaxBytes),
		Wait:     Duration(options.Wait),
		Lease:    Duration(options.Lease),
		Filter:   options.Filter,
		Consumer: options.Consumer,
		Ack:      options.Ack,
	}
	body, err := request.AppendJSON(nil)
	if err != nil {
		return nil, err
	}
	receive := call{method: http.MethodPost, path: "/receive", contentType: jsonType, body: body}
	return invoke[Received](ctx, q.selector(), receive)
}

// Ack removes messages from the queue. It fails with [StaleReceipt] only if every receipt is stale. If just some are,
// the result lists them.
func (q *Queue) Ack(ctx context.Context, receipts ...Receipt) (*Settled, error) {
	return q.settle(ctx, call{path: "/ack"}, receipts, api.AckRequest{Receipts: receipts})
}

// NackOptions say what happens to a nacked message. By default it is delivered again after the queue's backoff, or
// dead-lettered if it has used its last attempt.
type NackOptions struct {
	// Delay is how long to wait before delivering it again, in place of the queue's backoff.
	Delay *time.Duration
	// Reason is kept with the message if this nack dead-letters it.
	Reason string
	// Dead dead-letters the message at once.
	Dead bool
	// Release makes it ready at once, without counting the attempt.
	Release bool
}

// Nack gives leased messages back to the queue. It treats stale receipts as [Queue.Ack] does.
func (q *Queue) Nack(ctx context.Context, options NackOptions, receipts ...Receipt) (*Settled, error) {
	return q.settle(ctx, call{path: "/nack"}, receipts, api.NackRequest{
		AckRequest: api.AckRequest{Receipts: receipts},
		Delay:      (*Duration)(options.Delay), Reason: options.Reason, Dead: options.Dead, Release: options.Release,
	})
}

// Extend restarts the messages' leases, so that they end after lease from now. If lease is 0, each gets the length
// that it was received with.
func (q *Queue) Extend(ctx context.Context, lease time.Duration, receipts ...Receipt) (*Settled, error) {
	return q.settle(ctx, call{path: "/extend", effect: writesIdempotently}, receipts,
		api.ExtendRequest{AckRequest: api.AckRequest{Receipts: receipts}, Lease: Duration(lease)})
}

func (q *Queue) settle(ctx context.Context, call call, receipts []Receipt, request any) (*Settled, error) {
	if len(receipts) == 0 {
		return &Settled{}, nil
	}
	return postCall[Settled](ctx, q.selector(), call, request)
}
