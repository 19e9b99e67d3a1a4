package brokermode

import (
	"cmp"
	"slices"
	"unicode/utf8"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/expr"
	"github.com/tandem-mq/tandem/internal/memory"
)

// routeBuilder is the state that is needed only while a route is being made.
type routeBuilder struct {
	*Route
	router *Router
	// requestBytes is the length of the request's records, which the batch shares until it grows.
	requestBytes int
	legs         map[Target]*Leg
	// matchCache has the trie searched once for each exchange and route in the request. Without it, a publish of 500
	// messages takes 1.4 times the CPU if they share a route, and 0.9 times if no two do.
	matchCache map[lookup]matches
	// reached holds, for each destination, one more than the last message that reached it.
	reached map[Target]int
	// derived has the records that bindings have made from the current message, so that bindings with the same
	// expressions share one. Without it, a publish through ten equal transforms takes 3 times the CPU.
	derived map[derivation]int
	// These three are what checkBounds limits. bindingsMet counts each binding once for each message that matched
	// its pattern, and textBytes is the names and failure reasons that would be written under the write lock.
	bindingsMet, work, textBytes int
	// meter is charged for the route's memory, and meteredBytes is what it has been charged so far. otherBytes is
	// the part of that memory which is neither the batch nor Route's results, hops and trace.
	meter                    *memory.Meter
	otherBytes, meteredBytes int
	// decoding is the memory for decoded messages, which all the inputs share.
	decoding *memory.Reservation
	// inputs has one for each depth of a chain of exchanges, as a transform gives the next exchange a new record.
	inputs []*expr.Input

	// The index of the current message, whether it has reached a destination, and the exchange that refuses it if
	// it does not.
	message   int
	delivered bool
	rejecter  *Exchange
}

type lookup struct {
	exchange *Exchange
	route    string
}

// derivation identifies a record by the one that it was made from and the expressions that made it.
type derivation struct {
	record         int
	key, transform string
}

// matches is the result of a lookup: the bindings whose patterns match the route.
type matches struct {
	// bindings are in the order of their names, with the fallbacks last.
	bindings []*Binding
	rejects  bool
	// lastResults has, for each binding, one more than the index of its newest entry in Route.results.
	lastResults []int32
}

// refuse records why the current message cannot be published. The first reason stands.
func (rb *routeBuilder) refuse(err error) {
	if rb.Refusals == nil {
		rb.Refusals = map[int]error{}
	}
	rb.Refusals[rb.message] = cmp.Or(rb.Refusals[rb.message], err)
}

// lookUp returns the exchange's bindings whose patterns match a route.
func (rb *routeBuilder) lookUp(x *Exchange, route []byte) (matches, error) {
	m, known := rb.matchCache[lookup{x, string(route)}]
	if known {
		return m, nil
	}

	key := lookup{x, string(route)}
	x.mu.RLock()
	if _, seen := rb.versions[x]; !seen {
		rb.versions[x] = x.version.Load()
	}
	bindings, steps := x.patterns.Match(key.route, lookupSteps)
	m = matches{bindings: bindings, rejects: x.rejects, lastResults: make([]int32, len(bindings))}
	x.mu.RUnlock()

	rb.otherBytes += lookupBytes + len(route) + matchBytes*len(bindings)
	rb.work += steps * trieStepWork
	if steps > lookupSteps {
		return m, core.Errorf(core.TooLarge, "the route %s takes too many steps through the patterns of exchange %q; "+
			"shorten it, or use # in fewer of them", core.Quote(route), x.Name)
	}

	rank := func(b *Binding) int {
		if *b.Settings.Fallback {
			return 1
		}
		return 0
	}
	slices.SortFunc(m.bindings, func(a, b *Binding) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.name, b.name)) })
	rb.matchCache[key] = m
	return m, nil
}

// routeThrough takes one record through one exchange. depth is the number of exchanges before it.
func (rb *routeBuilder) routeThrough(x *Exchange, record, depth int) error {
	if depth == len(rb.inputs) {
		rb.inputs = append(rb.inputs, new(expr.Input))
		rb.inputs[depth].Within(rb.decoding)
	}
	in := rb.inputs[depth]
	content := rb.Batch.Record(record)
	in.Reset(content)
	m, err := rb.lookUp(x, content.Fields.Get(core.FieldRoute))
	rb.bindingsMet += len(m.bindings)
	if err != nil {
		return err
	}

	// taken is set once any binding has taken the record, and takenByRegular if that was not a fallback.
	var taken, takenByRegular bool
	for i, b := range m.bindings {
		if takenByRegular && *b.Settings.Fallback {
			rb.addTrace(b, api.FallbackUnused, "", 0)
			continue
		}
		if err := rb.checkBounds(); err != nil {
			return err
		}
		if b.filter != nil && !rb.passesFilter(b, in, &m.lastResults[i]) {
			continue
		}
		taken = true
		takenByRegular = !*b.Settings.Fallback
		if err := rb.follow(b, record, depth, &m.lastResults[i]); err != nil {
			return err
		}
	}

	rb.hops = append(rb.hops, hop{message: rb.message, record: record, exchange: x, unrouted: !taken})
	if m.rejects && (!taken || depth == 0) {
		rb.rejecter = cmp.Or(rb.rejecter, x)
	}
	return rb.checkBounds()
}

func (rb *routeBuilder) passesFilter(b *Binding, in *expr.Input, lastResult *int32) bool {
	defer rb.charge(in, in.Work())
	passes, err := b.filter.Match(in)
	if err != nil {
		rb.addResult(bindingResult{binding: b, failure: "filter: " + err.Error()}, lastResult)
		rb.addTrace(b, api.FilterFailed, err.Error(), 0)
	} else if !passes {
		rb.addTrace(b, api.FilterMissed, "", 0)
	}
	return passes
}

// addResult records what a binding did with the current message. If it did the same with the message before, the
// binding's newest result grows by one.
func (rb *routeBuilder) addResult(result bindingResult, last *int32) {
	if *last > 0 {
		known := &rb.results[*last-1]
		if known.first+known.count == rb.message && known.matched == result.matched && known.failure == result.failure {
			known.count++
			return
		}
	}
	result.first, result.count = rb.message, 1
	rb.results = append(rb.results, result)
	rb.otherBytes += len(result.failure)
	*last = int32(len(rb.results))
}

// follow sends a record down a binding that it matched.
func (rb *routeBuilder) follow(b *Binding, record, depth int, lastResult *int32) error {
	result := bindingResult{binding: b, matched: true}
	defer func() { rb.addResult(result, lastResult) }()
	if rb.reached[b.to] == rb.message+1 {
		rb.addTrace(b, api.AlreadyReached, "", 0)
		return nil
	}
	rb.reached[b.to] = rb.message + 1

	outcome := api.Taken
	changed := 0 // the derived record, if there is one
	if b.transform != nil || b.key != nil {
		derived, err := rb.derive(b, record, rb.inputs[depth])
		if err != nil {
			outcome = api.TransformFailed
			result.failure = err.Error()
		} else if derived != record {
			record = derived
			changed = derived
		}
	}
	rb.addTrace(b, outcome, result.failure, changed)

	// Only a queue can take a message whose transform failed: it keeps the original as a dead letter.
	if result.failure != "" && b.to.Mode != api.QueueMode {
		rb.refuse(core.Errorf(core.TransformFailed, "binding %q of exchange %q: %s; mend the message or the binding",
			b.name, b.exchange.Name, result.failure))
		return nil
	}
	if b.to.Mode == api.ExchangeMode {
		// If it has just been deleted, so has the binding, and the versions will show that.
		if next := rb.router.findUnlocked(b.to.Name); next != nil {
			return rb.routeThrough(next, record, depth+1)
		}
		return nil
	}
	rb.addToLeg(b, record, result.failure)
	return nil
}

// addToLeg adds the current message to what the binding's target gets. failure is why its transform failed, if it
// did.
func (rb *routeBuilder) addToLeg(b *Binding, record int, failure string) {
	leg := rb.legs[b.to]
	if leg == nil {
		leg = &Leg{Target: b.to}
		rb.legs[b.to] = leg
		rb.Legs = append(rb.Legs, leg)
		rb.otherBytes += legBytes
	}
	if failure != "" {
		if leg.Failures == nil {
			leg.Failures = map[int]string{}
		}
		leg.Failures[len(leg.Records)] = core.Shorten("binding "+b.Name+": "+failure, core.MaxReasonBytes)
	}

	reasonBytes := min(len(failure), core.MaxReasonBytes)
	rb.textBytes += len(b.to.Name) + reasonBytes
	rb.otherBytes += deliveryBytes + reasonBytes
	leg.Messages = append(leg.Messages, rb.message)
	leg.Records = append(leg.Records, record)
	rb.delivered = true
}

// derive applies a binding's key and transform to a record, and returns the index of the result in the batch. Both
// expressions see the record as it was before either.
func (rb *routeBuilder) derive(b *Binding, record int, in *expr.Input) (int, error) {
	defer rb.charge(in, in.Work())
	how := derivation{record: record}
	if b.key != nil {
		how.key = *b.Settings.Key
	}
	if b.transform != nil {
		how.transform = *b.Settings.Transform
	}
	if made, known := rb.derived[how]; known {
		return made, nil
	}

	changed := rb.Batch.Record(record)
	isNew := false
	if b.key != nil && changed.Fields.Get(core.FieldKey) == nil {
		key, err := b.key.Apply(in)
		if err != nil {
			return 0, core.AsError(err).In("key")
		}
		isNew = key != nil
		if isNew {
			changed.Fields = core.AppendField(slices.Clip(changed.Fields), core.FieldKey, key)
			rb.Batch.Uses |= 1 << core.FieldKey
			if !utf8.Valid(key) {
				rb.Batch.Uses |= core.BinaryKey
			}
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

	if rb.derived == nil {
		rb.derived = map[derivation]int{}
	}
	rb.derived[how] = rb.Batch.Len()
	rb.Batch.Append(changed)
	return rb.Batch.Len() - 1, nil
}
