package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Subscription is a stream of deliveries, for a protocol that can push them down a connection.
type Subscription struct {
	// Subscribed is the answer to the request. The protocol fills in its Sub.
	api.Subscribed
	// Next waits for the next delivery. The protocol adds the subscription's id to the frame.
	Next func(ctx context.Context) (*api.Push, error)
	// Close must be called after the last Next has returned.
	Close func()
	// free, if set, gives back the subscription's memory.
	free func()
}

// Abandon replaces Close when this node stops leading. It releases the memory, but leaves the subscription's leases
// and group membership for the next leader.
func (s *Subscription) Abandon() {
	if s.free != nil {
		s.free()
	}
}

// Subscribe starts a subscription. The call's answer is a *Subscription.
func (g *Gateway) Subscribe(caller *access.Caller, request *api.SubscribeRequest) Call {
	if caller == nil {
		return Failed(errNobody)
	}
	revoked := context.Cause(caller.Life())
	forbidden := mayUse(caller, access.Consume, request.Log, request.Queue, request.Exchange)
	if err := cmp.Or(revoked, forbidden); err != nil {
		return Failed(err)
	}
	if g.forwarder != nil {
		return g.forwarder.Subscribe(caller, request)
	}

	reserved, err := g.reserveWaiting(caller, request)
	if err != nil {
		return Failed(err)
	}

	call := g.subscribe(request)
	call.waiting = reserved
	call.onDurable = func() {
		// From here on, the subscription gives the memory back when it closes.
		call.answer.(*Subscription).holdMemory(reserved.Move(), g.Token(caller))
	}
	return call
}

// holdMemory makes the subscription hold a reservation until it ends, and charge its deliveries to a token.
func (s *Subscription) holdMemory(reserved *memory.Reservation, token any) {
	next := s.Next
	end := s.Close
	free := s.free
	s.Next = func(ctx context.Context) (*api.Push, error) {
		memory.HoldOf(ctx).SetToken(token)
		push, err := next(ctx)
		return push, Advise(err)
	}
	s.Close = func() {
		end()
		reserved.Release()
	}
	s.free = func() {
		if free != nil {
			free()
		}
		reserved.Release()
	}
}

func (g *Gateway) subscribe(request *api.SubscribeRequest) Call {
	switch {
	case request.Log != "" && request.Group != "":
		return g.subscribeToGroup(request)
	case request.Log != "":
		return g.subscribeToLog(request)
	case request.Queue != "":
		return g.subscribeToQueue(request)
	case request.Exchange != "":
		return g.subscribeToExchange(request)
	}
	return Failed(core.Errorf(core.Invalid, `a subscription names one of "log", "queue" and "exchange"`))
}

func (g *Gateway) subscribeToLog(request *api.SubscribeRequest) Call {
	fieldErr := api.TakesOnly(request, "a subscription to a log", "log", "from", "partition", "key", "filter")
	if err := cmp.Or(fieldErr, core.CheckName(request.Log)); err != nil {
		return Failed(err)
	}
	reader, err := g.bridge.Logs.NewReader(&api.ReadRequest{
		Target: api.Target{Name: request.Log}, From: request.From, Partition: request.Partition,
		Key: request.Key, Filter: request.Filter, Max: g.Limits().Messages, MaxBytes: core.DeliveryBytes,
	})
	if err != nil {
		return Failed(err)
	}

	from, err := reader.Locate()
	next := func(ctx context.Context) (*api.Push, error) {
		answer, err := reader.Read(ctx, store.Forever)
		if err != nil {
			return nil, err
		}
		return &api.Push{Messages: answer.Messages, Next: answer.Next}, nil
	}
	return Call{err: err, answer: &Subscription{Subscribed: api.Subscribed{Next: from}, Next: next, Close: func() {}}}
}

func (g *Gateway) subscribeToGroup(request *api.SubscribeRequest) Call {
	fieldErr := api.TakesOnly(request, "a subscription to a group", "log", "group", "member", "from", "session")
	if err := cmp.Or(fieldErr, core.CheckName(request.Log)); err != nil {
		return Failed(err)
	}

	member := cmp.Or(request.Member, "ws-"+strings.ToLower(rand.Text()[:12]))
	group := api.GroupTarget{Target: api.Target{Name: request.Log}, Group: request.Group}
	poller, err := g.bridge.Logs.Join(&api.PollRequest{
		MemberRequest: api.MemberRequest{GroupTarget: group, Member: member},
		After:         request.After,
		From:          request.From,
		Session:       request.Session,
		Max:           g.Limits().Messages,
		MaxBytes:      core.DeliveryBytes,
	}, true)
	if err != nil {
		return Failed(err)
	}

	next := func(ctx context.Context) (*api.Push, error) {
		answer, err := poller.Read(ctx, store.Forever)
		if err != nil {
			return nil, err
		}
		return &api.Push{
			Messages: answer.Messages, Next: answer.Next,
			Member: member, Partitions: answer.Partitions, Skipped: answer.Skipped,
		}, nil
	}
	subscription := &Subscription{Subscribed: api.Subscribed{Member: member}, Next: next, Close: poller.Close}
	return Call{ticket: poller.Joined(), answer: subscription}
}

func (g *Gateway) subscribeToQueue(request *api.SubscribeRequest) Call {
	inner, err := g.bridge.Queues.NewSubscription(&api.ReceiveRequest{
		Target: api.Target{Name: request.Queue}, Max: request.Prefetch, MaxBytes: core.DeliveryBytes,
		Lease: request.Lease, Consumer: request.Consumer, Filter: request.Filter,
	})
	fieldErr := api.TakesOnly(request, "a subscription to a queue", "queue", "prefetch", "lease", "consumer", "filter")
	if err := cmp.Or(fieldErr, err); err != nil {
		return Failed(err)
	}

	ticket, err := g.bridge.Store.Update(inner.Start)
	return Call{ticket: ticket, err: err, answer: &Subscription{
		Next: func(ctx context.Context) (*api.Push, error) {
			answer, err := inner.Next(ctx)
			if err != nil {
				return nil, err
			}
			return &api.Push{Messages: answer.Messages}, nil
		},
		Close: func() {
			// If the store has stopped, the leases simply run out after the restart.
			_ = g.bridge.Store.Eventually(inner.Close).Wait()
		},
	}}
}

func (g *Gateway) subscribeToExchange(request *api.SubscribeRequest) Call {
	tap, err := g.bridge.Router.NewTap(request)
	fieldErr := api.TakesOnly(request, "a subscription to an exchange", "exchange", "pattern", "filter")
	if err := cmp.Or(fieldErr, core.CheckName(request.Exchange), err); err != nil {
		return Failed(err)
	}

	ticket, err := g.bridge.Store.Inspect(func(*store.Tx) error {
		x, err := g.bridge.Router.Find(request.Exchange)
		if err == nil {
			tap.Start(x)
		}
		return err
	})
	next := func(ctx context.Context) (*api.Push, error) {
		messages, err := tap.Next(ctx)
		return &api.Push{Messages: messages}, err
	}
	return Call{ticket: ticket, err: err, answer: &Subscription{Next: next, Close: tap.Close, free: tap.Close}}
}
