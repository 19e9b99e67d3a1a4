package bridge

import (
	"errors"
	"fmt"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/logmode"
)

// step is one op of a transaction, made ready outside the write lock.
// Its exported fields are stored as JSON in a prepared transaction's plan.
type step struct {
	// Op has no messages; they are in Publication.
	Op          api.Op       `json:"Op"`
	Publication *publication `json:"Publication"`

	// settlement is set for an ack or a nack.
	settlement *brokermode.Settlement
	// The rest is set by check.
	commit  *logmode.Commit
	publish *checkedPublish
	skipped bool
}

func (b *Bridge) newStep(op api.Op, meter *memory.Meter) (s *step, err error) {
	s = &step{Op: op}
	s.Op.Messages = core.Batch{}
	switch op.Op {
	case api.OpAck:
		err = api.TakesOnly(&op, "an ack", "op", "queue", "receipts")
	case api.OpNack:
		err = api.TakesOnly(&op, "a nack", "op", "queue", "receipts", "delay", "reason", "dead", "release")
	case api.OpCommit:
		err = api.TakesOnly(&op, "a commit", "op", "log", "group", "member", "cursor", "offsets")
		if err == nil {
			err = inField("log", core.CheckName(op.Log))
		}
	case api.OpPublish:
		s.Publication, err = b.publicationOf(&op, meter)
	default:
		err = core.OneOf("op", op.Op, api.OpAck, api.OpNack, api.OpCommit, api.OpPublish)
	}
	if err != nil {
		return nil, err
	}
	return s, s.findSettlement(b)
}

// inField says which field of the request an error is about. nil stays nil.
func inField(field string, err error) error {
	if err == nil {
		return nil
	}
	return core.AsError(err).In("%s", field)
}

// findSettlement sets the settlement of an ack or a nack, and does nothing for other ops.
func (s *step) findSettlement(b *Bridge) (err error) {
	if op := &s.Op; op.Op == api.OpAck || op.Op == api.OpNack {
		s.settlement, err = b.Queues.NewSettlement(&api.NackRequest{
			AckRequest: api.AckRequest{Target: api.Target{Name: op.Queue}, Receipts: op.Receipts},
			Delay:      op.Delay, Reason: op.Reason, Dead: op.Dead, Release: op.Release,
		}, op.Op == api.OpAck)
	}
	return err
}

func (b *Bridge) publicationOf(op *api.Op, meter *memory.Meter) (*publication, error) {
	if err := api.TakesOnly(op, "a publish", "op", "log", "queue", "exchange", "messages", "if_missing"); err != nil {
		return nil, err
	}
	to := api.Destination{Log: op.Log, Queue: op.Queue, Exchange: op.Exchange}
	mode, name, err := to.One(api.LogMode, api.QueueMode, api.ExchangeMode)
	if err == nil && op.IfMissing != "" {
		err = core.OneOf("if_missing", op.IfMissing, api.SkipMissing, "fail")
	}
	if err == nil && op.Messages.Data == nil {
		err = core.Errorf(core.Invalid, `"messages" is missing; send a list such as "messages":[{"value":1}]`)
	}
	if err != nil {
		return nil, err
	}
	return b.newPublication(brokermode.Target{Mode: mode, Name: name}, op.Messages, meter)
}

// check changes nothing, and notes the op's effects in the drafts.
func (s *step) check(tx *store.Tx, b *Bridge, d *drafts) (err error) {
	switch op := &s.Op; op.Op {
	case api.OpCommit:
		group := api.GroupTarget{Target: api.Target{Name: op.Log}, Group: op.Group}
		s.commit, err = b.Logs.CheckCommit(tx, d.logs, &api.CommitRequest{
			MemberRequest: api.MemberRequest{GroupTarget: group, Member: op.Member},
			Cursor:        op.Cursor,
			Offsets:       op.Offsets,
		})
	case api.OpPublish:
		s.skipped = op.IfMissing == api.SkipMissing && errors.Is(b.checkExists(s.Publication.To), core.NotFound)
		if !s.skipped {
			s.publish, err = b.checkPublish(tx, s.Publication, d)
		}
	default:
		err = s.settlement.Check(tx, d.queues)
	}
	return err
}

// applySteps applies checked steps. announce must be called once they are on disk.
func applySteps(tx *store.Tx, steps []*step) (results []api.OpResult, announce func()) {
	results = make([]api.OpResult, len(steps))
	// Settlements go first: a publish may drop a message that one of them names, to make room.
	for i, s := range steps {
		if s.settlement != nil {
			results[i].Done = s.settlement.Apply(tx)
		}
	}

	var announcements []func()
	for i, s := range steps {
		results[i].Skipped = s.skipped
		switch {
		case s.commit != nil:
			s.commit.Apply(tx)
			results[i].Done = len(s.commit.Offsets())
		case s.publish != nil:
			var one func()
			results[i].Published, one = s.publish.apply(tx)
			if one != nil {
				announcements = append(announcements, one)
			}
		}
	}
	return results, func() {
		for _, one := range announcements {
			one()
		}
	}
}

// summary says in a few words what the step will do.
func (s *step) summary() string {
	switch op := &s.Op; op.Op {
	case api.OpCommit:
		return fmt.Sprintf("commit group %s of log %s", op.Group, op.Log)
	case api.OpPublish:
		return fmt.Sprintf("publish %d to %s %s", s.Publication.Count, s.Publication.To.Mode, s.Publication.To.Name)
	default:
		return fmt.Sprintf("%s %d in queue %s", op.Op, len(op.Receipts), op.Queue)
	}
}
