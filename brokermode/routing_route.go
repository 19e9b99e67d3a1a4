package brokermode

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Leg is what one destination gets of a publish.
type Leg struct {
	Target
	// Messages holds each message's index in the request, and Records the index of its record in the route's batch.
	Messages []int `json:"Messages"`
	Records  []int `json:"Records"`
	// Failures maps an index of those lists to why that message's transform failed. Only a queue's leg has any.
	Failures map[int]string `json:"Failures"`
}

// Route is where the messages of one publish to an exchange go. It is made outside the write lock.
type Route struct {
	// Batch is the request's records, then those that transforms and keys made.
	Batch core.Batch
	// Legs are in the order in which they were first reached.
	Legs []*Leg
	// Refusals maps a message to why it cannot be published. That fails the publish, unless it is a duplicate.
	Refusals map[int]error

	// versions has each exchange on the way, with the version that it had then.
	versions map[*Exchange]uint64
	// results and hops are what Announce needs for the stats and the taps.
	results []bindingResult
	hops    []hop
	// trace is nil unless the route is a dry run.
	trace []traceEntry
	// count is the number of messages in the request.
	count int
	// owner says which client the memory of the taps' filters is charged to.
	owner *memory.Reservation
	// newestTap is the number of the last tap that started before the route was made.
	newestTap uint64
}

// Route finds each message's destinations. It returns nil if there is no such exchange.
func (r *Router) Route(name string, batch core.Batch) (*Route, error) {
	return r.RouteWithin(name, batch, &memory.Meter{})
}

// RouteWithin is Route with its memory charged to a meter. It fails with a memory.Shortage if that runs out.
func (r *Router) RouteWithin(name string, batch core.Batch, meter *memory.Meter) (*Route, error) {
	return r.route(name, batch, nil, meter)
}

func (r *Router) route(name string, batch core.Batch, trace []traceEntry, meter *memory.Meter) (*Route, error) {
	x := r.findUnlocked(name)
	if x == nil {
		return nil, nil
	}

	rb := &routeBuilder{
		Route:        &Route{Batch: batch, versions: map[*Exchange]uint64{x: x.version.Load()}, trace: trace},
		router:       r,
		requestBytes: len(batch.Data),
		legs:         map[Target]*Leg{},
		matchCache:   map[lookup]matches{},
		reached:      map[Target]int{},
		meter:        meter,
		decoding:     meter.Reservation().Beside(memory.Expressions),
	}
	defer rb.decoding.Release()
	rb.owner = meter.Reservation()
	rb.count = batch.Len()
	rb.newestTap = r.backlogs.started.Load()
	// Appending a derived record must not write into the caller's arrays.
	rb.Batch.Data, rb.Batch.Ends = slices.Clip(batch.Data), slices.Clip(batch.Ends)

	for rb.message = range batch.Len() {
		rb.delivered = false
		rb.rejecter = nil
		clear(rb.derived)
		if err := rb.routeThrough(x, rb.message, 0); err != nil {
			return nil, err
		}
		if !rb.delivered && rb.rejecter != nil {
			route := batch.Record(rb.message).Fields.Get(core.FieldRoute)
			rb.refuse(core.Errorf(core.Unroutable, "no binding of exchange %q takes this message, whose route is %s; "+
				"add a binding or a fallback, or set unrouted to count", rb.rejecter.Name, core.Quote(route)))
		}
	}
	return rb.Route, nil
}

// IsCurrent reports whether no exchange on the route has changed since it was made. Call it under the write lock.
func (r *Route) IsCurrent() bool {
	for x, version := range r.versions {
		// An exchange that was found just as it was being deleted was seen with its final version.
		if x.deleted || x.version.Load() != version {
			return false
		}
	}
	return true
}
