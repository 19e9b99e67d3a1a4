package brokermode

import (
	"cmp"
	"context"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/expr"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Receiving is a receive that has had its turn. Finish must be called.
type Receiving struct {
	engine   *Engine
	selector selector
	patience store.Patience
	ticket   store.Ticket
	err      error
	stale    []api.Receipt
	picks    []pick
	waiter   *waiter
	// watcher is set in place of all that for a receive with a filter.
	watcher *watcher
}

func (e *Engine) newOrder(request *api.ReceiveRequest) (order, error) {
	o := order{consumer: consumerKey{name: request.Consumer}, lease: time.Duration(request.Lease)}
	if len(request.Consumer) > core.MaxNameBytes {
		return o, core.Errorf(core.Invalid, "consumer: a name has at most %d bytes; shorten it", core.MaxNameBytes)
	}
	var err error
	o.selector, err = parseSelector(request.Name)
	if err == nil {
		o.budget, err = api.NewBudget(cmp.Or(request.Max, 1), request.MaxBytes, request.Wait, e.limits)
	}
	if err == nil {
		o.filter, err = expr.Optional("filter", &request.Filter, e.limits, expr.CompileFilter)
	}
	return o, err
}

// place finds the order's queue, if it names one.
func (e *Engine) place(o *order) (err error) {
	o.queue, err = e.named(o.selector)
	if o.queue != nil && *o.queue.Settings.Exclusive && o.consumer.isAnonymous() {
		return core.Errorf(core.Invalid, `queue %q is exclusive, so it must tell its consumers apart; add "consumer" with a name of your own`, o.queue.Name)
	}
	return err
}

// Receive acks what the request carries and leases what is ready, or joins the waiters.
func (e *Engine) Receive(request *api.ReceiveRequest) *Receiving {
	r := &Receiving{engine: e, patience: e.store.Patience(time.Duration(request.Wait)), stale: []api.Receipt{}}
	o, err := e.newOrder(request)
	r.err = err
	if err != nil {
		return r
	}
	r.selector = o.selector
	r.ticket, r.err = e.store.Update(func(tx *store.Tx) error {
		if err := e.place(&o); err != nil {
			return err
		}
		r.stale = e.settle(tx, o.selector, request.Ack, ack).Stale
		if o.queue != nil {
			o.queue.consumer(tx, o.consumer)
		}
		e.attend(tx, &o)
		if o.filter != nil {
			r.watcher = e.watch(tx, &o)
		} else if r.picks = e.fill(tx, &o); len(r.picks) == 0 && request.Wait > 0 {
			r.waiter = e.enlist(tx, &o)
		}
		return nil
	})
	return r
}

// Finish waits for messages, if there were none, and for the sync of their leases.
func (r *Receiving) Finish(ctx context.Context) (*api.ReceiveAnswer, error) {
	defer r.patience.Stop()
	if r.err == nil && r.waiter != nil {
		r.err = r.await(ctx)
	}
	if w := r.watcher; r.err == nil && w != nil {
		if w.order.consumer.subscription == nil {
			defer r.engine.store.Inspect(w.stop) //nolint:errcheck // a stopped store has no watchers to tidy
		}
		r.picks, r.err = w.next(ctx, &r.patience)
	}
	if err := cmp.Or(r.ticket.Wait(), r.err); err != nil {
		return nil, err
	}
	reserved := memory.HoldOf(ctx).Messages()
	if err := reserved.Await(ctx, bytesToRead(r.picks)); err != nil {
		// Nobody will see these, so they must not cost an attempt.
		return nil, cmp.Or(r.engine.giveBack(r.selector, r.picks), err)
	}
	messages, err := r.engine.readLeased(r.picks, reserved)
	if err != nil {
		return nil, err
	}
	return &api.ReceiveAnswer{Messages: messages, Stale: r.stale}, nil
}

func (r *Receiving) await(ctx context.Context) error {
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
	return e.store.Eventually(func(tx *store.Tx) { e.settle(tx, s, unseen.Receipts(), release) }).Wait()
}
