package bridge

import (
	"context"
	"errors"
	"slices"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/expr"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/logmode"
)

// feedFields are the message fields that a feed's destination acts on. The others applied only to the first publish.
const feedFields core.FieldSet = 1<<core.FieldKey | 1<<core.FieldPriority | 1<<core.FieldTimestamp

// feedWorker is the goroutine that moves one feed's messages. A change of the feed's settings replaces it.
type feedWorker struct {
	bridge *Bridge
	feed   *feed
	feedRules
	ctx context.Context
	// at is the worker's copy of the feed's progress, which it can read without the write lock.
	at    logmode.Progress
	input expr.Input
	// rotation is the partition at which the next fetch starts, so that partitions are served round robin.
	rotation int
	// fetchLimit is how many messages the next fetch takes. It falls while the destination has little room.
	fetchLimit int
}

// restartWorker stops the feed's worker, and starts another unless the feed is paused or has failed.
// The caller holds the write lock.
func (b *Bridge) restartWorker(f *feed, rules feedRules) {
	if f.stop != nil {
		f.stop()
	}
	w := &feedWorker{bridge: b, feed: f, feedRules: rules, at: f.progress.Progress, fetchLimit: core.BatchRecords}
	w.ctx, f.stop = context.WithCancel(b.running)
	f.waiting = ""

	b.starting.Lock()
	defer b.starting.Unlock()
	if !*f.Settings.Paused && f.progress.Failure == "" && b.running.Err() == nil {
		b.feedWorkers.Go(w.run)
	}
}

// run moves messages until the feed is done, is stopped or fails. It stores a failure in the feed's progress.
func (w *feedWorker) run() {
	err := w.moveAll()
	if err == nil || w.ctx.Err() != nil {
		return
	}
	// This fails if the store has stopped. The failure is then not stored, and the feed resumes after the restart.
	_ = w.update(func(tx *store.Tx) error {
		w.bridge.Store.Logger().Warn("a feed has stopped", "feed", w.feed.Name, "error", err)
		w.feed.progress.Failure = core.Shorten(err.Error(), core.MaxReasonBytes)
		w.feed.saveProgress(tx)
		return nil
	})
}

// update runs act under the write lock, and waits for space if the disk is full. A worker is stopped under the same
// lock, so act never runs for one that has been replaced.
func (w *feedWorker) update(act func(*store.Tx) error) error {
	for {
		err := w.bridge.Store.Do(func(tx *store.Tx) error {
			if err := w.ctx.Err(); err != nil {
				return err
			}
			return act(tx)
		})
		// When the disk has no room for any change, the store refuses the write lock without calling act.
		if !errors.Is(err, core.DiskFull) {
			return err
		}
		w.showWaiting(err.Error())
		select {
		case <-w.bridge.Store.AwaitSpace():
			w.showWaiting("")
		case <-w.ctx.Done():
			return w.ctx.Err()
		}
	}
}

// showWaiting sets the reason for waiting that the feed's description shows. It stores nothing, so it works on a
// full disk.
func (w *feedWorker) showWaiting(cause string) {
	_, _ = w.bridge.Store.Inspect(func(*store.Tx) error { // a store that has stopped describes no feeds
		if w.ctx.Err() == nil {
			w.feed.waiting = cause
		}
		return nil
	})
}

// wakeup is what a blocked worker waits for: room at the destination, or a change in the source log.
// Either channel may be nil.
type wakeup struct{ room, changed <-chan struct{} }

// moveAll is the worker's loop. It holds no messages while it waits, since thousands of feeds may wait for days.
func (w *feedWorker) moveAll() error {
	for w.ctx.Err() == nil {
		wait, err := w.moveSome()
		if errors.Is(err, errFeedDone) {
			return nil
		}
		if err != nil {
			return err
		}
		if wait == nil {
			continue
		}
		select {
		case <-wait.room:
		case <-wait.changed:
		case <-w.ctx.Done():
		}
	}
	return nil
}

var errFeedDone = errors.New("the feed has reached its end")

// moveSome fetches once, and stores as much as the destination has room for. It returns a wakeup if the worker must
// wait before it tries again.
func (w *feedWorker) moveSome() (*wakeup, error) {
	reserved := w.bridge.memory.Reservation(memory.Feeds, nil)
	defer reserved.Release()
	// The stored batch being read, the fetched messages and the feedBatch may each be as large as the largest message.
	if err := reserved.AwaitShare(w.ctx, 3*w.bridge.memory.BatchBytes(w.bridge.Limits)); err != nil {
		return nil, err
	}

	fetched, err := w.feed.log.PullAtMost(w.at, w.rotation, w.fetchLimit)
	if err != nil {
		return nil, err
	}
	w.rotation = fetched.Turn
	if len(fetched.Runs) == 0 && w.offsetsUpTo(fetched.Next) == 0 {
		if w.at.Until != nil {
			return nil, errFeedDone
		}
		return &wakeup{changed: fetched.Changed}, nil
	}

	w.input.Within(reserved.Beside(memory.Expressions))
	fb, transformErr := w.buildBatch(fetched)
	w.input.Close()
	reserved.Set(fb.bytes())
	wait, err := w.move(fb)
	if wait != nil || err != nil {
		return wait, err
	}
	// A failed transform stops the feed only once the messages before it are stored.
	return nil, transformErr
}

// offsetsUpTo counts the offsets between the worker's progress and next.
func (w *feedWorker) offsetsUpTo(next []int64) (count int64) {
	for i, offset := range next {
		count += offset
		if i < len(w.at.Next) {
			count -= w.at.Next[i]
		}
	}
	return count
}

// progressOver returns a copy of the worker's progress, padded with zeros to that many partitions.
func (w *feedWorker) progressOver(partitions int) []int64 {
	return slices.Concat(w.at.Next, make([]int64, max(0, partitions-len(w.at.Next))))
}

// move stores a batch, in parts if need be. If the destination runs out of room, it returns what to wait for.
func (w *feedWorker) move(fb *feedBatch) (wait *wakeup, err error) {
	const minFetchLimit = 16
	done := 0
	for finished := false; !finished && wait == nil && err == nil; {
		err = w.update(func(tx *store.Tx) error {
			if err := w.feed.log.CheckIntact(w.at); err != nil {
				return err
			}
			count, err := w.stage(tx, fb, done)
			w.feed.waiting = ""
			wait = w.wakeupFor(err)
			if wait != nil {
				w.feed.waiting = err.Error()
				return nil
			}
			if err != nil {
				return err
			}
			w.advance(tx, w.progressAfter(fb, done, count), count)
			done += count
			finished = done == fb.batch.Len()
			return nil
		})
	}

	if wait == nil {
		w.fetchLimit = min(2*w.fetchLimit, core.BatchRecords)
	} else {
		w.fetchLimit = min(max(2*done, minFetchLimit), core.BatchRecords)
	}
	return wait, err
}

// wakeupFor returns what to wait for if err is a lack of room, and otherwise nil. The caller holds the write lock.
func (w *feedWorker) wakeupFor(err error) *wakeup {
	switch {
	case errors.Is(err, core.QueueFull):
		q, _ := w.bridge.Queues.Find(w.to.Name)
		return &wakeup{room: q.AwaitRoom(), changed: w.feed.log.AwaitChange()}
	case errors.Is(err, core.DiskFull):
		return &wakeup{room: w.bridge.Store.AwaitSpace(), changed: w.feed.log.AwaitChange()}
	}
	return nil
}

// progressAfter returns the progress once count more of the batch's messages, starting at from, are stored.
func (w *feedWorker) progressAfter(fb *feedBatch, from, count int) []int64 {
	if from+count == fb.batch.Len() {
		return fb.next
	}
	next := w.progressOver(len(fb.next))
	for i := from; i < from+count; i++ {
		next[fb.origins[i]] = fb.offsets[i] + 1
	}
	return next
}

// stage stages as many of the batch's messages, starting at from, as there is room for, and returns their number.
func (w *feedWorker) stage(tx *store.Tx, fb *feedBatch, from int) (int, error) {
	leg := &brokermode.Leg{Target: w.to, Failures: map[int]string{}}
	// holds caches whether each stored batch still exists, which halves the CPU time of a feed of small messages.
	holds := map[store.BatchID]bool{0: false}
	added := 0 // the bytes that need a new copy on disk
	for i := from; i < fb.batch.Len(); i++ {
		// Compaction may have released the stored batch since the fetch. The record is then stored anew.
		batch := fb.slots[i].Batch
		if _, known := holds[batch]; !known {
			holds[batch] = tx.Holds(batch)
		}
		if !holds[batch] {
			fb.slots[i] = store.Slot{}
			added += fb.batch.Size(i)
		}
		if failure := fb.failures[i]; failure != "" {
			leg.Failures[i-from] = failure
		}
		leg.Records = append(leg.Records, i)
	}

	// If the queue cannot take them all, try half as many.
	for count := len(leg.Records); count > 0; count /= 2 {
		cargo := store.Cargo{Batch: &fb.batch, Picked: leg.Records[:count], Slots: fb.slots, Origins: fb.origins}
		apply, err := w.bridge.checkLeg(tx, leg, cargo, nil, &drafts{})
		if err == nil {
			err = tx.Admit(added)
		}
		if err == nil {
			if w.to.Mode == api.LogMode {
				to, _ := w.bridge.Logs.Find(w.to.Name) // the check has found it
				to.BeginLoad(tx)
			}
			apply(tx)
			return count, nil
		}
		if count == 1 || !errors.Is(err, core.QueueFull) {
			return 0, err
		}
	}
	return 0, nil
}

// advance saves the feed's progress, in the same journal entry as the messages that were just staged.
func (w *feedWorker) advance(tx *store.Tx, next []int64, moved int) {
	progress := &w.feed.progress
	progress.Passed += w.offsetsUpTo(next)
	progress.Moved += int64(moved)
	w.at.Next = next
	progress.Next = next
	w.feed.saveProgress(tx)
}
