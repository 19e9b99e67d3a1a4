package brokermode

import (
	"cmp"
	"context"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// Receiving is a receive that has had its turn. Finish must be called.
type Receiving struct {
	engine   *Engine
	patience store.Patience
	ticket   store.Ticket
	err      error
	stale    []api.Receipt
	picks    []pick
	waiter   *waiter
}

func (e *Engine) newOrder(request *api.ReceiveRequest) (order, error) {
	o := order{consumer: consumerKey{name: request.Consumer}, lease: time.Duration(request.Lease)}
	if len(request.Consumer) > core.MaxNameBytes {
		return o, core.Errorf(core.Invalid, "consumer: a name has at most %d bytes; shorten it", core.MaxNameBytes)
	}
	var err error
	if o.selector, err = parseSelector(request.Name); err == nil {
		o.budget, err = api.NewBudget(cmp.Or(request.Max, 1), request.MaxBytes, request.Wait, e.limits)
	}
	return o, err
}

// Receive acks what the request carries and leases what is ready, or joins the waiters.
func (e *Engine) Receive(request *api.ReceiveRequest) *Receiving {
	r := &Receiving{engine: e, patience: e.store.Patience(time.Duration(request.Wait)), stale: []api.Receipt{}}
	o, err := e.newOrder(request)
	if r.err = err; err != nil {
		return r
	}
	r.ticket, r.err = e.store.Update(func(tx *store.Tx) (err error) {
		if o.queue, err = e.named(o.selector); err != nil {
			return err
		}
		r.stale = e.settle(tx, o.selector, request.Ack, ack).Stale
		if o.queue != nil {
			o.queue.consumer(tx, o.consumer)
		}
		if r.picks = e.fill(tx, &o); len(r.picks) == 0 && request.Wait > 0 {
			r.waiter = e.enlist(tx, &o)
		}
		return nil
	})
	return r
}

// Finish waits for messages, if there were none, and for the sync of their leases.
func (r *Receiving) Finish(ctx context.Context) (*api.ReceiveAnswer, error) {
	if r.err == nil && r.waiter != nil {
		r.err = r.await(ctx)
	}
	if err := cmp.Or(r.ticket.Wait(), r.err); err != nil {
		return nil, err
	}
	snapshot := r.engine.store.Snapshot()
	defer snapshot.Close()
	messages, err := readPicks(snapshot, r.picks)
	if err != nil {
		return nil, err
	}
	return &api.ReceiveAnswer{Messages: messages, Stale: r.stale}, nil
}

func (r *Receiving) await(ctx context.Context) error {
	defer r.patience.Stop()
	w := r.waiter
	answered, interruption := r.patience.Await(ctx, w.answered)
	if !answered {
		_, err := r.engine.store.Inspect(func(tx *store.Tx) error {
			answered = !w.withdraw(tx)
			return nil
		})
		if !answered {
			return cmp.Or(interruption, err)
		}
	}
	if interruption != nil {
		// Nobody will see these, so they must not cost an attempt.
		return cmp.Or(r.engine.giveBack(w.selector, w.picks), interruption)
	}
	r.picks, r.ticket = w.picks, w.ticket
	return w.err
}

func (e *Engine) giveBack(s selector, picks []pick) error {
	var unseen api.Messages
	for _, p := range picks {
		unseen.Runs = append(unseen.Runs, p.Run)
	}
	return e.store.Do(func(tx *store.Tx) error {
		e.settle(tx, s, unseen.Receipts(), release)
		return nil
	})
}
