package bridge

import (
	"errors"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Resolve ends a prepared transaction in the state api.Committed or api.RolledBack.
func (b *Bridge) Resolve(target *api.TransactionTarget, state string) (*api.Transaction, error) {
	return b.ResolveWithin(target, state, nil)
}

// ResolveWithin is Resolve with a reservation, as for [Bridge.PublishWithin].
func (b *Bridge) ResolveWithin(
	target *api.TransactionTarget, state string, reserved *memory.Reservation,
) (*api.Transaction, error) {
	id, err := idOf(target)
	if err != nil {
		return nil, err
	}
	var answer *api.Transaction
	err = reserved.RetryBriefly(func() (err error) {
		answer, err = b.resolve(id, target.By, state, reserved.Meter())
		return err
	})
	return answer, err
}

// resolve takes two passes under the write lock. The first finds the transaction, whose plan is then read outside
// the lock. The second ends it, unless another call has done so meanwhile.
func (b *Bridge) resolve(
	id string, by api.Claimant, state string, meter *memory.Meter,
) (answer *api.Transaction, err error) {
	var loaded *preparedTransaction // the transaction that steps belongs to
	var steps []*step
	announce := func() {}
	for {
		var found *preparedTransaction
		err = b.Store.Do(func(tx *store.Tx) error {
			known, err := b.transactionFor(tx, id, by)
			if err != nil {
				return err
			}
			found, _ = b.prepared.Get(id)
			switch found {
			case nil:
				// A new fence has changed the store, so it must not be retried for memory. Its answer is small anyway.
				answer, err = b.resolveEnded(tx, known, id, by.Token, state)
				if err == nil && known != nil {
					err = meterStoredAnswer(&answer, meter)
				}
			case loaded:
				answer, announce, err = b.endPrepared(tx, found, steps, state)
			}
			return err
		})

		if err != nil {
			return nil, err
		}
		if answer != nil {
			announce()
			return answer, nil
		}

		// If the plan is gone, another call has ended the transaction, which the next pass finds.
		steps, err = b.loadSteps(found, state, meter)
		if err == nil {
			loaded = found
		} else if !errors.Is(err, store.ErrGone) {
			return nil, err
		}
	}
}

// loadSteps reads a plan outside the write lock, and gets its publishes ready if they are to be committed.
func (b *Bridge) loadSteps(txn *preparedTransaction, state string, meter *memory.Meter) ([]*step, error) {
	snapshot := b.Store.Snapshot()
	defer snapshot.Close()
	plan, err := snapshot.Use(txn.Settings.Plan)
	if err != nil {
		return nil, err
	}
	if err := meter.Add(planGrowth * plan.Bytes); err != nil {
		return nil, err
	}

	steps, err := b.readPlan(snapshot, txn)
	if err != nil || state != api.Committed {
		return steps, err
	}

	for _, s := range steps {
		if p := s.Publication; p != nil && !s.skipped && p.Count > 0 {
			p.meter = meter
			if err := b.readyForCommit(p); err != nil {
				return nil, err
			}
		}
	}
	return steps, nil
}

// readyForCommit rebuilds what the plan does not keep: the compressed copies for logs, and the route through which an
// exchange counts and announces the messages. Its only error is a memory.Shortage.
func (b *Bridge) readyForCommit(p *publication) (err error) {
	if p.To.Mode == api.ExchangeMode {
		sent := core.Batch{Data: p.Batch.Slice(0, p.Count), Ends: p.Batch.Ends[:p.Count], Uses: p.Batch.Uses}
		p.route, err = b.Router.RouteWithin(p.To.Name, sent, p.meter)
		// After any other error there is no route, and the messages are stored all the same.
		if _, isShort := errors.AsType[memory.Shortage](err); isShort {
			return err
		}
	}
	return b.packLegs(p)
}

// resolveEnded answers for an id that is not prepared.
func (b *Bridge) resolveEnded(tx *store.Tx, known *api.Transaction, id, token, state string) (*api.Transaction, error) {
	switch {
	case known == nil && state == api.Committed:
		return nil, errNoTransaction(id)
	case known == nil:
		// The prepare may still be on its way, and must not succeed after this rollback.
		return b.fence(tx, id, token), nil
	case known.State != state:
		return nil, core.Errorf(core.Conflict, "transaction %s has ended already, as %s, and that cannot be undone",
			core.Quote(id), known.State).With("state", known.State)
	default:
		known.Duplicate = true
		return known, nil
	}
}

// fence records an id as rolled back, so that any transaction with that id is refused for as long as outcomes are kept.
func (b *Bridge) fence(tx *store.Tx, id, token string) *api.Transaction {
	outcome := &api.Transaction{
		ID: id, State: api.RolledBack, Token: token, Time: core.Time(tx.Now()), Results: []api.OpResult{},
	}
	b.storeOutcome(tx, outcome)
	return outcome
}

// endPrepared commits or rolls back, and returns the answer and the function that announces the messages. The pins
// have kept everything as it was checked. Should a check fail all the same, the transaction stays prepared and can
// still be rolled back.
func (b *Bridge) endPrepared(
	tx *store.Tx, txn *preparedTransaction, steps []*step, state string,
) (*api.Transaction, func(), error) {
	if state == api.Committed {
		if err := b.checkPrepared(tx, txn, steps); err != nil {
			return nil, nil, err
		}
	}

	tx.Must(b.pin(txn, steps, -1))
	b.prepared.Remove(tx, txn.Definition)
	for _, s := range steps {
		if s.settlement != nil {
			s.settlement.Unpin(tx)
		}
	}

	if state == api.RolledBack {
		return b.fence(tx, txn.Name, txn.Settings.Token), func() {}, nil
	}
	answer, announce := b.commitSteps(tx, txn.Name, txn.Settings.Token, steps)
	return answer, announce, nil
}

// checkPrepared checks a prepared transaction's publishes again, so that they can be applied under this lock.
func (b *Bridge) checkPrepared(tx *store.Tx, txn *preparedTransaction, steps []*step) (err error) {
	b.restoreDuplicates(tx, txn, steps)
	d := &drafts{ids: map[string]bool{}, prepared: true}
	for i, s := range steps {
		if s.Publication == nil || s.skipped {
			continue
		}
		s.publish, err = b.checkPublish(tx, s.Publication, d)
		if err != nil {
			return api.InOp(err, i)
		}
	}
	return nil
}
