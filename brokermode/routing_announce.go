package brokermode

import (
	"math"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/expr"
	"github.com/tandem-mq/tandem/internal/memory"
)

// bindingResult is what one binding did with a run of consecutive messages: count of them, starting at first.
type bindingResult struct {
	first, count int
	binding      *Binding
	matched      bool
	// failure is the error of its filter, key or transform, if one failed.
	failure string
}

// hop is one message's visit to one exchange. record is the message as it arrived there, after any transforms.
type hop struct {
	message, record int
	exchange        *Exchange
	unrouted        bool
}

// Announce adds the messages for which stored is true to the stats, and passes them to the taps that they match.
// Call it once they are on disk.
func (r *Route) Announce(time int64, stored func(message int) bool) {
	for _, result := range r.results {
		var count int64
		for message := result.first; message < result.first+result.count; message++ {
			if stored(message) {
				count++
			}
		}
		result.countErrors(count)
		if result.matched {
			result.binding.stats.matched.Add(count)
		}
	}

	fanOut := tapFanOut{owner: r.owner, newest: r.newestTap}
	defer fanOut.close()
	var stamped *Exchange
	for _, h := range r.hops {
		if !stored(h.message) {
			continue
		}
		if h.exchange != stamped {
			stamped = h.exchange
			stamped.used.Stamp()
		}
		h.exchange.published.Add(1)
		if h.unrouted {
			h.exchange.unrouted.Add(1)
		}
		if h.exchange.tapCount.Load() > 0 {
			fanOut.deliver(h.exchange, &r.Batch, h.record, time)
		}
	}
}

// tapFanOut passes the messages of one publish to the taps that want them. Their filters have a work budget apart
// from routing's, so that no tap can make a publish fail.
type tapFanOut struct {
	owner *memory.Reservation
	input *expr.Input
	// newest is the number of the last tap that started before the publish was routed. Later ones do not see it.
	newest uint64
	// matching caches the taps whose patterns match last, since consecutive messages often have the same route.
	// Without it, a publish of 500 such messages to an exchange with a tap takes 1.2 times the CPU.
	last     lookup
	matching []*Tap
	// receivers are those of them whose filters pass the current message.
	receivers []*Tap
}

// deliver passes one record to the exchange's taps that match it.
func (f *tapFanOut) deliver(x *Exchange, batch *core.Batch, record int, time int64) {
	if f.input == nil {
		f.input = new(expr.Input)
		f.input.Within(f.owner.Beside(memory.Expressions))
	}

	content := batch.Record(record)
	if route := content.Fields.Get(core.FieldRoute); x != f.last.exchange || string(route) != f.last.route {
		f.last = lookup{x, string(route)}
		x.mu.RLock()
		f.matching, _ = x.taps.Match(f.last.route, math.MaxInt)
		x.mu.RUnlock()
		f.matching = slices.DeleteFunc(f.matching, func(t *Tap) bool { return t.number > f.newest })
	}

	f.input.Reset(content)
	f.receivers = f.receivers[:0]
	for _, t := range f.matching {
		if t.filter != nil && f.input.Work() > routingWork {
			t.end(core.Errorf(core.Busy, "the filters of the subscriptions to exchange %q do too much; "+
				"subscribe again with a narrower pattern or a simpler filter", x.Name))
		} else if t.passesFilter(f.input) {
			f.receivers = append(f.receivers, t)
		}
	}
	if len(f.receivers) > 0 {
		f.receivers[0].backlogs.share(batch.Slice(record, record+1), time, f.receivers)
	}
}

func (f *tapFanOut) close() {
	if f.input != nil {
		f.input.Close()
	}
}

// CountRefusal adds the expressions that failed on a refused message to the bindings' stats. Somebody who publishes
// to a captured subject may get no answer, so the stats may be the only sign of the failure.
func (r *Route) CountRefusal(message int) {
	for _, result := range r.results {
		if result.first <= message && message < result.first+result.count {
			result.countErrors(1)
		}
	}
}

func (result bindingResult) countErrors(count int64) {
	if result.failure != "" && count > 0 {
		result.binding.stats.errors.Add(count)
		result.binding.stats.lastError.Store(new(result.failure))
	}
}
