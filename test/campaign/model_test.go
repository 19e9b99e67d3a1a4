package campaign

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
)

// model is all that the server has confirmed to one client.
type model struct {
	resources    map[string]*resource
	transactions map[string]transaction
	// producers has Kafka's producers by transactional id, and under "" the one that is only idempotent.
	producers map[string]producer
	// hasShareConfigs is set once the share group is sure to have its configs.
	hasShareConfigs bool
}

// resource is a log, queue, exchange, binding, group, feed or token. Its kind is the first word of its operations.
type resource struct {
	kind, name string
	// part is a binding's or a group's own name, and name then that of its exchange or log.
	part     string
	settings fields
	// created is empty until it has been seen.
	created string

	// entries are the messages of a log or a queue, in the order in which the model learnt of them.
	entries []entry
	// total counts all that it has ever stored, and audited has each partition's next position as of the last audit.
	total   int64
	audited map[int]int64
	// earliest has the offset before which each partition is known to be empty.
	earliest map[int]int64
	// ids has the first result of each id that must be remembered, or "" if its answer was lost.
	ids map[string]string

	// streams has what a log's partitions remember of producers, and added which are in an open transaction.
	streams map[stream]remembered
	added   map[addition]bool
	// isClearing is set from an abort until its records are known to be removed, and isShared once a log has its
	// share group.
	isClearing, isShared bool

	// offsets has what a group has committed, and read what its cursor would commit.
	offsets, read map[int]span
	cursor        string
	// pending has the offsets of Kafka's group that wait for the end of a transaction.
	pending map[int]pendingOffset

	// passed has a feed's next offset in each partition.
	passed map[int]int64
	moved  int64

	// secret is a token's, if its answer arrived.
	secret string
}

// span is the offsets from low up to and including high.
type span struct{ low, high int64 }

// transaction is one that has an id.
type transaction struct {
	state string
	since time.Time
	// steps are applied when it commits, and until then it holds the messages of pins.
	steps []effect
	pins  []delivery
}

func newModel() *model {
	return &model{
		resources: map[string]*resource{}, transactions: map[string]transaction{}, producers: map[string]producer{},
	}
}

func keyOf(kind, name, part string) string { return strings.TrimSuffix(kind+"/"+name+"/"+part, "/") }

func (r *resource) key() string { return keyOf(r.kind, r.name, r.part) }

func (r *resource) String() string { return r.key() }

// address has the fields that name the resource in a request.
func (r *resource) address() fields {
	if r.part == "" {
		return fields{"name": r.name}
	}
	return fields{"name": r.name, singular(r.kind): r.part}
}

func singular(kind string) string { return strings.TrimSuffix(kind, "s") }

func (r *resource) is(setting string) bool { return r.settings[setting] == true }

func (r *resource) duration(setting string) (d time.Duration, set bool) {
	d, set = r.settings[setting].(time.Duration)
	return d, set
}

// destination is the key of what a binding or a feed leads to.
func (r *resource) destination() string {
	for kind, name := range r.settings["to"].(fields) {
		return keyOf(kind+"s", name.(string), "")
	}
	return ""
}

// source is the key of what a binding, a group or a feed takes its messages from.
func (r *resource) source() string {
	switch r.kind {
	case "bindings":
		return keyOf("exchanges", r.name, "")
	case "groups":
		return keyOf("logs", r.name, "")
	case "feeds":
		return keyOf("logs", r.settings["log"].(string), "")
	}
	return ""
}

// all returns the resources of those kinds, sorted so that a seed draws the same ones each time.
func (m *model) all(kinds ...string) (found []*resource) {
	for _, key := range slices.Sorted(maps.Keys(m.resources)) {
		if r := m.resources[key]; slices.Contains(kinds, r.kind) {
			found = append(found, r)
		}
	}
	return found
}

func (m *model) create(kind, name, part string, settings fields) *resource {
	r := &resource{
		kind: kind, name: name, part: part, settings: settings, audited: map[int]int64{}, earliest: map[int]int64{},
		ids: map[string]string{}, offsets: map[int]span{}, passed: map[int]int64{},
		streams: map[stream]remembered{}, added: map[addition]bool{}, pending: map[int]pendingOffset{},
	}
	m.resources[r.key()] = r
	return r
}

// remove also removes what depends on the resource.
func (m *model) remove(key string) {
	maps.DeleteFunc(m.resources, func(other string, r *resource) bool {
		return other == key || r.source() == key || r.settings["to"] != nil && r.destination() == key
	})
}

// clone shares only what is never changed in place.
func (m *model) clone() *model {
	twin := &model{
		resources: map[string]*resource{}, transactions: maps.Clone(m.transactions),
		producers: maps.Clone(m.producers), hasShareConfigs: m.hasShareConfigs,
	}
	for key, r := range m.resources {
		c := *r
		c.entries, c.ids, c.offsets = slices.Clone(r.entries), maps.Clone(r.ids), maps.Clone(r.offsets)
		c.audited, c.earliest, c.passed = maps.Clone(r.audited), maps.Clone(r.earliest), maps.Clone(r.passed)
		c.streams, c.added, c.pending = maps.Clone(r.streams), maps.Clone(r.added), maps.Clone(r.pending)
		twin.resources[key] = &c
	}
	return twin
}

// elapse adds the states that timers and background work may have led to by now.
func (m *model) elapse(now moment) {
	for _, r := range m.resources {
		switch r.kind {
		case "logs":
			r.elapseLog(now)
		case "queues":
			r.elapseQueue(now)
		}
	}
}

// merge allows for another model that agrees with the same audit, and so differs only in what an audit cannot see.
func (m *model) merge(other *model) {
	m.hasShareConfigs = m.hasShareConfigs && other.hasShareConfigs
	for name, p := range m.producers {
		p.hasGroup = p.hasGroup && other.producers[name].hasGroup
		m.producers[name] = p
	}
	for key, r := range m.resources {
		theirs := other.resources[key]
		if r.secret != theirs.secret {
			r.secret = ""
		}
		if r.cursor != theirs.cursor {
			r.cursor = ""
		}
		for i := range r.entries {
			e := &r.entries[i]
			twin := cmp.Or(theirs.find(e.place), e)
			e.lapses, e.due = min(e.lapses, twin.lapses), earlier(e.due, twin.due)
			e.attempts = span{min(e.attempts.low, twin.attempts.low), max(e.attempts.high, twin.attempts.high)}
			e.behindKey = e.behindKey || twin.behindKey
			e.shared, e.sharedTimes = e.shared|twin.shared, min(e.sharedTimes, twin.sharedTimes)
			if e.receipt != twin.receipt {
				e.receipt = ""
			}
		}
	}
}

// runFeeds moves what the feeds that are not paused have yet to move, and returns the destinations of those that had
// something to look at.
func (m *model) runFeeds(now moment) (destinations []*resource) {
	for _, feed := range m.all("feeds") {
		if feed.is("paused") {
			continue
		}
		source, to, wasBehind := m.resources[feed.source()], m.resources[feed.destination()], false
		for _, e := range source.inOrder() {
			if e.position < feed.passed[e.partition] || source.hides(e) {
				continue
			}
			feed.passed[e.partition], wasBehind = e.position+1, true
			if moved, passes := e.through(feed.settings); passes && !e.isAborted {
				to.store(outgoing{message: moved}, nowhere, sequence{feed.name, e.partition}, now)
				feed.moved++
			}
		}
		if wasBehind {
			destinations = append(destinations, to)
		}
	}
	return destinations
}
