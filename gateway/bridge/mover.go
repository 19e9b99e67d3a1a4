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

// feedFields are the fields that count at a feed's destination. The others steered the first publish.
const feedFields core.FieldSet = 1<<core.FieldKey | 1<<core.FieldPriority

// mover is the goroutine of one feed, from one change of its settings to the next.
type mover struct {
	bridge *Bridge
	feed   *feed
	feedRules
	ctx context.Context
	// at is the feed's progress, for use outside the turn.
	at    logmode.Progress
	input expr.Input
	// rotation is where the next pull starts among the partitions.
	rotation int
	// most is how many messages the next pull takes. It falls while the destination has little room.
	most int
}

// restart replaces the feed's mover, in the writer's turn.
func (b *Bridge) restart(f *feed, rules feedRules) {
	if f.stop != nil {
		f.stop()
	}
	m := &mover{bridge: b, feed: f, feedRules: rules, at: f.progress.Progress, most: core.BatchRecords}
	m.ctx, f.stop = context.WithCancel(b.running)
	f.waiting = ""
	b.starting.Lock()
	defer b.starting.Unlock()
	if !*f.Settings.Paused && f.progress.Failure == "" && b.running.Err() == nil {
		b.movers.Go(m.run)
	}
}

func (m *mover) run() {
	err := m.moveAll()
	if err == nil || m.ctx.Err() != nil {
		return
	}
	// If the store has stopped, so has everything, and the feed goes on after the restart.
	_ = m.turn(func(tx *store.Tx) error {
		m.bridge.Store.Logger().Warn("a feed has stopped", "feed", m.feed.Name, "error", err)
		m.feed.progress.Failure = core.Shorten(err.Error(), core.MaxReasonBytes)
		m.feed.saveProgress(tx)
		return nil
	})
}

// turn does nothing once the mover has been replaced, which happens in a turn too.
func (m *mover) turn(act func(*store.Tx) error) error {
	for {
		err := m.bridge.Store.Do(func(tx *store.Tx) error {
			if err := m.ctx.Err(); err != nil {
				return err
			}
			return act(tx)
		})
		// A disk with no room for any change refuses the turn itself.
		if !errors.Is(err, core.DiskFull) {
			return err
		}
		m.showWaiting(err.Error())
		select {
		case <-m.bridge.Store.AwaitSpace():
			m.showWaiting("")
		case <-m.ctx.Done():
			return m.ctx.Err()
		}
	}
}

// showWaiting sets what the feed's description says that it waits for. It stores nothing, so a full disk allows it.
func (m *mover) showWaiting(cause string) {
	_, _ = m.bridge.Store.Inspect(func(*store.Tx) error { // a store that has stopped describes no feeds
		if m.ctx.Err() == nil {
			m.feed.waiting = cause
		}
		return nil
	})
}

// pause is what a feed that can do nothing now waits for. Either channel may be nil.
type pause struct{ room, changed <-chan struct{} }

// moveAll holds no messages while it waits: thousands of feeds may wait for days.
func (m *mover) moveAll() error {
	for m.ctx.Err() == nil {
		wait, err := m.moveSome()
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
		case <-m.ctx.Done():
		}
	}
	return nil
}

var errFeedDone = errors.New("the feed has reached its end")

// moveSome moves what one pull brings, as far as the destination has room.
func (m *mover) moveSome() (*pause, error) {
	reserved := m.bridge.memory.Reservation(memory.Feeds, nil)
	defer reserved.Release()
	// The batch in hand, the pull and the load may each be as large as the largest message.
	if err := reserved.AwaitShare(m.ctx, 3*memory.BatchBytes(m.bridge.Limits)); err != nil {
		return nil, err
	}
	haul, err := m.feed.log.PullAtMost(m.at, m.rotation, m.most)
	if err != nil {
		return nil, err
	}
	m.rotation = haul.Turn
	if len(haul.Runs) == 0 && m.passes(haul.Next) == 0 {
		if m.at.Until != nil {
			return nil, errFeedDone
		}
		return &pause{changed: haul.Changed}, nil
	}
	m.input.Within(reserved.Beside(memory.Expressions))
	l, fault := m.sift(haul)
	m.input.Close()
	reserved.Set(l.bytes())
	wait, err := m.move(l)
	if wait != nil || err != nil {
		return wait, err
	}
	return nil, fault
}

// passes counts the offsets between the mover's progress and next.
func (m *mover) passes(next []int64) (count int64) {
	for i, offset := range next {
		count += offset
		if i < len(m.at.Next) {
			count -= m.at.Next[i]
		}
	}
	return count
}

// load is the messages of one haul that pass the filter.
type load struct {
	batch core.Batch
	// These have an entry for each record of batch. A transformed one has the zero Slot.
	slots    []store.Slot
	origins  []int
	offsets  []int64
	failures map[int]string
	// next is the progress once all of it is stored.
	next []int64
}

// loadBytes ends a load whose transforms have made it large. The rest is pulled again.
const loadBytes = 2 * core.DeliveryBytes

func (l *load) bytes() int {
	const perRecord = 64
	return cap(l.batch.Data) + perRecord*l.batch.Len() + core.MaxReasonBytes*len(l.failures) + 8*len(l.next)
}

// sift fills a load. After an error the load holds the messages before the faulty one.
func (m *mover) sift(haul *logmode.Haul) (*load, error) {
	l := &load{batch: core.Batch{Uses: feedFields}, failures: map[int]string{}}
	l.next = m.progressOver(len(haul.Next))
	// Other feeds may be waiting for the memory that this one holds.
	tiredAt := m.input.Work() + core.ScanWork
	for i := range haul.Runs {
		run := &haul.Runs[i]
		for offset, record := range run.All {
			if l.bytes() >= loadBytes || m.input.Work() >= tiredAt {
				return l, nil
			}
			m.input.Reset(record)
			if m.filter != nil {
				if matches, _ := m.filter.Match(&m.input); !matches && m.ctx.Err() == nil {
					l.next[run.Partition] = offset + 1
					continue
				}
			}
			slot := store.Slot{Batch: haul.Slots[i].Batch, Record: haul.Slots[i].Record + int(offset-run.First)}
			if m.transform != nil && record.Kind != core.Tombstone {
				kind, body, err := m.transform.Apply(&m.input)
				switch {
				case err == nil:
					record.Kind, record.Body, slot = kind, body, store.Slot{}
				case m.to.Mode == api.QueueMode:
					l.failures[l.batch.Len()] = core.Shorten("feed "+m.feed.Name+": transform: "+err.Error(), core.MaxReasonBytes)
				default:
					return l, core.Errorf(core.TransformFailed, "the transform failed at offset %d of partition %d: %v; change it, or filter that message out, and the feed goes on from there",
						offset, run.Partition, err)
				}
			}
			if err := m.ctx.Err(); err != nil {
				return l, err
			}
			l.batch.Append(record)
			l.slots, l.origins, l.offsets = append(l.slots, slot), append(l.origins, run.Partition), append(l.offsets, offset)
			l.next[run.Partition] = offset + 1
		}
	}
	l.next = haul.Next
	return l, nil
}

// progressOver returns a copy of the mover's progress that has that many partitions.
func (m *mover) progressOver(partitions int) []int64 {
	return slices.Concat(m.at.Next, make([]int64, max(0, partitions-len(m.at.Next))))
}

// move stores a load until its destination has no more room, and then returns what to wait for.
func (m *mover) move(l *load) (wait *pause, err error) {
	const fewest = 16
	done := 0
	for finished := false; !finished && wait == nil && err == nil; {
		err = m.turn(func(tx *store.Tx) error {
			if err := m.feed.log.CheckIntact(m.at); err != nil {
				return err
			}
			count, err := m.store(tx, l, done)
			m.feed.waiting = ""
			wait = m.pauseFor(err)
			if wait != nil {
				m.feed.waiting = err.Error()
				return nil
			}
			if err != nil {
				return err
			}
			m.advance(tx, m.progressAfter(l, done, count), count)
			done += count
			finished = done == l.batch.Len()
			return nil
		})
	}
	if wait == nil {
		m.most = min(2*m.most, core.BatchRecords)
	} else {
		m.most = min(max(2*done, fewest), core.BatchRecords)
	}
	return wait, err
}

// pauseFor returns, in the writer's turn, what ends a lack of room. For any other outcome it returns nil.
func (m *mover) pauseFor(err error) *pause {
	switch {
	case errors.Is(err, core.QueueFull):
		q, _ := m.bridge.Queues.Find(m.to.Name)
		return &pause{room: q.AwaitRoom(), changed: m.feed.log.AwaitChange()}
	case errors.Is(err, core.DiskFull):
		return &pause{room: m.bridge.Store.AwaitSpace(), changed: m.feed.log.AwaitChange()}
	}
	return nil
}

// progressAfter is the progress once count more of a load's messages, from one on, are stored.
func (m *mover) progressAfter(l *load, from, count int) []int64 {
	if from+count == l.batch.Len() {
		return l.next
	}
	next := m.progressOver(len(l.next))
	for i := from; i < from+count; i++ {
		next[l.origins[i]] = l.offsets[i] + 1
	}
	return next
}

// store stages as many of a load's messages, from one on, as there is room for.
func (m *mover) store(tx *store.Tx, l *load, from int) (int, error) {
	leg := &brokermode.Leg{Target: m.to, Failures: map[int]string{}}
	holds, added := map[store.BatchID]bool{0: false}, 0
	for i := from; i < l.batch.Len(); i++ {
		// Compaction may have let go of the batch since it was read; the record is then stored anew.
		batch := l.slots[i].Batch
		if _, known := holds[batch]; !known {
			holds[batch] = tx.Holds(batch)
		}
		if !holds[batch] {
			l.slots[i], added = store.Slot{}, added+l.batch.Size(i)
		}
		if failure := l.failures[i]; failure != "" {
			leg.Failures[i-from] = failure
		}
		leg.Records = append(leg.Records, i)
	}
	for count := len(leg.Records); count > 0; count /= 2 {
		cargo := store.Cargo{Batch: &l.batch, Picked: leg.Records[:count], Slots: l.slots, Origins: l.origins}
		apply, err := m.bridge.checkLeg(tx, leg, cargo, nil, &drafts{})
		if err == nil {
			err = tx.Admit(added)
		}
		if err == nil {
			if m.to.Mode == api.LogMode {
				to, _ := m.bridge.Logs.Find(m.to.Name) // the check has found it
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

func (m *mover) advance(tx *store.Tx, next []int64, moved int) {
	progress := &m.feed.progress
	progress.Passed += m.passes(next)
	progress.Moved += int64(moved)
	m.at.Next, progress.Next = next, next
	m.feed.saveProgress(tx)
}
