package bridge

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// The ids of messages and of whole batches do not collide.
const (
	messageID = "m"
	batchID   = "b"
)

// firstResult returns the result of an id's first publish, marked as a duplicate, or nil.
func (t dedupTarget) firstResult(tx *store.Tx, key string) *api.Results {
	_, stored := t.recall(tx, key)
	if stored == nil {
		return nil
	}
	var first api.Results
	if !first.DecodeRuns(stored) {
		tx.Must(errDamagedID)
	}
	for i := range first.Runs {
		first.Runs[i].Duplicate = true
	}
	return &first
}

// screening is what the ids of one publish say, before anything is changed.
type screening struct {
	target dedupTarget
	// batchKey is set if the batch has an id, and repeat if that id is known.
	batchKey string
	repeat   *api.Results
	// messages is nil if none of them has an id.
	messages []screened
}

type screened struct {
	key string
	// repeats is set if the id is known, or was met earlier in the same request.
	repeats bool
}

func (s *screening) isFresh(message int) bool {
	return s.repeat == nil && (s.messages == nil || !s.messages[message].repeats)
}

// screenIDs notes the new ids in met, which all publishes of a transaction share. It may be nil.
func screenIDs(tx *store.Tx, target dedupTarget, p *publication, met map[string]bool) screening {
	s := screening{target: target}
	if target.window == 0 {
		return s
	}
	if p.batchID != "" {
		s.batchKey = target.prefix() + batchID + p.batchID
		s.repeat = target.firstResult(tx, s.batchKey)
	}
	if s.repeat != nil || !p.Batch.Uses.Has(core.FieldID) {
		return s
	}
	if s.messages = make([]screened, p.Count); met == nil {
		met = make(map[string]bool, p.Count)
	}
	prefix := target.prefix() + messageID
	for i := range s.messages {
		if id := p.Batch.Record(i).Fields.Get(core.FieldID); id != nil {
			m := screened{key: prefix + string(id)}
			if m.repeats = met[m.key]; !m.repeats {
				_, result := target.recall(tx, m.key)
				m.repeats, met[m.key] = result != nil, true
			}
			s.messages[i] = m
		}
	}
	return s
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
				all.Add(s.target.firstResult(tx, s.messages[next].key).Runs[0])
			}
		}
		for one := range fresh.Each {
			if addRepeats(); s.messages[next].key != "" {
				b.remember(tx, s.target, s.messages[next].key, (&api.Results{Mode: fresh.Mode, Runs: []api.ResultRun{one}}).AppendRuns(nil))
			}
			all.Add(one)
			next++
		}
		addRepeats()
	}
	if s.batchKey != "" {
		b.remember(tx, s.target, s.batchKey, all.AppendRuns(nil))
	}
	return all
}
