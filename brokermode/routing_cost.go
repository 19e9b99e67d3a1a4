package brokermode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/expr"
	"github.com/tandem-mq/tandem/internal/memory"
)

// What one publish may spend on routing, in the units of [expr.Input.Work].
const (
	routingWork  = 64 * core.ScanWork
	trieStepWork = 64
	// lookupSteps bounds one search of the trie, since a change to the exchange has to wait for it.
	lookupSteps = 1 << 20
)

// Estimates of the memory that each part of a route takes, including its part of the answer.
const (
	deliveryBytes = 72
	legBytes      = 512
	resultBytes   = 80
	hopBytes      = 64
	matchBytes    = 12
	lookupBytes   = 160
)

// charge adds the work that expressions have done on an input since before.
func (rb *routeBuilder) charge(in *expr.Input, before int) { rb.work += in.Work() - before }

// checkBounds ends a publish that costs too much, whatever its bindings ask for.
func (rb *routeBuilder) checkBounds() error {
	addedBytes := len(rb.Batch.Data) - rb.requestBytes + rb.textBytes
	if rb.bindingsMet > core.Deliveries || rb.work > routingWork || addedBytes > core.DerivedBytes {
		return core.Errorf(core.TooLarge, "routing this request takes too much: its messages meet too many bindings, "+
			"or their expressions do too much; send fewer messages at a time")
	}
	return rb.checkMemory()
}

// checkMemory charges the meter for what the route has grown by.
func (rb *routeBuilder) checkMemory() error {
	bytes := rb.otherBytes + resultBytes*(len(rb.results)+len(rb.trace)) + hopBytes*len(rb.hops)
	if len(rb.Batch.Data) > rb.requestBytes {
		bytes += cap(rb.Batch.Data)
	}
	err := rb.meter.Add(bytes - rb.meteredBytes)
	rb.meteredBytes = bytes
	if err == nil {
		return nil
	}

	// The messages that are left will probably take as much each, up to the bounds.
	const most = core.Deliveries*deliveryBytes + core.DerivedBytes
	expected := min(bytes*rb.count/(rb.message+1), most)
	return memory.Shortage(rb.meter.Used() + max(expected-bytes, bytes/2) + expected/8)
}
