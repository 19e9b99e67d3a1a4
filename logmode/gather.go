package logmode

import (
	"cmp"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// stretch is a run with its batch.
type stretch struct {
	run
	batch store.BatchID
}

// lane reads ahead in one track's index.
type lane struct {
	*track
	ahead []stretch
}

// gathering fills one answer from a sight, moving its tracks on.
type gathering struct {
	snapshot *store.Snapshot
	budget   api.Budget
	// sieve is nil if every message is wanted.
	sieve *sieve
	runs  []api.Run
	// slots has where each run starts.
	slots []store.Slot
}

// gather interleaves the partitions by time. It looks at a bounded number of
// them, from turn on, and returns where the next read should start to look.
func (g *gathering) gather(tracks []track, turn int) (nextTurn int, err error) {
	var lanes []*lane
	for i := range tracks {
		at := (turn%len(tracks) + i) % len(tracks)
		if t := &tracks[at]; t.next < t.extent.latest {
			if len(lanes) == core.MergedPartitions {
				nextTurn = at
				break
			}
			lanes = append(lanes, &lane{track: t})
		}
	}
	for err == nil && !g.isDone() {
		for _, l := range lanes {
			if err == nil && len(l.ahead) == 0 {
				err = l.readAhead(g.snapshot, g.wanted()/len(lanes)+1)
			}
		}
		if lanes = slices.DeleteFunc(lanes, func(l *lane) bool { return len(l.ahead) == 0 }); err != nil || len(lanes) == 0 {
			break
		}
		err = g.take(slices.MinFunc(lanes, func(a, b *lane) int {
			return cmp.Or(cmp.Compare(a.ahead[0].time, b.ahead[0].time), cmp.Compare(a.ahead[0].batch, b.ahead[0].batch))
		}))
	}
	if len(g.runs) > 0 {
		err = nil // the next read starts at the fault and reports it
	}
	return nextTurn, err
}

func (g *gathering) isDone() bool { return g.budget.Spent() || g.sieve != nil && g.sieve.isTired() }

// wanted guesses how many messages must still be looked at.
func (g *gathering) wanted() int {
	if g.sieve != nil {
		return max(g.budget.Messages, core.BatchRecords)
	}
	return g.budget.Messages
}

// readAhead finds about that many messages. If there are none, the track moves to its end.
func (l *lane) readAhead(snapshot *store.Snapshot, messages int) error {
	if l.next >= l.extent.latest {
		return nil
	}
	err := l.scanRefs(snapshot, l.next, func(r ref) bool {
		for _, each := range r.runs {
			each = each.from(l.next)
			if each.count = int(min(int64(each.count), l.extent.latest-each.offset)); each.count > 0 {
				l.ahead = append(l.ahead, stretch{each, r.batch})
				messages -= each.count
			}
		}
		return messages > 0 && r.last()+1 < l.extent.latest
	})
	if err == nil && len(l.ahead) == 0 {
		l.next = l.extent.latest
	}
	return err
}

// take adds as much of the lane's first stretch as fits.
func (g *gathering) take(l *lane) error {
	s := l.ahead[0]
	batch, err := g.snapshot.Batch(s.batch)
	if err != nil {
		return core.AsError(err).In("offsets %d to %d of partition %d", s.offset, s.end()-1, l.index).
			With("partition", l.index).With("resume_at", s.end())
	}
	passed := 0
	for passed < s.count && !g.isDone() {
		start := passed
		var unwanted bool
		for passed < s.count && !g.isDone() {
			if unwanted = g.sieve != nil && !g.sieve.passes(batch.Record(s.record+passed)); unwanted || !g.budget.Take(batch.Size(s.record+passed)) {
				break
			}
			passed++
		}
		if passed > start {
			g.slots = append(g.slots, store.Slot{Batch: s.batch, Record: s.record + start})
			g.runs = append(g.runs, api.Run{
				Mode: api.LogMode, Source: l.log.Name, Partition: l.index, First: s.offset + int64(start), Count: passed - start,
				Time: s.time, Records: batch.Slice(s.record+start, s.record+passed),
			})
		}
		if unwanted {
			passed++
		}
	}
	l.next, l.ahead = s.offset+int64(passed), l.ahead[1:]
	return nil
}
