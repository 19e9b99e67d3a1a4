package bridge

import (
	"errors"
	"math"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// tableIDs maps a target's ids to when they were first published, and the result.
const tableIDs store.Table = 0x01

// The ids of messages and of whole batches do not collide.
const (
	messageID = "m"
	batchID   = "b"
)

type dedupTarget struct {
	id     store.ResourceID
	window api.Duration
}

func (b *Bridge) dedupTargets(yield func(dedupTarget) bool) {
	for _, l := range b.Logs.All {
		if !yield(dedupTarget{l.ID, *l.Settings.DedupWindow}) {
			return
		}
	}
	for _, q := range b.Queues.All {
		if !yield(dedupTarget{q.ID, *q.Settings.DedupWindow}) {
			return
		}
	}
}

func (t dedupTarget) prefix() string { return store.Key(t.id, 0, tableIDs) }

func storedAt(value []byte) int64 {
	d := core.Decode(value)
	return d.Int()
}

// recall returns the first result of an id, marked as a duplicate, or nil.
func (t dedupTarget) recall(tx *store.Tx, key string) *api.Results {
	value := tx.Get(key)
	if value == nil {
		return nil
	}
	d := core.Decode(value)
	if d.Int()+int64(t.window) <= tx.Now() {
		return nil
	}
	var first api.Results
	if !first.DecodeRuns(d.Rest()) {
		tx.Must(errors.New("a remembered id is damaged"))
	}
	for i := range first.Runs {
		first.Runs[i].Duplicate = true
	}
	return &first
}

// screening is what the ids of one request say, before anything is changed.
type screening struct {
	target dedupTarget
	// batchKey is set if the batch has an id, and repeat if that id is known.
	batchKey string
	repeat   *api.Results
	// messages is nil if none of them has an id. Otherwise fresh lists those to store.
	messages []screened
	fresh    []int
}

type screened struct {
	key string
	// earlier is the result of an earlier publish; twin is one more than the index of an earlier message in this one.
	earlier *api.Results
	twin    int
}

func screenIDs(tx *store.Tx, target dedupTarget, request *api.BatchRequest) screening {
	s, batch := screening{target: target}, &request.Messages
	if target.window == 0 {
		return s
	}
	if request.ID != "" {
		s.batchKey = target.prefix() + batchID + request.ID
		s.repeat = target.recall(tx, s.batchKey)
	}
	if s.repeat != nil || !batch.Uses.Has(core.FieldID) {
		return s
	}
	s.messages, s.fresh = make([]screened, batch.Len()), make([]int, 0, batch.Len())
	prefix, inRequest := target.prefix()+messageID, map[string]int{}
	for i := range s.messages {
		m := &s.messages[i]
		if id := batch.Record(i).Fields.Get(core.FieldID); id != nil {
			m.key = prefix + string(id)
			if m.twin = inRequest[m.key]; m.twin == 0 {
				m.earlier, inRequest[m.key] = target.recall(tx, m.key), i+1
			}
		}
		if m.earlier == nil && m.twin == 0 {
			s.fresh = append(s.fresh, i)
		}
	}
	return s
}

// remember stores the ids of what was stored, and returns a result for every message of the request.
func (b *Bridge) remember(tx *store.Tx, s *screening, stored api.Results) api.Results {
	all := stored
	if s.messages != nil {
		each := make([]api.ResultRun, len(s.messages))
		n := 0
		for one := range stored.Each {
			i := s.fresh[n]
			if each[i], n = one, n+1; s.messages[i].key != "" {
				b.rememberID(tx, s.target, s.messages[i].key, &api.Results{Mode: stored.Mode, Runs: each[i : i+1]})
			}
		}
		all = api.Results{Mode: stored.Mode}
		for i, m := range s.messages {
			if m.earlier != nil {
				each[i] = m.earlier.Runs[0]
			} else if m.twin != 0 {
				each[i] = each[m.twin-1]
				each[i].Duplicate = true
			}
			all.Add(each[i])
		}
	}
	if s.batchKey != "" {
		b.rememberID(tx, s.target, s.batchKey, &all)
	}
	return all
}

func (b *Bridge) rememberID(tx *store.Tx, target dedupTarget, key string, results *api.Results) {
	tx.Put(key, results.AppendRuns(core.AppendUvarints(make([]byte, 0, 24), uint64(tx.Now()))))
	if oldest, known := b.oldestID[target.id]; !known || tx.Now() < oldest {
		b.oldestID[target.id] = tx.Now()
	}
}

// ForgetOldIDs deletes the ids that are past their window. It waits until the
// oldest is half a window overdue, so each id is looked at about three times.
func (b *Bridge) ForgetOldIDs() error {
	var due []dedupTarget
	var now int64
	err := b.Store.Do(func(tx *store.Tx) error {
		now = tx.Now()
		for target := range b.dedupTargets {
			if oldest, known := b.oldestID[target.id]; known && now-oldest >= int64(target.window+target.window/2) {
				due = append(due, target)
				b.oldestID[target.id] = math.MaxInt64
			}
		}
		return nil
	})
	for _, target := range due {
		for from := target.prefix(); err == nil && from != ""; {
			from, err = b.forgetSome(target, from, now-int64(target.window))
		}
	}
	return err
}

// forgetSome looks at a bounded number of ids outside the writer's turn, and returns where to go on.
func (b *Bridge) forgetSome(target dedupTarget, from string, cutoff int64) (next string, err error) {
	var expired []string
	oldestKept, seen := int64(math.MaxInt64), 0
	snapshot := b.Store.Snapshot()
	err = snapshot.Scan(target.prefix(), from, func(key string, value []byte) bool {
		if seen++; seen > core.SweepKeys {
			next = key
		} else if at := storedAt(value); at <= cutoff {
			expired = append(expired, key)
		} else {
			oldestKept = min(oldestKept, at)
		}
		return next == ""
	})
	snapshot.Close()
	if err != nil {
		return "", err
	}
	return next, b.Store.Do(func(tx *store.Tx) error {
		oldest, exists := b.oldestID[target.id]
		if !exists {
			return nil // the target has been deleted
		}
		b.oldestID[target.id] = min(oldest, oldestKept)
		for _, key := range expired {
			// The id may have been published again since the snapshot.
			if value := tx.Get(key); value != nil && storedAt(value) <= cutoff {
				tx.Delete(key)
			}
		}
		return nil
	})
}
