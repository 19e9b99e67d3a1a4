package bridge

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// An id stands for a message that a log, a queue or a subject has taken. A message that an exchange sent nowhere uses up no
// id: neither its own, nor its share of its batch's. So a repeated batch is a duplicate only in the messages that were
// routed, and the others are routed again.

// The ids of messages and of whole batches do not collide.
const (
	messageID = "m"
	batchID   = "b"
)

// knows reads only the first part of a result, which may be large.
func (t dedupTarget) knows(tx *store.Tx, key string) bool {
	value := tx.Get(key)
	return value != nil && storedAt(value)+int64(t.window) > tx.Now()
}

// firstResult returns the result of an id's first publish, or nil. What was stored then is marked as a duplicate.
func (t dedupTarget) firstResult(tx *store.Tx, key string) *api.Results {
	_, stored := t.recall(tx, key)
	if stored == nil {
		return nil
	}
	var first api.Results
	if !first.DecodeRuns(stored) {
		tx.Must(errDamagedID)
	}
	for i, run := range first.Runs {
		first.Runs[i].Duplicate = isKept(first.Mode, run)
	}
	return &first
}

// isKept reports whether some destination has the messages of a result.
func isKept(mode api.Mode, run api.ResultRun) bool {
	return mode != api.ExchangeMode || run.Duplicate || len(run.Routed) > 0
}

func isAnyKept(results *api.Results) bool {
	return slices.ContainsFunc(results.Runs, func(run api.ResultRun) bool { return isKept(results.Mode, run) })
}

// screening is what the ids of one publish say, before anything is changed.
type screening struct {
	target dedupTarget
	// batchKey is set if the batch has an id, and repeat if that id answers for all of the batch.
	batchKey string
	repeat   *api.Results
	// resumes is set if that id answers for only some of the batch.
	resumes bool
	// messages is nil if no id concerns single messages.
	messages []screened
	// relisted is shared by the publishes of a transaction.
	relisted *placeCount
}

type screened struct {
	key string
	// repeats is set if the id is known, or was met earlier in the same request, or first is set.
	repeats bool
	// spends is set if the message uses up its id.
	spends bool
	// first is the message's result in the first publish of its batch.
	first *api.ResultRun
}

func (s *screening) isFresh(message int) bool {
	return s.repeat == nil && (s.messages == nil || !s.messages[message].repeats)
}

// screenIDs notes the new ids in the drafts.
func screenIDs(tx *store.Tx, target dedupTarget, p *publication, d *drafts) screening {
	s := screening{target: target}
	if target.window == 0 {
		return s
	}
	if p.batchID != "" {
		s.batchKey = target.prefix() + batchID + p.batchID
		s.screenBatch(target.firstResult(tx, s.batchKey), p.Count)
	}
	if s.repeat == nil && p.Batch.Uses.Has(core.FieldID) {
		s.relisted = &d.relisted
		s.screenMessages(tx, p, d.ids)
	}
	return s
}

// screenBatch takes the first result under the batch's id, or nil.
func (s *screening) screenBatch(first *api.Results, count int) {
	if first == nil || !isAnyKept(first) {
		return
	}
	// A batch of another length is not the same batch, so its messages cannot be matched with the first's.
	if first.Len() != count || !slices.ContainsFunc(first.Runs, func(run api.ResultRun) bool { return !run.Duplicate }) {
		s.repeat = first
		return
	}
	s.resumes = true
	for one := range first.Each {
		var m screened
		if one.Duplicate {
			m = screened{repeats: true, first: new(one)}
		}
		s.messages = append(s.messages, m)
	}
}

// screenMessages notes the ids that it uses up in met, which all publishes of a transaction share. It may be nil.
func (s *screening) screenMessages(tx *store.Tx, p *publication, met map[string]bool) {
	if s.messages == nil {
		s.messages = make([]screened, p.Count)
	}
	if met == nil {
		met = make(map[string]bool, p.Count)
	}
	prefix, spends := s.target.prefix()+messageID, p.spendsID()
	for i := range s.messages {
		id := p.Batch.Record(i).Fields.Get(core.FieldID)
		if id == nil || s.messages[i].repeats {
			continue
		}
		m := screened{key: prefix + string(id)}
		m.repeats = met[m.key] || s.target.knows(tx, m.key)
		m.spends = !m.repeats && spends(i)
		if m.repeats || m.spends {
			met[m.key] = true
		}
		s.messages[i] = m
	}
}

// spendsID returns whether a new message uses up its id, which it does if it has a destination.
func (p *publication) spendsID() func(message int) bool {
	if p.To.Mode != api.ExchangeMode || p.spendsAllIDs {
		return func(int) bool { return true }
	}
	routed := make([]bool, p.Count)
	for _, leg := range p.Legs {
		for _, message := range leg.Messages {
			routed[message] = true
		}
	}
	return func(message int) bool { return routed[message] }
}

// placeCount bounds what one answer lists for duplicates as routing bounds what it lists for new messages. Without it
// a small batch could repeat, thousands of times, the id of a message that went to a million places.
type placeCount struct{ places, nameBytes int }

func (c *placeCount) isFull() bool {
	return c.places >= core.Deliveries || c.nameBytes >= core.DerivedBytes
}

// duplicateResult is the result of a message that repeats. Once the answer is full, an exchange's has no places.
func (s *screening) duplicateResult(tx *store.Tx, m screened, mode api.Mode) api.ResultRun {
	if m.first != nil {
		return *m.first
	}
	run := api.ResultRun{Count: 1}
	if mode != api.ExchangeMode || !s.relisted.isFull() {
		// A salvage may have kept only some parts of a large result.
		if first := s.target.firstResult(tx, m.key); first != nil {
			run = first.Runs[0]
		}
	}
	s.relisted.places += len(run.Routed)
	for _, to := range run.Routed {
		s.relisted.nameBytes += len(to.Name)
	}
	run.Duplicate = true
	return run
}

// withDuplicates remembers the ids of the fresh messages, whose results it is
// given, and returns a result for every message of the publish.
func (b *Bridge) withDuplicates(tx *store.Tx, s *screening, fresh api.Results) api.Results {
	all := fresh
	if s.messages != nil {
		all = api.Results{Mode: fresh.Mode}
		next := 0
		addRepeats := func() {
			for ; next < len(s.messages) && s.messages[next].repeats; next++ {
				all.Add(s.duplicateResult(tx, s.messages[next], fresh.Mode))
			}
		}
		for one := range fresh.Each {
			addRepeats()
			if m := s.messages[next]; m.spends {
				b.remember(tx, s.target, m.key, (&api.Results{Mode: fresh.Mode, Runs: []api.ResultRun{one}}).AppendRuns(nil))
			}
			all.Add(one)
			next++
		}
		addRepeats()
	}
	// A repeat that stores nothing must not start the window again.
	if s.batchKey != "" && (isAnyKept(&fresh) || !s.resumes && isAnyKept(&all)) {
		b.remember(tx, s.target, s.batchKey, all.AppendRuns(nil))
	}
	return all
}
