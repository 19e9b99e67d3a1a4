package logmode

import (
	"context"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Lookup returns the newest message of a key that can be read, which may be a tombstone. If the key index lacks
// messages that could be read when the call began, the call works on the backfill until it has them.
func (e *Engine) Lookup(ctx context.Context, request *api.LookupRequest) (*api.Found, error) {
	if request.Key == nil {
		return nil, core.Errorf(core.Invalid, `"key" is missing; name the key to look up`)
	}
	l, err := e.lockAndFind(request.Name)
	var found *api.Found
	var goal backfillGoal
	reserved := memory.HoldOf(ctx).Messages()
	for err == nil {
		err = reserved.Scan(ctx, e.limits, func() (err error) {
			found, err = l.lookup([]byte(*request.Key), &goal, reserved)
			return err
		})
		if err != nil || found != nil {
			break
		}
		_, err = l.backfillSome(&goal)
		if err == nil && ctx.Err() != nil {
			err = store.Interrupted(ctx)
		}
	}
	return found, err
}

// lookup returns nil while the index has not reached the goal.
func (l *Log) lookup(key []byte, goal *backfillGoal, reserved *memory.Reservation) (found *api.Found, err error) {
	var stem string
	short := shortenKey(key)
	underLock := func(*store.Tx) { stem = l.keyIndex.stemOf(short) }
	err = l.withSnapshot(nil, underLock, func(s *logSnapshot) (err error) {
		if !*s.settings.IndexKeys {
			return l.errNoIndex("a lookup")
		}
		if len(goal.lacking(s)) == 0 {
			found, err = s.lookup(stem, key, reserved)
		}
		return err
	})
	return found, err
}

func (s *logSnapshot) lookup(stem string, key []byte, reserved *memory.Reservation) (*api.Found, error) {
	entry, ok, err := s.newestEntry(stem, key)
	if err != nil {
		return nil, err
	}
	if ok {
		s.cursors[entry.partition].next = entry.offset
		merge := mergingIter{snapshot: s.stored, budget: api.Budget{Messages: 1}, memory: reserved}
		if _, err := merge.fill(s.cursors[entry.partition:][:1], 0); err != nil {
			return nil, err
		}
		if len(merge.runs) == 1 && merge.runs[0].First == entry.offset {
			return &api.Found{Messages: api.Messages{Runs: merge.runs}}, nil
		}
	}
	return nil, core.Errorf(core.NotFound,
		"log %q has no message with key %s; keys are case-sensitive, and need escaping in a URL",
		s.log.Name, core.Quote(key))
}

// newestEntry reads a key's entry. With keys_per_partition each partition may have one, since producers partition keys
// in their own ways and the log may have grown. It then takes the newest, or among equals that of the key's partition.
func (s *logSnapshot) newestEntry(stem string, key []byte) (newest keyEntry, found bool, err error) {
	consider := func(_ string, value []byte) bool {
		entry, ok := decodeKeyEntry(value)
		if !ok || entry.offset < s.cursors[entry.partition].extent.earliest {
			return true
		}
		winsTie := found && entry.time == newest.time && entry.partition == partitionOf(key, s.partitions)
		if !found || entry.time > newest.time || winsTie {
			newest, found = entry, true
		}
		return true
	}
	if hasKeysPerPartition(s.settings) {
		err = s.stored.Scan(stem, "", consider)
		return newest, found, err
	}
	value, err := s.stored.Get(stem)
	consider(stem, value)
	return newest, found, err
}
