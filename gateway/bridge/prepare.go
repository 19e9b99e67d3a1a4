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
)

// tablePlan has one key, which holds the batch with a prepared transaction's steps.
const tablePlan store.Table = 0x02 | store.HoldsBatch

// heldTerms is what the turn of a prepare decided. The steps themselves, which
// may be large, were encoded before it and lie in the batch Plan.
type heldTerms struct {
	Plan    store.BatchID `json:"plan"`
	Summary []string      `json:"summary"`
	// Token is the owner's name.
	Token string `json:"token,omitempty"`
	// Skipped lists the publishes whose target was missing, and Offsets has what each commit moves, by op.
	Skipped []int                 `json:"skipped"`
	Offsets map[int]map[int]int64 `json:"offsets"`
	// Screened lists the publishes whose ids were looked up.
	Screened []int `json:"screened"`
	// SparesIDs is set if a message that goes nowhere left its id free for a later message of the transaction.
	// Where it is not set, that later message was never checked, so it must stay a duplicate at the commit.
	SparesIDs bool `json:"spares_ids,omitempty"`
}

// heldTransaction is a prepared transaction. Its steps are read back when it ends.
type heldTransaction struct{ store.Definition[heldTerms] }

func (h *heldTransaction) describe(tx *store.Tx) api.Transaction {
	return api.Transaction{
		ID: h.Name, State: api.Prepared, Token: h.Settings.Token, Time: core.Time(h.Created),
		Age: new(api.Duration(max(0, tx.Now()-h.Created))), Ops: h.Settings.Summary, Results: []api.OpResult{},
	}
}

// packPlan keeps each exchange's routes as they are now, so that a later change of bindings cannot fail the commit.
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
		if most := 2 * (b.Limits.RequestBytes + core.DerivedBytes); plan.Len() > most {
			return store.Packed{}, core.Errorf(core.TooLarge, "a prepared transaction takes at most %d bytes to store; split it", most)
		}
	}
	plan.WriteByte(']')
	return b.Store.Pack(core.AppendRecord(nil, core.Record{Body: plan.Bytes()}), 1, false), nil
}

// planned leaves out what the end of a prepared transaction does not need. What a commit moves is in the heldTerms.
func (s *step) planned() *step {
	op := s.Op
	op.Reason, op.Cursor, op.Offsets = core.Shorten(op.Reason, core.MaxReasonBytes), "", nil
	return &step{Op: op, Publication: s.Publication}
}

func decodePlan(snapshot *store.Snapshot, plan store.BatchID) (steps []*step, err error) {
	batch, err := snapshot.Batch(plan)
	if err == nil {
		err = json.Unmarshal(batch.Record(0).Body, &steps)
	}
	return steps, err
}

func (b *Bridge) readPlan(snapshot *store.Snapshot, h *heldTransaction) ([]*step, error) {
	steps, err := decodePlan(snapshot, h.Settings.Plan)
	for i := 0; err == nil && i < len(steps); i++ {
		steps[i].skipped = slices.Contains(h.Settings.Skipped, i)
		if p := steps[i].Publication; p != nil {
			p.spendsAllIDs = !h.Settings.SparesIDs
		}
		err = steps[i].findSettlement(b)
	}
	return steps, err
}

// hold stores checked steps and pins all that they need.
func (b *Bridge) hold(tx *store.Tx, request *api.TransactionRequest, steps []*step, plan store.Packed) (*api.Transaction, error) {
	terms, offsets := heldTerms{Token: request.By.Token, Offsets: map[int]map[int]int64{}, SparesIDs: true}, 0
	for i, s := range steps {
		terms.Summary = append(terms.Summary, s.summary())
		if s.skipped {
			terms.Skipped = append(terms.Skipped, i)
		} else if s.commit != nil {
			terms.Offsets[i] = s.commit.Offsets()
			offsets += len(terms.Offsets[i])
		} else if s.publish != nil && s.publish.screen.messages != nil {
			terms.Screened = append(terms.Screened, i)
		}
	}
	if offsets > core.PreparedOffsets {
		return nil, core.Errorf(core.TooLarge, "a prepared transaction commits at most %d partitions; split it", core.PreparedOffsets)
	}
	if b.prepared.Len() >= core.PreparedTransactions {
		return nil, core.Errorf(core.Busy, "%d transactions are prepared, which is the limit; commit some or roll them back (GET /v1/transactions lists them)", core.PreparedTransactions)
	}
	// The plan has no id until it is staged, so the check takes the longest.
	terms.Plan = math.MaxUint64
	if _, err := b.prepared.Check(terms); err != nil {
		return nil, err
	}
	repeats, err := findRepeats(tx, steps)
	if err != nil {
		return nil, err
	}
	if err := tx.Admit(plan.Bytes()); err != nil {
		return nil, err
	}
	terms.Plan = tx.Add(plan)
	storable, err := b.prepared.Check(terms)
	tx.Must(err)
	h := &heldTransaction{b.prepared.Define(tx, request.ID, terms)}
	b.prepared.Put(tx, h.Definition, storable, h)
	tx.Insert(store.Key(h.ID, 0, tablePlan), store.AppendBatchID(nil, terms.Plan))
	tx.Retain(terms.Plan)
	b.keepRepeats(tx, h, repeats)
	for _, s := range steps {
		if s.settlement != nil {
			s.settlement.Pin(tx)
		}
	}
	tx.Must(b.pin(h, steps, 1))
	return new(h.describe(tx)), nil
}

// pin holds the offsets, destinations and room that the steps need, or with a
// sign of -1 lets them go. These pins are in memory, and made again at each start.
func (b *Bridge) pin(h *heldTransaction, steps []*step, sign int) error {
	count := func(target brokermode.Target) {
		b.pins[target] += sign
		if b.pins[target] == 0 {
			delete(b.pins, target)
			b.noteUse(target)
		}
	}
	for i, s := range steps {
		// A commit that moves nothing pins nothing, so its group may be gone.
		if len(h.Settings.Offsets[i]) > 0 {
			l, err := b.Logs.Find(s.Op.Log)
			if err == nil {
				s.commit, err = l.PreparedCommit(s.Op.Group, h.Settings.Offsets[i])
			}
			if err != nil {
				return err
			}
			s.commit.Pin(sign)
			count(brokermode.Target{Mode: api.LogMode, Name: s.Op.Log})
		}
		if s.Publication == nil || s.skipped {
			continue
		}
		count(s.Publication.To)
		for _, leg := range s.Publication.allLegs() {
			count(leg.Target)
			if leg.Mode == api.QueueMode {
				q, err := b.Queues.Find(leg.Name)
				if err != nil {
					return err
				}
				enqueue := brokermode.Enqueue{Queue: q, Cargo: store.Cargo{Batch: &s.Publication.Batch, Picked: leg.Records}, Failures: leg.Failures}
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
	return b.prepared.Load(tx, func(definition store.Definition[heldTerms]) (*heldTransaction, error) {
		h := &heldTransaction{definition}
		steps, err := b.readPlan(snapshot, h)
		if err != nil {
			return nil, err
		}
		for _, s := range steps {
			if s.settlement != nil {
				s.settlement.Restore()
			}
		}
		return h, b.pin(h, steps, 1)
	})
}
