package routing

import (
	"cmp"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/expr"
	"github.com/tandem-mq/tandem/internal/memory"
)

// What one publish may spend on routing, in the units of [expr.Input.Work].
const (
	routingWork  = 64 * core.ScanWork
	trieStepWork = 64
	// lookupSteps bounds one lookup, for which a change of the exchange has to wait.
	lookupSteps = 1 << 20
)

// What a route takes in memory, with the results that it leads to.
const (
	deliveryBytes = 72
	legBytes      = 512
	noteBytes     = 80
	passageBytes  = 64
	matchBytes    = 12
	lookupBytes   = 160
)

// Leg is what one destination gets of a publish.
type Leg struct {
	Target
	// Messages holds each message's place in the request, and Records its record in the route's batch.
	Messages []int `json:"Messages"`
	Records  []int `json:"Records"`
	// Failures maps a place in those lists to why that message's transform failed. Only a queue has any.
	Failures map[int]string `json:"Failures"`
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
	// notes and passages are what each message adds to the stats, and what subscriptions see, if it is stored.
	notes    []note
	passages []passage
	// verdicts is nil unless the route is a trial.
	verdicts []verdictAt
	// count is the number of the request's messages, and owner says whose they are.
	count int
	owner *memory.Reservation
	// newestTap is the number of the last subscription to begin before the route was made.
	newestTap uint64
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
	reached map[Target]int
	// derived has what bindings have made of the current message, so that those with the same expressions share a record.
	derived map[derivation]int
	// met counts the bindings that messages have met, and notedBytes the names and reasons that the turn would write.
	met, work, notedBytes int
	// takenBytes is the memory of all but the batch and the lists in Route. meteredBytes of the whole are on the meter.
	meter                    *memory.Meter
	takenBytes, meteredBytes int
	// decoding is what all the inputs share.
	decoding *memory.Reservation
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

type derivation struct {
	record         int
	key, transform string
}

type matches struct {
	// bindings are in the order of their names, with the fallbacks last.
	bindings []*Binding
	rejects  bool
	// lastNotes has, for each binding, one more than the place of its newest note.
	lastNotes []int32
}

// Route finds each message's destinations. It returns nil if there is no such exchange.
func (r *Router) Route(name string, batch core.Batch) (*Route, error) {
	return r.RouteWithin(name, batch, &memory.Meter{})
}

// RouteWithin is Route on a meter. It ends with a memory.Shortage if that runs out.
func (r *Router) RouteWithin(name string, batch core.Batch, meter *memory.Meter) (*Route, error) {
	return r.route(name, batch, nil, meter)
}

func (r *Router) route(name string, batch core.Batch, verdicts []verdictAt, meter *memory.Meter) (*Route, error) {
	x := r.peek(name)
	if x == nil {
		return nil, nil
	}
	w := &routing{
		Route:  &Route{Batch: batch, versions: map[*Exchange]uint64{x: x.version.Load()}, verdicts: verdicts},
		router: r, requestBytes: len(batch.Data),
		legs: map[Target]*Leg{}, found: map[lookup]matches{}, reached: map[Target]int{},
		meter: meter, decoding: meter.Reservation().Beside(memory.Expressions),
	}
	defer w.decoding.Release()
	w.owner, w.count, w.newestTap = meter.Reservation(), batch.Len(), r.backlogs.started.Load()
	w.Batch.Data, w.Batch.Ends = slices.Clip(batch.Data), slices.Clip(batch.Ends)
	for w.message = range batch.Len() {
		w.delivered, w.rejecter = false, nil
		clear(w.derived)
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

func (w *routing) lookUp(x *Exchange, route []byte) (matches, error) {
	m, known := w.found[lookup{x, string(route)}]
	if known {
		return m, nil
	}
	key := lookup{x, string(route)}
	x.mu.RLock()
	if _, seen := w.versions[x]; !seen {
		w.versions[x] = x.version.Load()
	}
	bindings, steps := x.patterns.Match(key.route, lookupSteps)
	m = matches{bindings: bindings, rejects: x.rejects, lastNotes: make([]int32, len(bindings))}
	x.mu.RUnlock()
	w.takenBytes += lookupBytes + len(route) + matchBytes*len(bindings)
	w.work += steps * trieStepWork
	if steps > lookupSteps {
		return m, core.Errorf(core.TooLarge, "the route %s takes too many steps through the patterns of exchange %q; shorten it, or use # in fewer of them", core.Quote(route), x.Name)
	}
	rank := func(b *Binding) int {
		if *b.Settings.Fallback {
			return 1
		}
		return 0
	}
	slices.SortFunc(m.bindings, func(a, b *Binding) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.name, b.name)) })
	w.found[key] = m
	return m, nil
}

// pass takes one record through one exchange.
func (w *routing) pass(x *Exchange, record, depth int) error {
	if depth == len(w.inputs) {
		w.inputs = append(w.inputs, new(expr.Input))
		w.inputs[depth].Within(w.decoding)
	}
	in, content := w.inputs[depth], w.Batch.Record(record)
	in.Reset(content)
	m, err := w.lookUp(x, content.Fields.Get(core.FieldRoute))
	w.met += len(m.bindings)
	if err != nil {
		return err
	}
	taken, takenFirst := false, false
	for i, b := range m.bindings {
		if takenFirst && *b.Settings.Fallback {
			w.witness(b, api.FallbackUnused, "", 0)
			continue
		}
		if err := w.checkBounds(); err != nil {
			return err
		}
		if b.filter != nil && !w.passesFilter(b, in, &m.lastNotes[i]) {
			continue
		}
		taken, takenFirst = true, !*b.Settings.Fallback
		if err := w.follow(b, record, depth, &m.lastNotes[i]); err != nil {
			return err
		}
	}
	w.passages = append(w.passages, passage{message: w.message, record: record, exchange: x, unrouted: !taken})
	if m.rejects && (!taken || depth == 0) {
		w.rejecter = cmp.Or(w.rejecter, x)
	}
	return w.checkBounds()
}

func (w *routing) passesFilter(b *Binding, in *expr.Input, lastNote *int32) bool {
	defer w.charge(in, in.Work())
	passes, err := b.filter.Match(in)
	if err != nil {
		w.note(note{binding: b, fault: "filter: " + err.Error()}, lastNote)
		w.witness(b, api.FilterFailed, err.Error(), 0)
	} else if !passes {
		w.witness(b, api.FilterMissed, "", 0)
	}
	return passes
}

func (w *routing) charge(in *expr.Input, before int) { w.work += in.Work() - before }

// checkBounds ends a publish that costs too much, whatever its bindings ask for.
func (w *routing) checkBounds() error {
	if w.met > core.Deliveries || w.work > routingWork || len(w.Batch.Data)-w.requestBytes+w.notedBytes > core.DerivedBytes {
		return core.Errorf(core.TooLarge, "routing this request takes too much: its messages meet too many bindings, or their expressions do too much; send fewer messages at a time")
	}
	return w.checkMemory()
}

// checkMemory puts what the route has grown by on the meter.
func (w *routing) checkMemory() error {
	bytes := w.takenBytes + noteBytes*(len(w.notes)+len(w.verdicts)) + passageBytes*len(w.passages)
	if len(w.Batch.Data) > w.requestBytes {
		bytes += cap(w.Batch.Data)
	}
	err := w.meter.Add(bytes - w.meteredBytes)
	w.meteredBytes = bytes
	if err == nil {
		return nil
	}
	// The messages that are left will probably take as much each, up to the bounds.
	const most = core.Deliveries*deliveryBytes + core.DerivedBytes
	expected := min(bytes*w.count/(w.message+1), most)
	return memory.Shortage(w.meter.Used() + max(expected-bytes, bytes/2) + expected/8)
}

// note adds the current message to a binding's newest note, if that says the same of the messages just before it.
func (w *routing) note(n note, last *int32) {
	if *last > 0 {
		if known := &w.notes[*last-1]; known.first+known.count == w.message && known.matched == n.matched && known.fault == n.fault {
			known.count++
			return
		}
	}
	n.first, n.count = w.message, 1
	w.notes = append(w.notes, n)
	w.takenBytes += len(n.fault)
	*last = int32(len(w.notes))
}

// follow sends a record down a binding that it matched.
func (w *routing) follow(b *Binding, record, depth int, lastNote *int32) error {
	n := note{binding: b, matched: true}
	defer func() { w.note(n, lastNote) }()
	if w.reached[b.to] == w.message+1 {
		w.witness(b, api.AlreadyReached, "", 0)
		return nil
	}
	w.reached[b.to] = w.message + 1
	outcome, changed := api.Taken, 0
	if b.transform != nil || b.key != nil {
		if derived, err := w.derive(b, record, w.inputs[depth]); err != nil {
			outcome, n.fault = api.TransformFailed, err.Error()
		} else if derived != record {
			record, changed = derived, derived
		}
	}
	w.witness(b, outcome, n.fault, changed)
	if n.fault != "" && b.to.Mode != api.QueueMode {
		w.refuse(core.Errorf(core.TransformFailed, "binding %q of exchange %q: %s; mend the message or the binding", b.name, b.exchange.Name, n.fault))
		return nil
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
		w.takenBytes += legBytes
	}
	if n.fault != "" {
		if leg.Failures == nil {
			leg.Failures = map[int]string{}
		}
		leg.Failures[len(leg.Records)] = core.Shorten("binding "+b.Name+": "+n.fault, core.MaxReasonBytes)
	}
	w.notedBytes += len(b.to.Name) + min(len(n.fault), core.MaxReasonBytes)
	w.takenBytes += deliveryBytes + min(len(n.fault), core.MaxReasonBytes)
	leg.Messages, leg.Records, w.delivered = append(leg.Messages, w.message), append(leg.Records, record), true
	return nil
}

// derive adds the record as a binding changes it. Both expressions see the message as it came.
func (w *routing) derive(b *Binding, record int, in *expr.Input) (int, error) {
	defer w.charge(in, in.Work())
	how := derivation{record: record}
	if b.key != nil {
		how.key = *b.Settings.Key
	}
	if b.transform != nil {
		how.transform = *b.Settings.Transform
	}
	if made, known := w.derived[how]; known {
		return made, nil
	}
	changed, isNew := w.Batch.Record(record), false
	if b.key != nil && changed.Fields.Get(core.FieldKey) == nil {
		key, err := b.key.Apply(in)
		if err != nil {
			return 0, core.AsError(err).In("key")
		}
		isNew = key != nil
		if isNew {
			changed.Fields = core.AppendField(slices.Clip(changed.Fields), core.FieldKey, key)
			w.Batch.Uses |= 1 << core.FieldKey
		}
	}
	// A tombstone has no body to transform, and must stay one to delete its key.
	if b.transform != nil && changed.Kind != core.Tombstone {
		var err error
		changed.Kind, changed.Body, err = b.transform.Apply(in)
		if err != nil {
			return 0, core.AsError(err).In("transform")
		}
		isNew = true
	}
	if !isNew {
		return record, nil
	}
	if w.derived == nil {
		w.derived = map[derivation]int{}
	}
	w.derived[how] = w.Batch.Len()
	w.Batch.Append(changed)
	return w.Batch.Len() - 1, nil
}

// IsCurrent reports, in the writer's turn, whether the route was made from the exchanges as they are.
func (r *Route) IsCurrent() bool {
	for x, version := range r.versions {
		// One that was found just as it was deleted shows its last version.
		if x.deleted || x.version.Load() != version {
			return false
		}
	}
	return true
}
