package brokermode

import (
	"cmp"
	"context"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// Subscription is a consumer with a connection. It holds at most prefetch messages, and their leases end as soon as
// it closes. Only one goroutine may call Next.
type Subscription struct {
	engine   *Engine
	request  receiveRequest
	prefetch int

	// leased counts the messages that it holds, in all its queues.
	leased    int
	consumers map[*Queue]*consumer
	// waiter is set while Next waits, unless there is a filter. Then filtered is set from Start on.
	waiter   *waiter
	filtered *filteredConsumer
	// dirty is set while a call of Flush is pending.
	dirty  bool
	closed bool

	leases leaseSet
	// parcelsSent counts the parcels that have been leased to it.
	parcelsSent uint64
	renewals    []renewal
	// soloQueue is the queue, if any, that has a solo attempt for the subscription once it holds nothing.
	soloQueue *Queue
}

// NewSubscription makes a subscription that has yet to be started. The request's Max is the prefetch. It does not
// need the write lock.
func (e *Engine) NewSubscription(request *api.ReceiveRequest) (*Subscription, error) {
	req, err := e.newReceiveRequest(request)
	if err != nil {
		return nil, err
	}
	prefetch := min(cmp.Or(request.Max, 1), core.LeasedMessages)
	s := &Subscription{engine: e, request: req, prefetch: prefetch, consumers: map[*Queue]*consumer{}}
	s.request.consumer.subscription = s
	return s, nil
}

// Start joins the queue's consumers.
func (s *Subscription) Start(tx *store.Tx) error {
	if err := s.engine.findQueue(&s.request); err != nil {
		return err
	}
	if q := s.request.queue; q != nil {
		q.consumer(tx, s.request.consumer)
	}
	if s.request.filter != nil {
		s.filtered = s.engine.startFiltered(tx, &s.request)
	}
	return nil
}

// Next waits until the subscription has room and there are messages.
func (s *Subscription) Next(ctx context.Context) (*api.ReceiveAnswer, error) {
	e := s.engine
	r := &Receiving{
		engine: e, selector: s.request.selector, deadline: e.store.Patience(store.Forever), filtered: s.filtered,
	}
	if s.filtered != nil {
		return r.Finish(ctx)
	}
	r.ticket, r.err = e.store.Update(func(tx *store.Tx) error {
		if q := s.request.queue; q != nil && q.deleted {
			return q.errDeleted()
		}
		r.deliveries = e.leaseFor(tx, &s.request)
		if len(r.deliveries) == 0 {
			r.waiter = e.addWaiter(tx, &s.request)
		}
		return nil
	})
	return r.Finish(ctx)
}

// markDirty has the subscription look for messages again. One that waits on a single queue is left to that queue's
// Flush.
func (s *Subscription) markDirty(tx *store.Tx) {
	if s.filtered != nil {
		s.filtered.signal.Send()
	}
	if !s.dirty && s.waiter != nil && s.request.queue == nil {
		s.dirty = true
		tx.BeforeSeal(s)
	}
}

// Flush implements store.Flusher. It lets a subscription by pattern fill from any of its queues the room that an
// ack made in one.
func (s *Subscription) Flush(tx *store.Tx) {
	s.dirty = false
	if s.waiter != nil {
		if deliveries := s.engine.leaseFor(tx, &s.request); len(deliveries) > 0 {
			s.waiter.answer(tx, deliveries, nil)
		}
	}
}

// Close ends the subscription's leases. Next must have returned.
func (s *Subscription) Close(tx *store.Tx) {
	if s.filtered != nil {
		_ = s.filtered.stop(tx) // it cannot fail
	}
	s.closed = true
	s.renewals = nil
	s.waitForSolo(nil)
	finished := s.endLeases(tx)
	if !finished {
		s.engine.closing = append(s.engine.closing, s)
		s.engine.armBy(tx.Uptime())
	}
}

// endLeases does as much of Close as one hold of the write lock has time for, and reports whether that was all.
func (s *Subscription) endLeases(tx *store.Tx) bool {
	defer s.engine.saveIfBehind(tx)
	for !s.leases.isEmpty() {
		if !tx.HasTime() {
			return false
		}
		p := s.leases.parcels[len(s.leases.parcels)-1]
		q := p.holder.queue
		tx.Spend(1)
		q.expireLease(tx, q.detachAll(tx, p), "the subscription closed")
	}

	for q, c := range s.consumers {
		c.markSeen(tx)
		if q.active == c {
			q.active = nil
			q.markDirty(tx)
		}
		delete(q.consumers, c.consumerKey)
	}
	clear(s.consumers)
	return true
}
