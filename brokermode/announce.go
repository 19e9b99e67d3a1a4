package brokermode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/expr"
)

// note is one message at one binding.
type note struct {
	message int
	binding *Binding
	matched bool
	fault   string
}

// passage is one message in one exchange.
type passage struct {
	message, record int
	exchange        *Exchange
	unrouted        bool
	taps            []*Tap
}

// Announce adds the messages for which stored is true to the stats, and passes
// them to the subscriptions that they matched. Call it once they are on disk.
func (r *Route) Announce(time int64, stored func(message int) bool) {
	for _, n := range r.notes {
		if stored(n.message) {
			if n.countFault(); n.matched {
				n.binding.stats.matched.Add(1)
			}
		}
	}
	var in *expr.Input
	var stamped *Exchange
	for _, p := range r.passages {
		if !stored(p.message) {
			continue
		}
		if p.exchange != stamped {
			stamped = p.exchange
			stamped.used.Stamp()
		}
		if p.exchange.published.Add(1); p.unrouted {
			p.exchange.unrouted.Add(1)
		}
		if len(p.taps) > 0 {
			if in == nil {
				in = new(expr.Input)
			}
			in.Reset(r.Batch.Record(p.record))
			showTaps(p.taps, in, r.Batch.Slice(p.record, p.record+1), time)
		}
	}
}

// showTaps has a budget of its own, so that no subscription can make a publish fail.
func showTaps(taps []*Tap, in *expr.Input, record []byte, time int64) {
	for _, t := range taps {
		if t.filter != nil && in.Work() > routingWork {
			t.end(core.Errorf(core.Busy, "the filters of the subscriptions to exchange %q do too much; subscribe again with a narrower pattern or a simpler filter", t.exchange.Name))
		} else if t.takes(in) {
			t.push(record, time)
		}
	}
}

// CountRefusal shows in the bindings' stats which expressions failed on a message
// that was refused, since a captured publisher may never hear of it.
func (r *Route) CountRefusal(message int) {
	for _, n := range r.notes {
		if n.message == message {
			n.countFault()
		}
	}
}

func (n note) countFault() {
	if n.fault != "" {
		n.binding.stats.errors.Add(1)
		n.binding.stats.lastError.Store(new(n.fault))
	}
}
