package brokermode

import (
	"fmt"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// traceEntry is what one binding did with the message of a dry run.
type traceEntry struct {
	binding *Binding
	outcome string
	failure string
	// record is the index of what the binding passed on if it changed the message, and 0 otherwise.
	record int
}

// addTrace does nothing unless the route is a dry run.
func (rb *routeBuilder) addTrace(b *Binding, outcome, failure string, record int) {
	if rb.trace != nil {
		rb.trace = append(rb.trace, traceEntry{binding: b, outcome: outcome, failure: failure, record: record})
	}
}

// Try is a dry run of Route for one message. It keeps the trace that [Route.Explain] needs.
func (r *Router) Try(name string, message core.Batch) (*Route, error) {
	return r.TryWithin(name, message, &memory.Meter{})
}

// TryWithin is Try with its memory charged to a meter. It fails with a memory.Shortage if that runs out.
func (r *Router) TryWithin(name string, message core.Batch, meter *memory.Meter) (*Route, error) {
	return r.route(name, message, []traceEntry{}, meter)
}

// Explain tells what each binding on the way did with the message of [Router.Try]. The route must be current.
func (r *Route) Explain(*store.Tx) *api.Trial {
	answer := &api.Trial{Destinations: []api.Destination{}, Bindings: []api.Verdict{}}
	for _, leg := range r.Legs {
		answer.Destinations = append(answer.Destinations, api.DestinationOf(leg.Mode, leg.Name))
	}

	shownBytes := 0
	add := func(entry traceEntry) bool {
		answer.More = len(answer.Bindings) == core.MaxListItems
		if answer.More {
			return false
		}
		b := entry.binding
		verdict := api.Verdict{
			Exchange: b.exchange.Name, Binding: b.name, To: b.Settings.To, Outcome: entry.outcome, Why: r.why(entry),
		}
		if entry.record > 0 && shownBytes < core.TrialBytes {
			shownBytes += r.Batch.Size(entry.record)
			verdict.Message = &api.OneMessage{}
			verdict.Message.Append(r.Batch.Record(entry.record))
		}
		answer.Bindings = append(answer.Bindings, verdict)
		return true
	}

	met := map[*Binding]bool{}
	for _, entry := range r.trace {
		met[entry.binding] = true
		add(entry)
	}
	// The trie never returned the other bindings, so their patterns do not match.
	for _, h := range r.hops {
		h.exchange.bindings.Scan(func(_ string, b *Binding) bool {
			return met[b] || add(traceEntry{binding: b, outcome: api.PatternMissed})
		})
	}
	return answer
}

// why puts a trace entry into a sentence.
func (r *Route) why(entry traceEntry) string {
	b := entry.binding
	failure := core.Shorten(entry.failure, core.MaxReasonBytes)
	switch entry.outcome {
	case api.PatternMissed:
		route := r.Batch.Record(0).Fields.Get(core.FieldRoute)
		return fmt.Sprintf("The route %s does not match the pattern %s.",
			core.Quote(route), core.Quote(*b.Settings.Pattern))
	case api.FilterMissed:
		return fmt.Sprintf("The filter %s is false for this message.", core.Quote(*b.Settings.Filter))
	case api.FilterFailed:
		return "The filter fails on this message, so it does not match: " + failure
	case api.FallbackUnused:
		return "It is a fallback, and another binding took the message."
	case api.AlreadyReached:
		return fmt.Sprintf("It matches, but an earlier binding has led the message to %s %s already.",
			b.to.Mode, b.to.Name)
	case api.TransformFailed:
		if b.to.Mode == api.QueueMode {
			return "The queue would get the original as a dead message: " + failure
		}
		return "The whole publish would be refused: " + failure
	}

	switch {
	case *b.Settings.Fallback:
		return "It is a fallback, and no other binding took the message."
	case b.Settings.Pattern != nil && b.filter != nil:
		return "Its pattern and its filter both match."
	case b.Settings.Pattern != nil:
		return "Its pattern matches the route."
	case b.filter != nil:
		return "Its filter is true for this message."
	}
	return "It has no pattern and no filter, so it takes every message."
}
