package logmode

import (
	"context"
	"math"
	"sync/atomic"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// fetchWaiter is what the partitions of a waiting fetch know of it.
type fetchWaiter struct {
	signal store.Signal
	// gained is about how many bytes have become readable since the fetch last looked. It lets a fetch that wants many
	// sleep through small appends without reading again.
	gained atomic.Int64
}

// fetchWaiters is the fetches that wait for one partition. The write lock guards it.
type fetchWaiters map[*fetchWaiter]struct{}

// unknownGain is as much as any fetch waits for.
const unknownGain = math.MaxInt32

// watch has the fetch woken by what happens to its partitions from now on. Call it under the write lock.
func (f *fetch) watch() {
	if f.waiter != nil {
		f.waiter.gained.Store(0)
		return
	}
	f.waiter = &fetchWaiter{signal: store.NewSignal()}
	for i := range f.sources {
		p := f.sources[i].partition
		if p == nil {
			continue
		}
		if p.fetches == nil {
			p.fetches = fetchWaiters{}
		}
		p.fetches[f.waiter] = struct{}{}
	}
}

func (f *fetch) stopWatching() {
	if f.waiter == nil {
		return
	}
	_, _ = f.engine.store.Inspect(func(*store.Tx) error { // it fails only if the store has stopped
		for i := range f.sources {
			if p := f.sources[i].partition; p != nil {
				delete(p.fetches, f.waiter)
				if len(p.fetches) == 0 {
					p.fetches = nil // a map never shrinks
				}
			}
		}
		return nil
	})
}

// await reports whether about that many more bytes have become readable before the deadline.
func (w *fetchWaiter) await(ctx context.Context, deadline *store.Patience, bytes int) (bool, error) {
	for w.gained.Load() < int64(min(bytes, unknownGain)) {
		woken, err := deadline.Await(ctx, w.signal)
		if !woken {
			return false, err
		}
	}
	return true, nil
}

// wakeFetches must follow each change of the partition's durable extent.
func (p *partition) wakeFetches(before extent) {
	if len(p.fetches) == 0 || p.durable.stable() == before.stable() {
		return
	}
	messages := p.durable.latest - before.latest
	gain := p.durable.bytes - before.bytes + messages*protoapi.FetchRecordBytes
	// The sizes do not tell what the end of a transaction has uncovered, or what was appended beside a removal.
	if before.isHeld() || p.durable.messages-before.messages != messages {
		gain = unknownGain
	}
	p.fetches.wake(max(1, gain))
}

// wakeAllFetches tells those that wait for a deleted log.
func (l *Log) wakeAllFetches() {
	for _, p := range l.partitions {
		p.fetches.wake(unknownGain)
	}
}

func (ws fetchWaiters) wake(gain int64) {
	for w := range ws {
		w.gained.Add(gain)
		w.signal.Send()
	}
}
