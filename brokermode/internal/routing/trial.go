package routing

import (
	"fmt"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// verdictAt is a binding's outcome for the one message of a trial.
type verdictAt struct {
	binding *Binding
	outcome string
	fault   string
	// record is what the binding passed on, if it changed the message.
	record int
}

func (w *routing) witness(b *Binding, outcome, fault string, record int) {
	if w.verdicts != nil {
		w.verdicts = append(w.verdicts, verdictAt{binding: b, outcome: outcome, fault: fault, record: record})
	}
}

// Try is Route for one message, and keeps what [Route.Explain] needs.
func (r *Router) Try(name string, message core.Batch) (*Route, error) {
	return r.TryWithin(name, message, &memory.Meter{})
}

// TryWithin is Try on a meter. It ends with a memory.Shortage if that runs out.
func (r *Router) TryWithin(name string, message core.Batch, meter *memory.Meter) (*Route, error) {
	return r.route(name, message, []verdictAt{}, meter)
}

// Explain tells what each binding on the way made of the message of [Router.Try]. The route must be current.
func (r *Route) Explain(*store.Tx) *api.Trial {
	trial := &api.Trial{Destinations: []api.Destination{}, Bindings: []api.Verdict{}}
	for _, leg := range r.Legs {
		trial.Destinations = append(trial.Destinations, api.DestinationOf(leg.Mode, leg.Name))
	}
	shownBytes := 0
	add := func(v verdictAt) bool {
		trial.More = len(trial.Bindings) == core.MaxListItems
		if trial.More {
			return false
		}
		b := v.binding
		verdict := api.Verdict{Exchange: b.exchange.Name, Binding: b.name, To: b.Settings.To, Outcome: v.outcome, Why: r.why(v)}
		if v.record > 0 && shownBytes < core.TrialBytes {
			shownBytes += r.Batch.Size(v.record)
			verdict.Message = &api.OneMessage{}
			verdict.Message.Append(r.Batch.Record(v.record))
		}
		trial.Bindings = append(trial.Bindings, verdict)
		return true
	}
	met := map[*Binding]bool{}
	for _, v := range r.verdicts {
		met[v.binding] = true
		add(v)
	}
	for _, p := range r.passages {
		p.exchange.bindings.Scan(func(_ string, b *Binding) bool {
			return met[b] || add(verdictAt{binding: b, outcome: api.PatternMissed})
		})
	}
	return trial
}

func (r *Route) why(v verdictAt) string {
	b, fault := v.binding, core.Shorten(v.fault, core.MaxReasonBytes)
	switch v.outcome {
	case api.PatternMissed:
		return fmt.Sprintf("The route %s does not match the pattern %s.", core.Quote(r.Batch.Record(0).Fields.Get(core.FieldRoute)), core.Quote(*b.Settings.Pattern))
	case api.FilterMissed:
		return fmt.Sprintf("The filter %s is false for this message.", core.Quote(*b.Settings.Filter))
	case api.FilterFailed:
		return "The filter fails on this message, so it does not match: " + fault
	case api.FallbackUnused:
		return "It is a fallback, and another binding took the message."
	case api.AlreadyReached:
		return fmt.Sprintf("It matches, but an earlier binding has led the message to %s %s already.", b.to.Mode, b.to.Name)
	case api.TransformFailed:
		if b.to.Mode == api.QueueMode {
			return "The queue would get the original as a dead message: " + fault
		}
		return "The whole publish would be refused: " + fault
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
