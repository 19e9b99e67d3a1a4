package campaign

import (
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

// shortestBackoff is the default of a queue's backoff.min.
const shortestBackoff = time.Second

func (r *resource) maxAttempts() int64 { return int64(r.settings["max_attempts"].(int)) }

func (r *resource) startTimers(e *entry, o outgoing) {
	e.due = e.since.Add(o.delay)
	if o.delay > 0 {
		e.states, e.behindKey = delayed, r.is("ordered") && e.key != ""
	}
	ttl, set := r.duration("ttl")
	if !set || o.ttl > 0 && o.ttl < ttl {
		ttl = o.ttl
	}
	if ttl > 0 {
		e.expires = e.due.Add(ttl)
	}
}

// afterAttempt is where a message goes when a delivery has failed.
func (r *resource) afterAttempt(e *entry, otherwise states) (next states) {
	if e.attempts.high >= r.maxAttempts() {
		next |= dead
	}
	if e.attempts.low < r.maxAttempts() {
		next |= otherwise
	}
	return next
}

func (r *resource) elapseQueue(now moment) {
	deadTTL, dropsDead := r.duration("dead_ttl")
	expired := dead
	if r.settings["on_expiry"] == "drop" {
		expired = gone
	}
	for i := range r.entries {
		e := &r.entries[i]
		if e.pinned {
			continue
		}
		if e.states.may(leased) && now.uptime >= e.lapses {
			e.states |= r.afterAttempt(e, ready)
		}
		if e.states.may(ready|delayed) && e.behindKey {
			e.states |= ready | delayed
		}
		if e.states.may(delayed) && !now.latest.Before(e.due) {
			e.states |= ready
		}
		if e.states.may(ready|delayed) && !e.expires.IsZero() && !now.latest.Before(e.expires) {
			e.states |= expired
		}
		if e.states.may(dead) && dropsDead && now.latest.Sub(e.since) >= deadTTL {
			e.states |= gone
		}
	}
}

func (r *resource) auditQueue(shown []gjson.Result, stats gjson.Result) {
	published := stats.Get("published").Int()
	r.auditEntries(shown, published)
	r.audited[0] = published + 1
	counted := stats.Get("acked").Int() + stats.Get("purged").Int() + stats.Get("dropped").Int() + int64(len(shown))
	for _, name := range stateNames {
		inState := slices.DeleteFunc(slices.Clone(r.entries),
			func(e entry) bool { return e.states != stateNamed(name) })
		if stats.Get(name).Int() != int64(len(inState)) || counted != published {
			fail("altered: %v shows %d messages, %d of them %s, and counts %s", r, len(shown), len(inState), name,
				stats.Raw)
		}
	}
}

// auditState checks what a peek says of a message.
func (r *resource) auditState(e *entry, shown gjson.Result) {
	state, attempt := stateNamed(shown.Get("state").Str), shown.Get("attempt").Int()
	if !e.states.may(state) {
		fail("altered: %v has %v at %v as %v, and should have it as %v", r, e.message, e.place, state, e.states)
	}
	// A message that waits shows the attempt that it will get, and a dead one at least 1.
	spent := span{attempt, attempt}
	if state.may(ready | delayed) {
		spent = span{attempt - 1, attempt - 1}
	} else if state == dead && attempt == 1 {
		spent.low = 0
	}
	r.narrowAttempts(e, spent)
	e.states = state
	if state == dead {
		e.receipt = ""
	}
}

func (r *resource) narrowAttempts(e *entry, spent span) {
	if spent.high < e.attempts.low || spent.low > e.attempts.high {
		fail("altered: %v in %v has spent %d attempts, and should have spent from %d to %d",
			e.message, r, spent.high, e.attempts.low, e.attempts.high)
	}
	e.attempts = span{max(spent.low, e.attempts.low), min(spent.high, e.attempts.high)}
}

// deliver checks a message that a consumer got.
func (r *resource) deliver(shown gjson.Result, lapses time.Duration) {
	e := r.recognize(shown)
	if !e.states.may(ready) || r.is("paused") {
		fail("doubled: %v delivers %v, which should be %v (paused: %v)", r, e.message, e.states, r.is("paused"))
	}
	for _, other := range r.entries {
		if r.is("ordered") && e.key != "" && other.key == e.key && other.states == leased {
			fail("out of order: %v delivers %v while %v of the same key is leased", r, e.message, other.message)
		}
	}
	attempt := shown.Get("attempt").Int()
	r.narrowAttempts(e, span{attempt - 1, attempt - 1})
	e.behindKey = false
	e.states, e.attempts, e.lapses, e.receipt = leased, span{attempt, attempt}, lapses, shown.Get("receipt").Str
}

// deliverUnseen allows for a receive whose answer was lost.
func (r *resource) deliverUnseen(lapses time.Duration) {
	for i := range r.entries {
		e := &r.entries[i]
		if !e.states.may(ready) {
			continue
		}
		e.lapses = min(e.lapses, lapses)
		if !e.states.may(leased) {
			e.lapses = lapses
		}
		e.states |= leased
		e.attempts.high++
		e.receipt = ""
	}
}

// verdict is what an ack, a nack or an extend does to a message whose receipt holds.
type verdict func(q *resource, e *entry, sent moment)

func ack(_ *resource, e *entry, _ moment) { e.states, e.receipt = gone, "" }

func nack(how fields) verdict {
	return func(q *resource, e *entry, sent moment) {
		delay, given := how["delay"].(time.Duration)
		switch {
		case how["dead"] == true:
			e.states = dead
		case how["release"] == true:
			e.states, e.attempts = ready, span{e.attempts.low - 1, e.attempts.high - 1}
		case given:
			e.states, e.due = q.afterAttempt(e, delayed), sent.earliest.Add(delay)
		default:
			e.states, e.due = q.afterAttempt(e, delayed), sent.earliest.Add(shortestBackoff)
		}
		e.receipt = ""
	}
}

func extend(lease time.Duration) verdict {
	return func(_ *resource, e *entry, sent moment) { e.states, e.lapses = leased, sent.uptime+lease }
}

// mayBeStale reports whether a receipt that the client holds may have stopped holding.
func (e *entry) mayBeStale() bool { return e.states.may(dead | gone) }

// perhaps allows both for a change and for its absence.
func (e *entry) perhaps(change func()) {
	before := *e
	change()
	e.states |= before.states
	e.attempts = span{min(e.attempts.low, before.attempts.low), max(e.attempts.high, before.attempts.high)}
	e.lapses, e.due, e.receipt = min(e.lapses, before.lapses), earlier(e.due, before.due), ""
}
