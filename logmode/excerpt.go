package logmode

import (
	"slices"
	"sort"
	"sync"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// stretch is a run with its batch.
type stretch struct {
	run
	batch store.BatchID
}

// excerpt is all of a partition's index from an offset to the end of its last stretch. Appends and cuts
// leave it true for the offsets that a reader can ask for; only a rewrite does not. It is never changed.
type excerpt struct {
	from, rewrites int64
	stretches      []stretch
}

type excerptKey struct {
	log       store.ResourceID
	partition int
}

// excerpts has what the last read of each partition found, since opening an index costs more than most of a page.
type excerpts struct {
	mu   sync.Mutex
	last map[excerptKey]excerpt
	size int
}

// recall returns the stretches that are known from the one that holds or follows the track's next offset.
func (x *excerpts) recall(t *track) []stretch {
	x.mu.Lock()
	e := x.last[excerptKey{t.log.ID, t.index}]
	x.mu.Unlock()
	if e.rewrites != t.extent.rewrites || e.from > t.next {
		return nil
	}
	first := sort.Search(len(e.stretches), func(i int) bool { return e.stretches[i].end() > t.next })
	return slices.Clip(e.stretches[first:])
}

// remember forgets all others when they have become too many.
func (x *excerpts) remember(p *partition, e excerpt) {
	x.mu.Lock()
	defer x.mu.Unlock()
	key := excerptKey{p.log.ID, p.index}
	x.size += cap(e.stretches) - cap(x.last[key].stretches)
	if x.last == nil || x.size > core.RememberedRuns {
		x.last, x.size = map[excerptKey]excerpt{}, cap(e.stretches)
	}
	x.last[key] = e
}
