package bridge

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/remedy"
)

// tablePlan has one key, which holds the batch with a prepared transaction's steps.
const tablePlan store.Table = 0x02 | store.HoldsBatch

// preparedState is what a prepare decided under the write lock. It is stored as JSON. The steps themselves, which may
// be large, are encoded before the lock is taken, and are stored in the batch Plan.
type preparedState struct {
	Plan    store.BatchID `json:"plan"`
	Summary []string      `json:"summary"`
	// Token is the owner's name.
	Token string `json:"token,omitempty"`
	// Skipped lists the ops that publish to a missing target. Offsets has what each offset commit sets, by op.
	Skipped []int                 `json:"skipped"`
	Offsets map[int]map[int]int64 `json:"offsets"`
	// DedupChecked lists the ops whose messages' ids went through the dedup check.
	DedupChecked []int `json:"screened"`
	// UnroutedIDsFree is set by every new prepare: a message that goes nowhere leaves its id free for a later message
	// of the transaction. In a stored plan without it, that later message counted as a duplicate and was never checked,
	// so it must stay one at the commit.
	UnroutedIDsFree bool `json:"spares_ids,omitempty"`
}

// preparedTransaction is what stays in memory between a prepare and its end. The steps are read back only then.
type preparedTransaction struct {
	store.Definition[preparedState]
}

func (txn *preparedTransaction) describe(tx *store.Tx) api.Transaction {
	return api.Transaction{
		ID: txn.Name, State: api.Prepared, Token: txn.Settings.Token, Time: core.Time(txn.Created),
		Age: new(api.Duration(max(0, tx.Now()-txn.Created))), Ops: txn.Settings.Summary, Results: []api.OpResult{},
	}
}

// packPlan encodes the steps as a batch of one record. The plan includes each exchange's routes as they are now, so
// that a later change of bindings cannot fail the commit.
func (b *Bridge) packPlan(steps []*step) (store.Packed, error) {
	for _, s := range steps {
		// A refused message fails the prepare unless it is a duplicate, and then it must go nowhere.
		if p := s.Publication; p != nil && p.route != nil && p.route.Refusals != nil {
			p.Legs = p.legsOf(func(message int) bool { return p.route.Refusals[message] == nil })
		}
	}

	var plan bytes.Buffer
	encoder := json.NewEncoder(&plan)
	encoder.SetEscapeHTML(false)
	for i, s := range steps {
		opening := byte(',')
		if i == 0 {
			opening = '['
		}
		plan.WriteByte(opening)
		if err := encoder.Encode(s.planned()); err != nil {
			return store.Packed{}, err
		}
		// JSON makes bodies a third larger, and the reasons of failed transforms up to six times.
		if limit := 2 * (b.Limits.RequestBytes + core.DerivedBytes); plan.Len() > limit {
			return store.Packed{}, core.Errorf(core.TooLarge,
				"a prepared transaction takes at most %d bytes to store; split it", limit)
		}
	}
	plan.WriteByte(']')
	record := core.AppendRecord(nil, core.Record{Body: plan.Bytes()})
	return b.Store.Pack(record, 1, false), nil
}

// planned returns the step without what the commit does not need. Committed offsets are kept in the preparedState.
func (s *step) planned() *step {
	op := s.Op
	op.Reason = core.Shorten(op.Reason, core.MaxReasonBytes)
	op.Cursor = ""
	op.Offsets = nil
	return &step{Op: op, Publication: s.Publication}
}

func decodePlan(snapshot *store.Snapshot, plan store.BatchID) (steps []*step, err error) {
	batch, err := snapshot.Batch(plan)
	if err == nil {
		err = json.Unmarshal(batch.Record(0).Body, &steps)
	}
	return steps, err
}

// readPlan decodes a prepared transaction's steps, and restores their unexported fields.
func (b *Bridge) readPlan(snapshot *store.Snapshot, txn *preparedTransaction) ([]*step, error) {
	steps, err := decodePlan(snapshot, txn.Settings.Plan)
	for i := 0; err == nil && i < len(steps); i++ {
		steps[i].skipped = slices.Contains(txn.Settings.Skipped, i)
		if p := steps[i].Publication; p != nil {
			p.usesAllIDs = !txn.Settings.UnroutedIDsFree
		}
		err = steps[i].findSettlement(b)
	}
	return steps, err
}

// prepare stores checked steps and pins all that their commit will need.
func (b *Bridge) prepare(
	tx *store.Tx, request *api.TransactionRequest, steps []*step, plan store.Packed,
) (*api.Transaction, error) {
	state := preparedState{Token: request.By.Token, Offsets: map[int]map[int]int64{}, UnroutedIDsFree: true}
	offsets := 0
	for i, s := range steps {
		state.Summary = append(state.Summary, s.summary())
		switch {
		case s.skipped:
			state.Skipped = append(state.Skipped, i)
		case s.commit != nil:
			state.Offsets[i] = s.commit.Offsets()
			offsets += len(state.Offsets[i])
		case s.publish != nil && s.publish.dedup.messages != nil:
			state.DedupChecked = append(state.DedupChecked, i)
		}
	}

	if offsets > core.PreparedOffsets {
		return nil, core.Errorf(core.TooLarge,
			"a prepared transaction commits at most %d partitions; split it", core.PreparedOffsets)
	}
	if b.prepared.Len() >= core.PreparedTransactions {
		return nil, core.Errorf(core.Busy, "%d transactions are prepared, which is the limit; "+
			"commit some or roll them back", core.PreparedTransactions).Suggest(remedy.ListPrepared{})
	}
	// The plan has no id until it is staged, so the size is checked with the longest possible id.
	state.Plan = math.MaxUint64
	if _, err := b.prepared.Check(state); err != nil {
		return nil, err
	}
	duplicates, err := findDuplicates(tx, steps)
	if err != nil {
		return nil, err
	}
	if err := tx.Admit(plan.Bytes()); err != nil {
		return nil, err
	}

	// Nothing can be refused from here on.
	state.Plan = tx.Add(plan)
	storable, err := b.prepared.Check(state)
	tx.Must(err)
	txn := &preparedTransaction{b.prepared.Define(tx, request.ID, state)}
	b.prepared.Put(tx, txn.Definition, storable, txn)
	tx.Insert(store.Key(txn.ID, 0, tablePlan), store.AppendBatchID(nil, state.Plan))
	tx.Retain(state.Plan)
	b.keepDuplicates(tx, txn, duplicates)

	for _, s := range steps {
		if s.settlement != nil {
			s.settlement.Pin(tx)
		}
	}
	tx.Must(b.pin(txn, steps, 1))
	return new(txn.describe(tx)), nil
}

// pin pins the offsets, destinations and room that the steps need if sign is 1, and releases them if it is -1.
// These pins are only in memory, and are made again at each start.
func (b *Bridge) pin(txn *preparedTransaction, steps []*step, sign int) error {
	addPin := func(target brokermode.Target) {
		b.pins[target] += sign
		if b.pins[target] == 0 {
			delete(b.pins, target)
			b.noteUse(target)
		}
	}
	for i, s := range steps {
		// A commit that moves nothing pins nothing, so its group may be gone.
		if len(txn.Settings.Offsets[i]) > 0 {
			l, err := b.Logs.Find(s.Op.Log)
			if err == nil {
				s.commit, err = l.PreparedCommit(s.Op.Group, txn.Settings.Offsets[i])
			}
			if err != nil {
				return err
			}
			s.commit.Pin(sign)
			addPin(brokermode.Target{Mode: api.LogMode, Name: s.Op.Log})
		}
		if s.Publication == nil || s.skipped {
			continue
		}
		addPin(s.Publication.To)
		for _, leg := range s.Publication.allLegs() {
			addPin(leg.Target)
			if leg.Mode == api.QueueMode {
				q, err := b.Queues.Find(leg.Name)
				if err != nil {
					return err
				}
				cargo := store.Cargo{Batch: &s.Publication.Batch, Picked: leg.Records}
				enqueue := brokermode.Enqueue{Queue: q, Cargo: cargo, Failures: leg.Failures}
				enqueue.Pin(sign)
			}
		}
	}
	return nil
}

func (b *Bridge) loadTransactions(tx *store.Tx) error {
	if err := b.openOutcomes(tx); err != nil {
		return err
	}
	snapshot := tx.Snapshot()
	defer snapshot.Close()
	return b.prepared.Load(tx, func(definition store.Definition[preparedState]) (*preparedTransaction, error) {
		txn := &preparedTransaction{definition}
		steps, err := b.readPlan(snapshot, txn)
		if err != nil {
			return nil, err
		}

		for _, s := range steps {
			if s.settlement != nil {
				s.settlement.Restore()
			}
		}
		return txn, b.pin(txn, steps, 1)
	})
}
