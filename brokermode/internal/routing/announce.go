package routing

import (
	"math"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/expr"
	"github.com/tandem-mq/tandem/internal/memory"
)

// note is what one binding made of count messages in a row.
type note struct {
	first, count int
	binding      *Binding
	matched      bool
	fault        string
}

// passage is one message in one exchange.
type passage struct {
	message, record int
	exchange        *Exchange
	unrouted        bool
}

// Announce adds the messages for which stored is true to the stats, and passes
// them to the subscriptions that they matched. Call it once they are on disk.
func (r *Route) Announce(time int64, stored func(message int) bool) {
	for _, n := range r.notes {
		var count int64
		for message := n.first; message < n.first+n.count; message++ {
			if stored(message) {
				count++
			}
		}
		n.countFaults(count)
		if n.matched {
			n.binding.stats.matched.Add(count)
		}
	}
	viewers := viewers{owner: r.owner, newest: r.newestTap}
	defer viewers.close()
	var stamped *Exchange
	for _, p := range r.passages {
		if !stored(p.message) {
			continue
		}
		if p.exchange != stamped {
			stamped = p.exchange
			stamped.used.Stamp()
		}
		p.exchange.published.Add(1)
		if p.unrouted {
			p.exchange.unrouted.Add(1)
		}
		if p.exchange.tapCount.Load() > 0 {
			viewers.show(p.exchange, &r.Batch, p.record, time)
		}
	}
}

// viewers finds the subscriptions that see the messages of one publish.
// It has a budget of work of its own, so that no subscription can make a publish fail.
type viewers struct {
	owner *memory.Reservation
	input *expr.Input
	// newest is the number of the last subscription that began before the publish was routed.
	newest uint64
	// matching are the subscriptions whose patterns match the route of last.
	last     lookup
	matching []*Tap
	takers   []*Tap
}

func (v *viewers) show(x *Exchange, batch *core.Batch, record int, time int64) {
	if v.input == nil {
		v.input = new(expr.Input)
		v.input.Within(v.owner.Beside(memory.Expressions))
	}
	content := batch.Record(record)
	if route := content.Fields.Get(core.FieldRoute); x != v.last.exchange || string(route) != v.last.route {
		v.last = lookup{x, string(route)}
		x.mu.RLock()
		v.matching, _ = x.taps.Match(v.last.route, math.MaxInt)
		x.mu.RUnlock()
		v.matching = slices.DeleteFunc(v.matching, func(t *Tap) bool { return t.number > v.newest })
	}
	v.input.Reset(content)
	v.takers = v.takers[:0]
	for _, t := range v.matching {
		if t.filter != nil && v.input.Work() > routingWork {
			t.end(core.Errorf(core.Busy, "the filters of the subscriptions to exchange %q do too much; "+
				"subscribe again with a narrower pattern or a simpler filter", x.Name))
		} else if t.takes(v.input) {
			v.takers = append(v.takers, t)
		}
	}
	if len(v.takers) > 0 {
		v.takers[0].backlogs.share(batch.Slice(record, record+1), time, v.takers)
	}
}

func (v *viewers) close() {
	if v.input != nil {
		v.input.Close()
	}
}

// CountRefusal shows in the bindings' stats which expressions failed on a message
// that was refused, since a captured publisher may never hear of it.
func (r *Route) CountRefusal(message int) {
	for _, n := range r.notes {
		if n.first <= message && message < n.first+n.count {
			n.countFaults(1)
		}
	}
}

func (n note) countFaults(count int64) {
	if n.fault != "" && count > 0 {
		n.binding.stats.errors.Add(count)
		n.binding.stats.lastError.Store(new(n.fault))
	}
}
