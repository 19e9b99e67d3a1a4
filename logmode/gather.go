package logmode

import (
	"container/heap"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/runlist"
)

// gathering fills one answer from a sight, moving its tracks on.
type gathering struct {
	snapshot *store.Snapshot
	budget   api.Budget
	// sieve is nil if every message is wanted.
	sieve *sieve
	// onlyWarms is set if the read is for the caches' sake, and needs no runs.
	onlyWarms bool
	// memory covers what the runs keep alive. The first batch is taken before it is known whether there is room,
	// since most reads keep little of it. covered is set once there was room for a later one, and full once there was not.
	memory        *memory.Reservation
	covered, full bool
	list          runlist.List
	runs          []api.Run
	// slots has where each run starts.
	slots []store.Slot
}

// gather interleaves the partitions by time. It looks at a bounded number of
// them, from turn on, and returns where the next read should start to look.
// If there is no memory even for its first messages, its error is a memory.Shortage.
func (g *gathering) gather(tracks []track, turn int) (nextTurn int, err error) {
	lanes, nextTurn := lanesOf(tracks, turn)
	// A reservation that is not empty is the one that an earlier try of this read has waited for.
	g.covered = g.memory.Bytes() > 0
	if g.sieve != nil {
		g.sieve.input.Within(g.memory.Beside(memory.Expressions))
		defer g.sieve.input.Close()
	}
	for err == nil && len(lanes) > 0 && !g.isDone() {
		l := lanes[0]
		if l.isEmpty() {
			err = l.readAhead(g.snapshot, g.wanted()/len(lanes)+1)
		} else {
			err = g.take(l)
		}
		if l.next < l.extent.latest {
			heap.Fix(&lanes, 0)
		} else {
			heap.Pop(&lanes)
		}
	}
	for _, l := range lanes {
		l.remember()
	}
	g.runs = g.list.Finish()
	if !g.covered && !g.memory.Cover(g.list.Bytes()) {
		return 0, memory.Shortage(g.list.Bytes())
	}
	g.memory.Set(g.list.Bytes())
	if len(g.runs) > 0 {
		err = nil // the next read starts at the fault and reports it
	}
	return nextTurn, err
}

func (g *gathering) isDone() bool {
	return g.full || g.budget.Spent() || g.sieve != nil && g.sieve.isTired()
}

// makeRoomFor ends the answer if the memory budget has no room for one more batch.
func (g *gathering) makeRoomFor(batch *core.Batch) {
	if g.list.Len() > 0 && !g.list.Pins(batch) {
		g.full = !g.memory.Cover(g.list.Bytes() + cap(batch.Data))
		g.covered = g.covered || !g.full
	}
}

// wanted guesses how many messages must still be looked at.
func (g *gathering) wanted() int {
	if g.sieve != nil {
		return max(g.budget.Messages, core.BatchRecords)
	}
	return g.budget.Messages
}

// take adds as much of the lane's next stretch as fits.
func (g *gathering) take(l *lane) error {
	s := l.head()
	if s.count == 0 {
		l.next = s.offset
		return nil
	}
	batch, err := g.snapshot.Batch(s.batch)
	if err != nil {
		return core.AsError(err).In("offsets %d to %d of partition %d", s.offset, s.end()-1, l.index).
			With("partition", l.index).With("resume_at", s.end())
	}
	g.makeRoomFor(batch)
	passed := 0
	for passed < s.count && !g.isDone() {
		start := passed
		var unwanted bool
		for passed < s.count && !g.isDone() {
			unwanted = g.sieve != nil && !g.sieve.passes(batch.Record(s.record+passed))
			if unwanted || !g.budget.Take(batch.Size(s.record+passed)) {
				break
			}
			passed++
		}
		if passed > start && !g.onlyWarms {
			g.slots = append(g.slots, store.Slot{Batch: s.batch, Record: s.record + start})
			g.list.Add(batch, api.Run{
				Mode: api.LogMode, Source: l.log.Name, Partition: l.index, First: s.offset + int64(start), Count: passed - start,
				Time: s.time, Records: batch.Slice(s.record+start, s.record+passed),
			})
		}
		if unwanted {
			passed++
		}
	}
	l.pass(s.offset + int64(passed))
	return nil
}
