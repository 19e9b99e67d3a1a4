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
}

// restart replaces the feed's mover, in the writer's turn.
func (b *Bridge) restart(f *feed, rules feedRules) {
	if f.stop != nil {
		f.stop()
	}
	m := &mover{bridge: b, feed: f, feedRules: rules, at: f.progress.Progress}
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
		select {
		case <-m.bridge.Store.AwaitSpace():
		case <-m.ctx.Done():
			return m.ctx.Err()
		}
	}
}

func (m *mover) moveAll() error {
	for turn := 0; m.ctx.Err() == nil; {
		haul, err := m.feed.log.Pull(m.at, turn)
		if err != nil {
			return err
		}
		if turn = haul.Turn; len(haul.Runs) > 0 || m.passes(haul.Next) > 0 {
			if err := m.move(haul); err != nil {
				return err
			}
			continue
		}
		if m.at.Until != nil {
			return nil
		}
		select {
		case <-haul.Changed:
		case <-m.ctx.Done():
		}
	}
	return nil
}

// passes counts the offsets between the mover's progress and next.
func (m *mover) passes(next []int64) (count int64) {
	for i, offset := range next {
		if count += offset; i < len(m.at.Next) {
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
}

// sift fills a load. After an error the load holds the messages before the faulty one.
func (m *mover) sift(haul *logmode.Haul) (*load, error) {
	l := &load{batch: core.Batch{Uses: feedFields}, failures: map[int]string{}}
	for i := range haul.Runs {
		run := &haul.Runs[i]
		for offset, record := range run.All {
			if m.input.Reset(record); m.filter != nil {
				if matches, _ := m.filter.Match(&m.input); !matches && m.ctx.Err() == nil {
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
				return &load{}, err
			}
			l.batch.Append(record)
			l.slots, l.origins, l.offsets = append(l.slots, slot), append(l.origins, run.Partition), append(l.offsets, offset)
			if len(l.batch.Data) >= core.StagedBytes {
				return l, errLoadFull
			}
		}
	}
	return l, nil
}

// errLoadFull ends a load whose transforms have made it large. The rest is pulled again.
var errLoadFull = errors.New("the load is full")

// move stores a haul, as fast as its destination has room.
func (m *mover) move(haul *logmode.Haul) error {
	l, cutShort := m.sift(haul)
	for done, finished := 0, false; !finished; {
		var room, changed <-chan struct{}
		err := m.turn(func(tx *store.Tx) error {
			if err := m.feed.log.CheckIntact(m.at); err != nil {
				return err
			}
			count, err := m.store(tx, l, done)
			if m.feed.waiting = ""; errors.Is(err, core.QueueFull) {
				q, _ := m.bridge.Queues.Find(m.to.Name)
				m.feed.waiting, room, changed = err.Error(), q.AwaitRoom(), m.feed.log.AwaitChange()
				return nil
			} else if errors.Is(err, core.DiskFull) {
				m.feed.waiting, room, changed = err.Error(), m.bridge.Store.AwaitSpace(), m.feed.log.AwaitChange()
				return nil
			} else if err != nil {
				return err
			}
			next := haul.Next
			if finished = done+count == l.batch.Len(); !finished || cutShort != nil {
				next = slices.Concat(m.at.Next, make([]int64, len(haul.Next)-len(m.at.Next)))
				for i := done; i < done+count; i++ {
					next[l.origins[i]] = l.offsets[i] + 1
				}
			}
			done += count
			m.advance(tx, next, count)
			return nil
		})
		if err != nil {
			return err
		}
		if room != nil {
			select {
			case <-room:
			case <-changed:
			case <-m.ctx.Done():
			}
		}
	}
	if errors.Is(cutShort, errLoadFull) {
		return nil
	}
	return cutShort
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
