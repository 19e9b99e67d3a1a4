package brokermode

import (
	"cmp"
	"context"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// Subscription is a consumer with a connection: it holds at most prefetch
// messages, and they are ready again as soon as it closes. One goroutine calls Next.
type Subscription struct {
	engine   *Engine
	order    order
	prefetch int

	leased    int
	consumers map[*Queue]*consumer
	waiter    *waiter
	watcher   *watcher
	dirty     bool
	closed    bool

	leases leaseSet
	// grants counts the parcels that it has been leased.
	grants   uint64
	renewals []renewal
	// blockedBy is the queue that waits for the subscription to be empty, if there is one.
	blockedBy *Queue
}

// NewSubscription checks a request, whose Max is the prefetch. It needs no turn.
func (e *Engine) NewSubscription(request *api.ReceiveRequest) (*Subscription, error) {
	o, err := e.newOrder(request)
	if err != nil {
		return nil, err
	}
	s := &Subscription{engine: e, order: o, prefetch: min(cmp.Or(request.Max, 1), core.LeasedMessages), consumers: map[*Queue]*consumer{}}
	s.order.consumer.subscription = s
	return s, nil
}

// Start joins the queue's consumers.
func (s *Subscription) Start(tx *store.Tx) error {
	if err := s.engine.place(&s.order); err != nil {
		return err
	}
	if q := s.order.queue; q != nil {
		q.consumer(tx, s.order.consumer)
	}
	if s.order.filter != nil {
		s.watcher = s.engine.watch(tx, &s.order)
	}
	return nil
}

// Next waits until the subscription has room and there are messages.
func (s *Subscription) Next(ctx context.Context) (*api.ReceiveAnswer, error) {
	e := s.engine
	r := &Receiving{engine: e, selector: s.order.selector, patience: e.store.Patience(store.Forever), watcher: s.watcher}
	if s.watcher != nil {
		return r.Finish(ctx)
	}
	r.ticket, r.err = e.store.Update(func(tx *store.Tx) error {
		if q := s.order.queue; q != nil && q.deleted {
			return q.errDeleted()
		}
		r.picks = e.fill(tx, &s.order)
		if len(r.picks) == 0 {
			r.waiter = e.enlist(tx, &s.order)
		}
		return nil
	})
	return r.Finish(ctx)
}

func (s *Subscription) markDirty(tx *store.Tx) {
	if s.watcher != nil {
		s.watcher.signal.Send()
	}
	if !s.dirty && s.waiter != nil && s.order.queue == nil {
		s.dirty = true
		tx.BeforeSeal(s)
	}
}

// Flush implements store.Flusher: room that an ack made in one queue may be filled from another.
func (s *Subscription) Flush(tx *store.Tx) {
	s.dirty = false
	if s.waiter != nil {
		if picks := s.engine.fill(tx, &s.order); len(picks) > 0 {
			s.waiter.answer(tx, picks, nil)
		}
	}
}

// Close ends the subscription's leases. Next must have returned.
func (s *Subscription) Close(tx *store.Tx) {
	if s.watcher != nil {
		_ = s.watcher.stop(tx) // it cannot fail
	}
	s.closed, s.renewals = true, nil
	s.blockOn(nil)
	if !s.endLeases(tx) {
		s.engine.closing = append(s.engine.closing, s)
		s.engine.armBy(tx.Uptime())
	}
}

// endLeases does as much of Close as the turn has time for, and reports whether that was all.
func (s *Subscription) endLeases(tx *store.Tx) bool {
	defer s.engine.saveIfBehind(tx)
	for !s.leases.isEmpty() {
		if !tx.HasTime() {
			return false
		}
		p := s.leases.parcels[len(s.leases.parcels)-1]
		q := p.holder.queue
		tx.Spend(1)
		q.lapse(tx, q.detachAll(tx, p), "the subscription closed")
	}
	for q, c := range s.consumers {
		c.seen(tx)
		if q.active == c {
			q.active = nil
			q.markDirty(tx)
		}
		delete(q.consumers, c.consumerKey)
	}
	clear(s.consumers)
	return true
}
