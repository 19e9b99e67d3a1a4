package logmode

import (
	"container/heap"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// A lane that goes on where the last read stopped finds enough for this many reads, up to that many stretches.
const (
	readsAhead     = 8
	stretchesAhead = 256
)

// lane reads ahead in one track's index.
type lane struct {
	*track
	// found starts where this read did, and its stretches before at are passed.
	found excerpt
	at    int
	// recalled is how many of them an earlier read found.
	recalled int
}

// lanes is a heap. On top is one that must read ahead, or else the one with the oldest message.
type lanes []*lane

// lanesOf takes a bounded number of the tracks that have more, from turn on, and returns the first that it left out.
func lanesOf(tracks []track, turn int) (chosen lanes, nextTurn int) {
	for i := range tracks {
		at := (turn%len(tracks) + i) % len(tracks)
		t := &tracks[at]
		if t.next >= t.extent.latest {
			continue
		}
		if len(chosen) == core.MergedPartitions {
			nextTurn = at
			break
		}
		known := t.log.engine.excerpts.recall(t)
		chosen = append(chosen, &lane{track: t, found: excerpt{t.next, t.extent.rewrites, known}, recalled: len(known)})
	}
	heap.Init(&chosen)
	return chosen, nextTurn
}

func (h *lanes) Len() int      { return len(*h) }
func (h *lanes) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *lanes) Push(l any)    { *h = append(*h, l.(*lane)) }

func (h *lanes) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

func (h *lanes) Less(i, j int) bool {
	first, second := (*h)[i], (*h)[j]
	if first.isEmpty() || second.isEmpty() {
		return !second.isEmpty()
	}
	a, b := &first.found.stretches[first.at], &second.found.stretches[second.at]
	if a.time != b.time {
		return a.time < b.time
	}
	return a.batch < b.batch || a.batch == b.batch && a.record < b.record
}

func (l *lane) isEmpty() bool { return l.at == len(l.found.stretches) }

// readAhead finds at least that many messages, if there are. If there are none, the track moves to its end.
func (l *lane) readAhead(snapshot *store.Snapshot, messages int) error {
	spare := 0
	if l.recalled > 0 {
		spare = readsAhead * messages
	}
	err := l.scanRefs(snapshot, l.next, func(r ref) bool {
		for _, each := range r.runs {
			each = each.from(l.next)
			if each.count > 0 {
				l.found.stretches = append(l.found.stretches, stretch{each, r.batch})
				messages -= each.count
			}
		}
		wantsMore := messages > 0 || messages+spare > 0 && len(l.found.stretches)-l.at < stretchesAhead
		return wantsMore && r.last()+1 < l.extent.latest
	})
	if err == nil && l.isEmpty() {
		l.next = l.extent.latest
	}
	return err
}

// head is what the track has left of the next stretch, which may be nothing at its end.
func (l *lane) head() stretch {
	s := l.found.stretches[l.at]
	s.run = s.from(l.next)
	s.offset = min(s.offset, l.extent.latest)
	s.count = int(min(int64(s.count), l.extent.latest-s.offset))
	return s
}

// pass moves on to an offset within the next stretch, or at its end.
func (l *lane) pass(to int64) {
	l.next = to
	if to == l.found.stretches[l.at].end() {
		l.at++
	}
}

func (l *lane) remember() {
	if len(l.found.stretches) > l.recalled {
		l.log.engine.excerpts.remember(l.partition, l.found)
	}
}
