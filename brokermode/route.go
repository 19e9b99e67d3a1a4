package brokermode

import (
	"cmp"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/expr"
)

// Leg is what one destination gets of a publish.
type Leg struct {
	Target
	// Messages holds each message's place in the request, and Records its record in the route's batch.
	Messages, Records []int
	// Failures maps a place in those lists to why that message's transform failed. Only a queue has any.
	Failures map[int]string
}

// Route is where one publish to an exchange goes. It is made outside the writer's turn.
type Route struct {
	// Batch is the request's records, then those that transforms and keys made.
	Batch core.Batch
	// Legs are in the order in which they were first reached.
	Legs []*Leg
	// Refusals maps a message to why it cannot be published. That fails the publish, unless it is a duplicate.
	Refusals map[int]error

	versions map[*Exchange]uint64
	// notes are what each message adds to the stats, and what subscriptions see, if it is stored.
	notes []note
}

// note has one of exchange, binding and tap.
type note struct {
	message  int
	exchange *Exchange
	unrouted bool
	binding  *Binding
	matched  bool
	fault    string
	tap      *Tap
	record   int
}

// routing is the work of making a route.
type routing struct {
	*Route
	router *Router
	// requestBytes is the length of the request's records, which the batch shares until it grows.
	requestBytes int
	legs         map[Target]*Leg
	found        map[lookup]matches
	// reached holds, for each destination, one more than the last message that reached it.
	reached    map[Target]int
	deliveries int
	// inputs has one for each exchange on the way, as a transform gives the next its own record.
	inputs []*expr.Input

	message   int
	delivered bool
	rejecter  *Exchange
}

type lookup struct {
	exchange *Exchange
	route    string
}

type matches struct {
	// bindings are in the order of their names, with the fallbacks last.
	bindings []*Binding
	taps     []*Tap
	rejects  bool
}

// Route finds each message's destinations. It returns nil if there is no such exchange.
func (r *Router) Route(name string, batch core.Batch) (*Route, error) {
	x := r.peek(name)
	if x == nil {
		return nil, nil
	}
	w := &routing{
		Route: &Route{Batch: batch, versions: map[*Exchange]uint64{x: x.version.Load()}}, router: r, requestBytes: len(batch.Data),
		legs: map[Target]*Leg{}, found: map[lookup]matches{}, reached: map[Target]int{},
	}
	w.Batch.Data, w.Batch.Ends = slices.Clip(batch.Data), slices.Clip(batch.Ends)
	for w.message = range batch.Len() {
		w.delivered, w.rejecter = false, nil
		if err := w.pass(x, w.message, 0); err != nil {
			return nil, err
		}
		if !w.delivered && w.rejecter != nil {
			w.refuse(core.Errorf(core.Unroutable, "no binding of exchange %q takes this message, whose route is %s; add a binding or a fallback, or set unrouted to count",
				w.rejecter.Name, core.Quote(batch.Record(w.message).Fields.Get(core.FieldRoute))))
		}
	}
	return w.Route, nil
}

func (r *Router) peek(name string) *Exchange {
	found, _ := r.byName.Load(name)
	x, _ := found.(*Exchange)
	return x
}

func (w *routing) refuse(err error) {
	if w.Refusals == nil {
		w.Refusals = map[int]error{}
	}
	w.Refusals[w.message] = cmp.Or(w.Refusals[w.message], err)
}

func (w *routing) lookUp(x *Exchange, route []byte) matches {
	m, known := w.found[lookup{x, string(route)}]
	if known {
		return m
	}
	key := lookup{x, string(route)}
	x.mu.RLock()
	if _, seen := w.versions[x]; !seen {
		w.versions[x] = x.version.Load()
	}
	m = matches{bindings: x.patterns.match(key.route), rejects: x.rejects}
	if !x.taps.isEmpty() {
		m.taps = x.taps.match(key.route)
	}
	x.mu.RUnlock()
	rank := func(b *Binding) int {
		if *b.Settings.Fallback {
			return 1
		}
		return 0
	}
	slices.SortFunc(m.bindings, func(a, b *Binding) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.name, b.name)) })
	w.found[key] = m
	return m
}

// pass takes one record through one exchange.
func (w *routing) pass(x *Exchange, record, depth int) error {
	if depth == len(w.inputs) {
		w.inputs = append(w.inputs, new(expr.Input))
	}
	in, content := w.inputs[depth], w.Batch.Record(record)
	in.Reset(content)
	m := w.lookUp(x, content.Fields.Get(core.FieldRoute))
	taken, takenFirst := false, false
	for _, b := range m.bindings {
		if takenFirst && *b.Settings.Fallback {
			break
		}
		if err := w.spend(in); err != nil {
			return err
		}
		if b.filter != nil {
			matches, err := b.filter.Match(in)
			if err != nil {
				w.notes = append(w.notes, note{message: w.message, binding: b, fault: "filter: " + err.Error()})
			}
			if !matches {
				continue
			}
		}
		taken, takenFirst = true, !*b.Settings.Fallback
		if err := w.follow(b, record, depth); err != nil {
			return err
		}
	}
	for _, t := range m.taps {
		if err := w.spend(in); err != nil {
			return err
		}
		if t.takes(in) {
			w.notes = append(w.notes, note{message: w.message, tap: t, record: record})
		}
	}
	if w.notes = append(w.notes, note{message: w.message, exchange: x, unrouted: !taken}); m.rejects && (!taken || depth == 0) {
		w.rejecter = cmp.Or(w.rejecter, x)
	}
	return nil
}

// spend bounds one publish's work, whatever its bindings ask for.
func (w *routing) spend(in *expr.Input) error {
	const mostWork = 64 * core.ScanWork
	if w.deliveries++; w.deliveries > core.Deliveries || in.Work() > mostWork || len(w.Batch.Data)-w.requestBytes > core.DerivedBytes {
		return core.Errorf(core.TooLarge, "routing this request takes too much: its messages meet too many bindings, or their expressions do too much; send fewer messages at a time")
	}
	return nil
}

// follow sends a record down a binding that it matched.
func (w *routing) follow(b *Binding, record, depth int) error {
	n := note{message: w.message, binding: b, matched: true}
	defer func() { w.notes = append(w.notes, n) }()
	if w.reached[b.to] == w.message+1 {
		return nil
	}
	w.reached[b.to] = w.message + 1
	if b.transform != nil || b.key != nil {
		derived, err := w.derive(b, record, w.inputs[depth])
		if err == nil {
			record = derived
		} else if n.fault = err.Error(); b.to.Mode != api.QueueMode {
			w.refuse(core.Errorf(core.TransformFailed, "binding %q of exchange %q: %s; mend the message or the binding", b.name, b.exchange.Name, n.fault))
			return nil
		}
	}
	if b.to.Mode == api.ExchangeMode {
		// If it has just been deleted, so has the binding, and the versions will show that.
		if next := w.router.peek(b.to.Name); next != nil {
			return w.pass(next, record, depth+1)
		}
		return nil
	}
	leg := w.legs[b.to]
	if leg == nil {
		leg = &Leg{Target: b.to}
		w.legs[b.to], w.Legs = leg, append(w.Legs, leg)
	}
	if n.fault != "" {
		if leg.Failures == nil {
			leg.Failures = map[int]string{}
		}
		leg.Failures[len(leg.Records)] = core.Shorten("binding "+b.Name+": "+n.fault, core.MaxReasonBytes)
	}
	leg.Messages, leg.Records, w.delivered = append(leg.Messages, w.message), append(leg.Records, record), true
	return nil
}

// derive adds the record as a binding changes it. Both expressions see the message as it came.
func (w *routing) derive(b *Binding, record int, in *expr.Input) (int, error) {
	changed, isNew := w.Batch.Record(record), false
	if b.key != nil && changed.Fields.Get(core.FieldKey) == nil {
		key, err := b.key.Apply(in)
		if err != nil {
			return 0, core.AsError(err).In("key")
		}
		if isNew = key != nil; isNew {
			changed.Fields = core.AppendField(slices.Clip(changed.Fields), core.FieldKey, key)
			w.Batch.Uses |= 1 << core.FieldKey
		}
	}
	// A tombstone has no body to transform, and must stay one to delete its key.
	if b.transform != nil && changed.Kind != core.Tombstone {
		var err error
		if changed.Kind, changed.Body, err = b.transform.Apply(in); err != nil {
			return 0, core.AsError(err).In("transform")
		}
		isNew = true
	}
	if !isNew {
		return record, nil
	}
	w.Batch.Append(changed)
	return w.Batch.Len() - 1, nil
}

// IsCurrent reports, in the writer's turn, whether the route was made from the exchanges as they are.
func (r *Route) IsCurrent() bool {
	for x, version := range r.versions {
		if x.version.Load() != version {
			return false
		}
	}
	return true
}

// Announce adds the messages for which stored is true to the stats, and passes
// them to the subscriptions that they matched. Call it once they are on disk.
func (r *Route) Announce(time int64, stored func(message int) bool) {
	for _, n := range r.notes {
		switch {
		case !stored(n.message):
		case n.tap != nil:
			n.tap.push(r.Batch.Slice(n.record, n.record+1), time)
		case n.exchange != nil:
			if n.exchange.published.Add(1); n.unrouted {
				n.exchange.unrouted.Add(1)
			}
		default:
			if n.matched {
				n.binding.stats.matched.Add(1)
			}
			if n.fault != "" {
				n.binding.stats.errors.Add(1)
				n.binding.stats.lastError.Store(new(n.fault))
			}
		}
	}
}
