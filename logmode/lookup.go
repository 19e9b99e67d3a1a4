package logmode

import (
	"context"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Lookup returns a key's newest message, which may be a tombstone.
// If the key index is still being built, the call works on the backfill until that is complete.
func (e *Engine) Lookup(ctx context.Context, request *api.LookupRequest) (*api.Found, error) {
	if request.Key == nil {
		return nil, core.Errorf(core.Invalid, `"key" is missing; name the key to look up`)
	}
	l, err := e.lockAndFind(request.Name)
	var found *api.Found
	reserved := memory.HoldOf(ctx).Messages()
	for err == nil {
		err = reserved.Scan(ctx, e.limits, func() (err error) {
			found, err = l.lookup(*request.Key, reserved)
			return err
		})
		if err != nil || found != nil {
			break
		}
		_, err = l.backfillSome()
		if err == nil && ctx.Err() != nil {
			err = store.Interrupted(ctx)
		}
	}
	return found, err
}

// lookup returns nil while the index is being built.
func (l *Log) lookup(key string, reserved *memory.Reservation) (found *api.Found, err error) {
	var storeKey string
	underLock := func(*store.Tx) { storeKey = l.keyIndex.keyOf([]byte(key)) }
	err = l.withSnapshot(nil, underLock, func(s *logSnapshot) (err error) {
		if !*s.settings.IndexKeys {
			return l.errNoIndex("a lookup")
		}
		if !slices.ContainsFunc(s.cursors, func(c partitionCursor) bool { return !c.extent.isIndexed() }) {
			found, err = s.lookup(storeKey, key, reserved)
		}
		return err
	})
	return found, err
}

func (s *logSnapshot) lookup(storeKey, key string, reserved *memory.Reservation) (*api.Found, error) {
	value, err := s.stored.Get(storeKey)
	if err != nil {
		return nil, err
	}
	if entry, ok := decodeKeyEntry(value); ok && entry.offset >= s.cursors[entry.partition].extent.earliest {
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
