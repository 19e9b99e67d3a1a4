package bridge

import (
	"unicode/utf8"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Transacted is a transaction that has been staged. It is durable once the ticket is done.
type Transacted struct {
	Answer *api.Transaction
	Ticket store.Ticket
	// Announce, if set, must be called once the ticket is done.
	Announce func()
}

// Transact checks every op, each against the effects of those before it. It then applies them all, or stores them for
// a later commit if the request has Prepare. The request must not change until the ticket is done.
func (b *Bridge) Transact(request *api.TransactionRequest) (Transacted, error) {
	return b.TransactWithin(request, nil)
}

// TransactWithin is Transact with a reservation, as for [Bridge.PublishWithin].
func (b *Bridge) TransactWithin(
	request *api.TransactionRequest, reserved *memory.Reservation,
) (done Transacted, err error) {
	if err := b.checkTransaction(request); err != nil {
		return done, err
	}
	err = b.withRetries(reserved, func(meter *memory.Meter) (err error) {
		// The refusal is held back, since a duplicate gets its first answer even if its ops can no longer be routed.
		steps, plan, refusal := b.newSteps(request, meter)
		done.Ticket, err = b.Store.Update(func(tx *store.Tx) (err error) {
			done.Answer, err = b.storedAnswer(tx, request)
			if err != nil {
				return err
			}
			if done.Answer != nil {
				return meterStoredAnswer(&done.Answer, meter)
			}
			if refusal != nil {
				return refusal
			}
			if err := b.checkSteps(tx, steps); err != nil {
				return err
			}

			if request.Prepare {
				done.Answer, err = b.prepare(tx, request, steps, plan)
			} else {
				done.Answer, done.Announce = b.commitSteps(tx, request.ID, request.By.Token, steps)
			}
			return err
		})
		return err
	})
	return done, err
}

// newSteps does all the work that needs no write lock. It makes a plan only for a prepare.
func (b *Bridge) newSteps(
	request *api.TransactionRequest, meter *memory.Meter,
) (steps []*step, plan store.Packed, err error) {
	steps = make([]*step, len(request.Ops))
	derived, deliveries := 0, 0
	for i, op := range request.Ops {
		steps[i], err = b.newStep(op, meter)
		if err != nil {
			return nil, plan, inOp(err, i)
		}
		// Routing limits each op. A transaction has all its ops in memory at once, so the limits apply to their sum.
		if p := steps[i].Publication; p != nil {
			derived += len(p.Batch.Data) - len(op.Messages.Data)
			for _, leg := range p.Legs {
				deliveries += len(leg.Records)
				// The answer and the stored outcome name the destination for each delivery.
				derived += len(leg.Name) * len(leg.Records)
				for _, failure := range leg.Failures {
					derived += len(failure)
				}
			}
		}
		if derived > core.DerivedBytes || deliveries > core.Deliveries {
			tooLarge := core.Errorf(core.TooLarge,
				"the exchanges make too many or too large messages of this transaction; split it")
			return nil, plan, api.InOp(tooLarge, i)
		}
	}

	if !request.Prepare {
		return steps, plan, nil
	}
	if err := meter.Add(planGrowth * planBytes(steps)); err != nil {
		return nil, plan, err
	}
	plan, err = b.packPlan(steps)
	return steps, plan, err
}

func (b *Bridge) checkTransaction(request *api.TransactionRequest) error {
	if request.ID != "" || request.Prepare {
		if err := checkTransactionID(request.ID); err != nil {
			return err
		}
	}
	if len(request.Ops) == 0 {
		return core.Errorf(core.Invalid,
			`"ops" is missing or empty; send a list such as "ops":[{"op":"ack","queue":"jobs","receipts":["..."]}]`)
	}

	messages, receipts := 0, 0
	for i, op := range request.Ops {
		if request.Prepare && op.Messages.Uses.Has(core.FieldExpectOffset, core.FieldExpectKeyOffset) {
			err := core.Errorf(core.Invalid, "a prepared transaction cannot expect an offset, "+
				"since others append while it waits; leave the expectation out, or do not prepare")
			return api.InOp(err, i)
		}
		messages += op.Messages.Len()
		receipts += len(op.Receipts)
	}
	if max(messages, receipts) > b.Limits.Messages {
		return core.Errorf(core.TooLarge, "a transaction takes at most %d messages and as many receipts; "+
			"split it, or raise --max-messages", b.Limits.Messages)
	}
	return nil
}

func checkTransactionID(id string) error {
	if id == "" || len(id) > core.MaxNameBytes || !utf8.ValidString(id) {
		return core.Errorf(core.Invalid, `"id" is needed here, as UTF-8 of at most %d bytes; `+
			`choose one that no other transaction has, such as a UUID`, core.MaxNameBytes)
	}
	return nil
}

// storedAnswer returns the answer to a request whose id has been used before, or nil.
func (b *Bridge) storedAnswer(tx *store.Tx, request *api.TransactionRequest) (*api.Transaction, error) {
	known, err := b.transactionFor(tx, request.ID, request.By)
	switch {
	case known == nil:
		return nil, err
	case known.State == api.RolledBack:
		return nil, core.Errorf(core.Conflict, "transaction %s has been rolled back, so its id is barred; use a new id",
			core.Quote(request.ID)).With("state", known.State)
	case known.State == api.Prepared && !request.Prepare:
		return nil, core.Errorf(core.Conflict, "transaction %s is prepared; commit it or roll it back, or use a new id",
			core.Quote(request.ID)).With("state", known.State)
	}
	known.Duplicate = true
	return known, nil
}

func (b *Bridge) checkSteps(tx *store.Tx, steps []*step) error {
	d := newDrafts()
	for i, s := range steps {
		if err := s.check(tx, b, d); err != nil {
			return inOp(err, i)
		}
	}
	return nil
}

// commitSteps applies checked steps and stores the outcome. It also returns the function that announces the messages.
func (b *Bridge) commitSteps(tx *store.Tx, id, token string, steps []*step) (*api.Transaction, func()) {
	answer := &api.Transaction{ID: id, State: api.Committed, Token: token, Time: core.Time(tx.Now())}
	var announce func()
	answer.Results, announce = applySteps(tx, steps)
	if id != "" {
		b.storeOutcome(tx, answer)
	}
	return answer, announce
}
