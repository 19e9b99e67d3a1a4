package campaign

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// states is a set of the states that a message may be in. One in a log is ready or gone.
type states uint8

const (
	ready states = 1 << iota
	leased
	delayed
	dead
	gone
)

var stateNames = []string{"ready", "leased", "delayed", "dead", "gone"}

func stateNamed(name string) states { return 1 << slices.Index(stateNames, name) }

func (s states) may(be states) bool { return s&be != 0 }

func (s states) String() string {
	names := slices.DeleteFunc(slices.Clone(stateNames), func(name string) bool { return !s.may(stateNamed(name)) })
	return strings.Join(names, " or ")
}

// place is a partition and an offset, or in a queue partition 0 and a seq.
type place struct {
	partition int
	position  int64
}

// nowhere is the place of a message until an answer or an audit gives it one.
var nowhere = place{position: -1}

func parsePlace(r gjson.Result) place {
	if offset := r.Get("offset"); offset.Exists() {
		return place{int(r.Get("partition").Int()), offset.Int()}
	}
	return place{position: r.Get("seq").Int()}
}

// sequence names messages that must keep their order: those of one request, or those that a feed takes from one
// partition.
type sequence struct {
	origin    string
	partition int
}

// entry is a message in a log or a queue. Its times are the earliest that they can be.
type entry struct {
	message
	place
	sequence sequence
	states   states
	// stamp is the time that the server shows for it, once that has been seen.
	stamp string
	since time.Time

	// damaged is set once a check has named it as lost.
	damaged bool

	// openIn is the transactional id of a record whose transaction has not ended. One that is aborted is gone.
	openIn    string
	isAborted bool
	// shared is how a log's message stands with the share group, which has had it at least sharedTimes.
	shared      shareStates
	sharedTimes int64

	attempts span
	// receipt is set while it must hold, unless the message may be dead or gone.
	receipt string
	// pinned is set while a prepared transaction holds it.
	pinned bool
	// behindKey is set until a message with a delay and an ordered key is delivered. It counts as ready while it waits
	// for its key.
	behindKey    bool
	lapses       time.Duration
	due, expires time.Time
}

func (r *resource) find(at place) *entry {
	for i := range r.entries {
		if r.entries[i].place == at {
			return &r.entries[i]
		}
	}
	return nil
}

// inOrder returns the entries by position, with those that have none last.
func (r *resource) inOrder() []*entry {
	sorted := make([]*entry, len(r.entries))
	for i := range r.entries {
		sorted[i] = &r.entries[i]
	}
	slices.SortStableFunc(sorted, func(a, b *entry) int { return cmp.Compare(uint64(a.position), uint64(b.position)) })
	return sorted
}

// end is the next position of a partition.
func (r *resource) end(partition int) int64 {
	end := max(r.audited[partition], r.earliest[partition])
	for i := range r.entries {
		if e := &r.entries[i]; e.partition == partition {
			end = max(end, e.position+1)
		}
	}
	return end
}

func (r *resource) store(o outgoing, at place, in sequence, sent moment) {
	if at != nowhere && (at.position < r.audited[at.partition] || r.find(at) != nil) {
		fail("%v gave %v the place %v, which it had given out before", r, o, at)
	}
	e := entry{message: o.message, place: at, sequence: in, states: ready, since: sent.earliest, shared: unfetched}
	if r.kind == "queues" {
		r.startTimers(&e, o)
	}
	r.entries = append(r.entries, e)
	r.total++
}

// recognize checks a message that the server has shown, and returns its entry.
func (r *resource) recognize(shown gjson.Result) *entry {
	m, at := parseMessage(shown), parsePlace(shown)
	e := r.find(at)
	if e == nil && at.position >= r.audited[at.partition] {
		isUnplacedCopy := func(e entry) bool { return e.place == nowhere && e.message == m }
		if i := slices.IndexFunc(r.entries, isUnplacedCopy); i >= 0 {
			e = &r.entries[i]
			e.place = at
		}
	}
	switch stamp := shown.Get("time").Str; {
	case e == nil || e.states == gone:
		fail("doubled or back: %v has %v at %v, where there should be nothing", r, m, at)
	case r.hides(e):
		fail("uncommitted: %v shows %v at %v, in or behind an open transaction", r, m, at)
	case e.message != m:
		fail("altered: %v has %#v at %v, and was given %#v", r, m, at, e.message)
	case shown.Get(overKafkaField).Bool(): // which does not show the time of the append
	case e.stamp != "" && e.stamp != stamp:
		fail("altered: %v in %v has the time %s, and once had %s", m, r, stamp, e.stamp)
	default:
		e.stamp = stamp
	}
	return e
}

// auditEntries compares all the messages of a log or a queue, and forgets those that are gone.
func (r *resource) auditEntries(shown []gjson.Result, total int64) {
	if total != r.total {
		fail("lost or doubled: %v has stored %d messages in all, and should have stored %d", r, total, r.total)
	}
	// A queue may have two copies of a message, one from a binding and one from a feed, and a peek lists them by state.
	// Only their order tells which is which.
	byPosition := func(a, b gjson.Result) int { return cmp.Compare(parsePlace(a).position, parsePlace(b).position) }
	seen := map[place]bool{}
	for _, one := range slices.SortedStableFunc(slices.Values(shown), byPosition) {
		e := r.recognize(one)
		if seen[e.place] {
			fail("doubled: %v shows %v twice", r, e.message)
		}
		seen[e.place] = true
		if r.kind == "queues" {
			r.auditState(e, one)
		}
	}
	type strand struct {
		sequence
		in int
	}
	last := map[strand]int64{}
	for _, e := range r.entries {
		in := strand{e.sequence, e.partition}
		switch {
		case r.hides(&e):
			seen[e.place] = true
		case !seen[e.place] && !e.states.may(gone):
			fail("lost: %v lacks %v, which should be %v at %v", r, e.message, e.states, e.place)
		case !seen[e.place]:
		case e.position < last[in]:
			fail("out of order: %v has %v at %v, before a message that was sent ahead of it", r, e.message, e.place)
		default:
			last[in] = e.position
		}
	}
	r.entries = slices.DeleteFunc(r.entries, func(e entry) bool { return !seen[e.place] })
}
