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

// The dedup store keeps ids with their first results, each under the resource that it was sent to. It also serves for
// the outcomes of transactions.

// tableIDs maps a target's ids to when they were first used, and the result.
const tableIDs store.Table = 0x01

// outcomeWindow is how long the outcome of a transaction is kept.
const outcomeWindow = api.Duration(24 * time.Hour)

// dedupTarget is a resource that keeps ids, with how long it keeps them.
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

// dedupTargets iterates over everything that keeps ids.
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

// partKey returns the key of one part of a result, since a large result is split over several. Each value has the
// time, the number of parts, and its part. Ids are UTF-8, which has no byte 0xff, so a part's key is never an id's.
func partKey(key string, part int) string {
	if part == 0 {
		return key
	}
	return key + "\xff" + strconv.Itoa(part)
}

// storeResult stores a result, which must not be empty, under a key that starts with the target's prefix.
func (b *Bridge) storeResult(tx *store.Tx, target dedupTarget, key string, result []byte) {
	const partBytes = core.ValueBytes / 2
	parts := (len(result) + partBytes - 1) / partBytes
	part := 0
	for piece := range slices.Chunk(result, partBytes) {
		value := make([]byte, 0, 12+len(piece))
		value = core.AppendUvarints(value, uint64(tx.Now()), uint64(parts))
		value = append(value, piece...)
		tx.Put(partKey(key, part), value)
		part++
	}
	b.sweeps.note(target, tx.Now())
}

// loadResult returns a result and when it was stored. The result is nil if there is none or its window has passed.
func (t dedupTarget) loadResult(tx *store.Tx, key string) (at int64, result []byte) {
	for part, parts := 0, 1; part < parts; part++ {
		value := tx.Get(partKey(key, part))
		d := core.Decode(value)
		at = d.Int()
		parts = int(d.Int())
		if value == nil || at+int64(t.window) <= tx.Now() {
			return 0, nil
		}
		result = append(result, d.Rest()...)
	}
	return at, result
}

var errDamagedID = store.Damagef("a remembered id is damaged")

// storedAt returns the time in a value of the dedup store.
func storedAt(value []byte) int64 {
	d := core.Decode(value)
	return d.Int()
}
