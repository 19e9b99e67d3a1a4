package logmode

import (
	"context"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Lookup returns a key's newest message, which may be a tombstone. If the
// index is still being built, it lends a hand until it is.
func (e *Engine) Lookup(ctx context.Context, request *api.LookupRequest) (*api.Found, error) {
	if request.Key == nil {
		return nil, core.Errorf(core.Invalid, `"key" is missing; name the key to look up`)
	}
	l, err := e.open(request.Name)
	var found *api.Found
	messages := memory.HoldOf(ctx).Messages()
	for err == nil {
		err = messages.Scan(ctx, e.limits, func() (err error) {
			found, err = l.lookup(*request.Key, messages)
			return err
		})
		if err != nil || found != nil {
			break
		}
		if _, err = l.backfillSome(); err == nil && ctx.Err() != nil {
			err = store.Interrupted(ctx)
		}
	}
	return found, err
}

// lookup returns nil while the index is being built.
func (l *Log) lookup(key string, messages *memory.Reservation) (found *api.Found, err error) {
	var indexKey string
	err = l.inspect(nil, func(*store.Tx) { indexKey = l.index.keyOf([]byte(key)) }, func(s *sight) (err error) {
		if !*s.settings.IndexKeys {
			return l.errNoIndex("a lookup")
		}
		if !slices.ContainsFunc(s.tracks, func(t track) bool { return !t.extent.isIndexed() }) {
			found, err = s.lookup(indexKey, key, messages)
		}
		return err
	})
	return found, err
}

func (s *sight) lookup(indexKey, key string, messages *memory.Reservation) (*api.Found, error) {
	value, err := s.snapshot.Get(indexKey)
	if err != nil {
		return nil, err
	}
	if entry, ok := decodeIndexEntry(value); ok && entry.offset >= s.tracks[entry.partition].extent.earliest {
		s.tracks[entry.partition].next = entry.offset
		g := gathering{snapshot: s.snapshot, budget: api.Budget{Messages: 1}, memory: messages}
		if _, err := g.gather(s.tracks[entry.partition:][:1], 0); err != nil {
			return nil, err
		}
		if len(g.runs) == 1 && g.runs[0].First == entry.offset {
			return &api.Found{Messages: api.Messages{Runs: g.runs}}, nil
		}
	}
	return nil, core.Errorf(core.NotFound, "log %q has no message with key %s; keys are case-sensitive, and need escaping in a URL", s.log.Name, core.Quote(key))
}
