package bridge

import (
	"slices"
	"strconv"
	"time"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// tableIDs maps a target's ids to when they were first used, and the result.
const tableIDs store.Table = 0x01

// outcomeWindow is how long the end of a transaction is remembered.
const outcomeWindow = api.Duration(24 * time.Hour)

// dedupTarget is something that remembers ids for a while.
type dedupTarget struct {
	id     store.ResourceID
	window api.Duration
}

// dedupTargetOf finds a log, a queue or an exchange.
func (b *Bridge) dedupTargetOf(target brokermode.Target) (dedupTarget, error) {
	switch target.Mode {
	case api.LogMode:
		l, err := b.Logs.Find(target.Name)
		if err != nil {
			return dedupTarget{}, err
		}
		return dedupTarget{l.ID, *l.Settings.DedupWindow}, nil
	case api.QueueMode:
		q, err := b.Queues.Find(target.Name)
		if err != nil {
			return dedupTarget{}, err
		}
		return dedupTarget{q.ID, *q.Settings.DedupWindow}, nil
	}
	x, err := b.Router.Find(target.Name)
	if err != nil {
		return dedupTarget{}, err
	}
	return dedupTarget{x.ID, *x.Settings.DedupWindow}, nil
}

func (b *Bridge) dedupTargets(yield func(dedupTarget) bool) {
	more := yield(b.outcomes)
	for _, l := range b.Logs.All {
		more = more && yield(dedupTarget{l.ID, *l.Settings.DedupWindow})
	}
	for _, q := range b.Queues.All {
		more = more && yield(dedupTarget{q.ID, *q.Settings.DedupWindow})
	}
	for _, x := range b.Router.All {
		more = more && yield(dedupTarget{x.ID, *x.Settings.DedupWindow})
	}
}

func (t dedupTarget) prefix() string { return store.Key(t.id, 0, tableIDs) }

// A value is its time, the number of keys that the result takes, and its part
// of the result. Ids are UTF-8, so the further keys collide with none.
func partKey(key string, part int) string {
	if part == 0 {
		return key
	}
	return key + "\xff" + strconv.Itoa(part)
}

// remember stores a result, which is not empty, under a key that starts with the target's prefix.
func (b *Bridge) remember(tx *store.Tx, target dedupTarget, key string, result []byte) {
	const partBytes = core.ValueBytes / 2
	part, parts := 0, (len(result)+partBytes-1)/partBytes
	for piece := range slices.Chunk(result, partBytes) {
		tx.Put(partKey(key, part), append(core.AppendUvarints(make([]byte, 0, 12+len(piece)), uint64(tx.Now()), uint64(parts)), piece...))
		part++
	}
	b.sweeps.note(target, tx.Now())
}

// recall returns nil once the window has passed.
func (t dedupTarget) recall(tx *store.Tx, key string) (at int64, result []byte) {
	for part, parts := 0, 1; part < parts; part++ {
		value := tx.Get(partKey(key, part))
		d := core.Decode(value)
		at, parts = d.Int(), int(d.Int())
		if value == nil || at+int64(t.window) <= tx.Now() {
			return 0, nil
		}
		result = append(result, d.Rest()...)
	}
	return at, result
}

var errDamagedID = store.Damagef("a remembered id is damaged")

func storedAt(value []byte) int64 {
	d := core.Decode(value)
	return d.Int()
}
