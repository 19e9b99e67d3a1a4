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

// Receiving is a receive whose part under the write lock is done. Finish must be called.
type Receiving struct {
	engine     *Engine
	selector   selector
	deadline   store.Patience
	ticket     store.Ticket
	err        error
	stale      []api.Receipt
	deliveries []delivery
	// waiter is set if the receive found nothing and may wait.
	waiter *waiter
	// filtered is set for a receive with a filter, which looks for its messages in Finish.
	filtered *filteredConsumer
}

func (e *Engine) newReceiveRequest(request *api.ReceiveRequest) (receiveRequest, error) {
	req := receiveRequest{consumer: consumerKey{name: request.Consumer}, lease: time.Duration(request.Lease)}
	if len(request.Consumer) > core.MaxNameBytes {
		return req, core.Errorf(core.Invalid, "consumer: a name has at most %d bytes; shorten it", core.MaxNameBytes)
	}

	var err error
	req.selector, err = parseSelector(request.Name)
	if err == nil {
		req.budget, err = api.NewBudget(cmp.Or(request.Max, 1), request.MaxBytes, request.Wait, e.limits)
	}
	if err == nil {
		req.filter, err = expr.Optional("filter", &request.Filter, e.limits, expr.CompileFilter)
	}
	return req, err
}

// findQueue sets the request's queue, if it names one.
func (e *Engine) findQueue(req *receiveRequest) (err error) {
	req.queue, err = e.named(req.selector)
	if req.queue != nil && *req.queue.Settings.Exclusive && req.consumer.isAnonymous() {
		return core.Errorf(core.Invalid, `queue %q is exclusive, so it must tell its consumers apart; `+
			`add "consumer" with a name of your own`, req.queue.Name)
	}
	return err
}

// Receive acks the receipts that the request carries, and leases what is ready. If nothing is, and the request may
// wait, it joins the waiters.
func (e *Engine) Receive(request *api.ReceiveRequest) *Receiving {
	r := &Receiving{engine: e, deadline: e.store.Patience(time.Duration(request.Wait)), stale: []api.Receipt{}}
	req, err := e.newReceiveRequest(request)
	r.err = err
	if err != nil {
		return r
	}

	r.selector = req.selector
	r.ticket, r.err = e.store.Update(func(tx *store.Tx) error {
		if err := e.findQueue(&req); err != nil {
			return err
		}
		r.stale = e.settle(tx, req.selector, request.Ack, ack).Stale
		if req.queue != nil {
			req.queue.consumer(tx, req.consumer)
		}
		e.notePatternUse(tx, &req)
		if req.filter != nil {
			r.filtered = e.startFiltered(tx, &req)
			return nil
		}
		r.deliveries = e.leaseFor(tx, &req)
		if len(r.deliveries) == 0 && request.Wait > 0 {
			r.waiter = e.addWaiter(tx, &req)
		}
		return nil
	})
	return r
}

// Finish waits for messages, if there were none, and until their leases are on disk. Then it reads their records.
func (r *Receiving) Finish(ctx context.Context) (*api.ReceiveAnswer, error) {
	defer r.deadline.Stop()
	if r.err == nil && r.waiter != nil {
		r.err = r.await(ctx)
	}
	if fc := r.filtered; r.err == nil && fc != nil {
		if fc.request.consumer.subscription == nil {
			defer r.engine.store.Inspect(fc.stop) //nolint:errcheck // it fails only if the store has stopped
		}
		r.deliveries, r.err = fc.next(ctx, &r.deadline)
	}
	syncErr := r.ticket.Wait()
	if err := cmp.Or(syncErr, r.err); err != nil {
		return nil, err
	}

	reserved := memory.HoldOf(ctx).Messages()
	if err := reserved.Await(ctx, bytesToRead(r.deliveries)); err != nil {
		// Nobody will see these, so they must not cost an attempt.
		releaseErr := r.engine.releaseUnseen(r.selector, r.deliveries)
		return nil, cmp.Or(releaseErr, err)
	}
	messages, err := r.engine.readLeased(r.deliveries, reserved)
	if err != nil {
		return nil, err
	}
	return &api.ReceiveAnswer{Messages: messages, Stale: r.stale}, nil
}

// await waits until the waiter is answered, the deadline passes or the context ends.
func (r *Receiving) await(ctx context.Context) error {
	w := r.waiter
	answered, interruption := r.deadline.Await(ctx, w.answered)
	if !answered {
		// The answer may still come before this gets the write lock.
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
		releaseErr := r.engine.releaseUnseen(w.selector, w.deliveries)
		return cmp.Or(releaseErr, interruption)
	}
	r.deliveries = w.deliveries
	r.ticket = w.ticket
	return w.err
}

// releaseUnseen makes leased messages ready again without spending an attempt.
func (e *Engine) releaseUnseen(s selector, deliveries []delivery) error {
	var pending api.Messages
	for _, d := range deliveries {
		pending.Runs = append(pending.Runs, d.Run)
	}
	ticket := e.store.Eventually(func(tx *store.Tx) { e.settle(tx, s, pending.Receipts(), release) })
	return ticket.Wait()
}
