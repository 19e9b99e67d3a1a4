package campaign

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

const (
	// transactionTimeout is far more than the clients let pass in a world.
	transactionTimeout = 15 * time.Minute
	// producerExpiry is how long a partition remembers a producer, and rememberedBatches how many of its batches.
	producerExpiry    = 24 * time.Hour
	rememberedBatches = 5
)

// Kafka's names for the states of a transactional id.
const (
	stateEmpty     = "Empty"
	stateOpen      = "Ongoing"
	stateCommitted = "CompleteCommit"
	stateAborted   = "CompleteAbort"
)

// identity is a producer's id and epoch. The id is 0 until an answer or an audit has shown it.
type identity struct {
	id    int64
	epoch int16
}

// producer is one of Kafka's. It has no state if the server does not know it, or if it is only idempotent.
type producer struct {
	identity
	state string
	// isRunning is set while the client may go on with this identity, and fenced is one that must be refused.
	isRunning bool
	fenced    identity
	// since is when its open transaction began, and hasGroup is set once that is sure to include Kafka's group.
	since    time.Time
	hasGroup bool
}

// addition is a partition in a producer's transaction.
type addition struct {
	producer  string
	partition int
}

// stream is the batches that a producer sends to a partition in one epoch.
type stream struct {
	identity
	partition int
}

// remembered is what a partition knows of a stream.
type remembered struct {
	next    int32
	batches []storedBatch
}

type storedBatch struct {
	// uid is that of its first message.
	uid    string
	offset int64
	since  time.Time
}

type pendingOffset struct {
	producer string
	offset   int64
}

func (e *entry) isCommitted() bool { return e.openIn == "" && !e.isAborted }

// firstOpen returns the first offset of a partition that belongs to an open transaction.
func (r *resource) firstOpen(partition int) (first int64, found bool) {
	for i := range r.entries {
		if e := &r.entries[i]; e.openIn != "" && e.partition == partition && (!found || e.position < first) {
			first, found = e.position, true
		}
	}
	return first, found
}

// stable is the offset at which a partition's readers stop.
func (r *resource) stable(partition int) int64 {
	if first, isHeld := r.firstOpen(partition); isHeld {
		return first
	}
	return r.end(partition)
}

// hides reports whether a message lies in or behind an open transaction.
func (r *resource) hides(e *entry) bool {
	first, isHeld := r.firstOpen(e.partition)
	return isHeld && e.position >= first
}

// mayHideUnplaced reports whether a message whose place is not known may lie behind an open transaction.
func (m *model) mayHideUnplaced() bool {
	return slices.ContainsFunc(m.all("logs"), func(log *resource) bool {
		return slices.ContainsFunc(log.entries, func(e entry) bool { return e.place == nowhere }) &&
			slices.ContainsFunc(log.entries, func(e entry) bool { return e.openIn != "" })
	})
}

func (m *model) openProducers() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.producers)),
		func(name string) bool { return m.producers[name].state != stateOpen })
}

// producerWithRecords returns the transactional id of an open transaction that has records, or "".
func (m *model) producerWithRecords() string {
	for _, log := range m.all("logs") {
		for _, e := range log.entries {
			if e.openIn != "" {
				return e.openIn
			}
		}
	}
	return ""
}

// begin opens a producer's transaction, unless it is open.
func (m *model) begin(name string, sent moment) {
	if p := m.producers[name]; p.state != stateOpen {
		p.state, p.since = stateOpen, sent.earliest
		m.producers[name] = p
	}
}

// end commits or aborts a producer's transaction, if it has one.
func (m *model) end(name string, commit bool) {
	p := m.producers[name]
	if p.state != stateOpen {
		return
	}
	p.state, p.hasGroup = stateAborted, false
	if commit {
		p.state = stateCommitted
	}
	m.producers[name] = p

	for _, log := range m.all("logs") {
		maps.DeleteFunc(log.added, func(a addition, _ bool) bool { return a.producer == name })
		for i := range log.entries {
			e := &log.entries[i]
			if e.openIn != name {
				continue
			}
			e.openIn = ""
			if !commit {
				e.states, e.isAborted, log.isClearing = gone, true, true
			}
		}
	}
	for _, group := range m.all("groups") {
		for partition, pending := range group.pending {
			if pending.producer != name {
				continue
			}
			delete(group.pending, partition)
			if commit {
				group.offsets[partition] = span{pending.offset, pending.offset}
			}
		}
		m.removeIfUnused(group)
	}
}

// fence aborts a producer's transaction, and gives its transactional id the next identity and state.
func (m *model) fence(name string, next identity, state string) {
	m.end(name, false)
	p := m.producers[name]
	if p.isRunning {
		p.fenced = p.identity
	}
	p.identity, p.state, p.isRunning = next, state, false
	m.producers[name] = p
}

// fenceProducers does to each of the client's models what a restore or a salvage does.
func (c *client) fenceProducers() {
	for _, m := range append(c.doubts, c.model) {
		for name, p := range m.producers {
			if p.state != "" {
				m.fence(name, identity{}, "")
			}
		}
	}
}

func (m *model) auditProducers(v *view) {
	for name, shown := range v.producers {
		p := m.producers[name]
		mayBeOver := p.state == stateOpen && v.at.latest.Sub(p.since) >= transactionTimeout
		if mayBeOver && shown.Get("state").Str == stateAborted && shown.Get("epoch").Int() != int64(p.epoch) {
			m.fence(name, identity{p.id, p.epoch + 1}, stateAborted)
		}
		m.auditProducer(name, shown)
	}
	for name, commit := range v.ended {
		m.end(name, commit)
	}
}

func (m *model) auditProducer(name string, shown gjson.Result) {
	p := m.producers[name]
	is := identity{shown.Get("id").Int(), int16(shown.Get("epoch").Int())}
	if p.id == 0 && is.id != p.fenced.id {
		p.id = is.id
	}
	var have, want []string
	for _, part := range shown.Get("partitions").Array() {
		have = append(have, part.Str)
	}
	for _, log := range m.all("logs") {
		for a := range log.added {
			if a.producer == name {
				want = append(want, fmt.Sprint(log.name, "/", a.partition))
			}
		}
	}
	slices.Sort(have)
	slices.Sort(want)
	if is != p.identity || shown.Get("state").Str != p.state || !slices.Equal(have, want) {
		fail("lost or altered: producer %s is %s, and should be %v, %q, in %v", name, shown.Raw, p.identity, p.state,
			want)
	}
	m.producers[name] = p
}
