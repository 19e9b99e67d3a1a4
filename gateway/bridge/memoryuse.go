package bridge

import (
	"unsafe"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// This file estimates the memory of what publishes and transactions build.

const (
	runBytes    = int(unsafe.Sizeof(api.ResultRun{}))
	routedBytes = int(unsafe.Sizeof(api.Routed{}))
	// A plan is in memory planGrowth times over while it is encoded or decoded.
	planGrowth = 4
	// A result from the dedup store takes up to resultGrowth times its stored size once it is decoded.
	resultGrowth = 8
)

// ResultBytes estimates the memory that the answer to a publish or a transaction takes.
func ResultBytes(answer any) (bytes int) {
	switch answer := answer.(type) {
	case *api.Results:
		for _, run := range answer.Runs {
			bytes += runBytes + routedBytes*len(run.Routed)
			for i := 0; run.Duplicate && i < len(run.Routed); i++ {
				bytes += len(run.Routed[i].Name) // a name from the dedup store is a copy
			}
		}
	case *api.OneResult:
		return ResultBytes(&answer.Results)
	case *api.Transaction:
		for _, op := range answer.Ops {
			bytes += len(op)
		}
		for i := range answer.Results {
			bytes += runBytes + ResultBytes(&answer.Results[i].Published)
		}
	}
	return bytes
}

// meterStoredAnswer counts the memory of an answer that was read from the store, which may be far larger than the
// request. If there is no room it sets the answer to nil, so that it is not kept while the request waits.
func meterStoredAnswer(answer **api.Transaction, meter *memory.Meter) error {
	err := meter.Add(ResultBytes(*answer))
	if err != nil {
		*answer = nil
	}
	return err
}

// duplicateBytes estimates the memory that the answer takes for a publish's duplicates.
func (dc *dedupCheck) duplicateBytes(tx *store.Tx, mode api.Mode) (bytes int) {
	if dc.batchResult != nil {
		return ResultBytes(dc.batchResult)
	}
	const limit = core.Deliveries*routedBytes + core.DerivedBytes
	for i := 0; mode == api.ExchangeMode && i < len(dc.messages) && bytes < limit; i++ {
		switch m := dc.messages[i]; {
		case m.first != nil:
			bytes += routedBytes * len(m.first.Routed)
		case m.duplicate:
			bytes += resultGrowth * storedBytes(tx, m.key)
		}
	}
	return bytes
}

// storedBytes estimates the size of a result in the dedup store from its first part.
func storedBytes(tx *store.Tx, key string) int {
	value := tx.Get(key)
	d := core.Decode(value)
	d.Int() // the time
	parts := d.Int()
	return int(parts) * len(value)
}

// planBytes is about the stored size of a prepared transaction's steps.
func planBytes(steps []*step) (bytes int) {
	const numberBytes, receiptBytes = 6, 64
	for _, s := range steps {
		bytes += receiptBytes * len(s.Op.Receipts)
		if p := s.Publication; p != nil {
			bytes += len(p.Batch.Data)*4/3 + numberBytes*p.Batch.Len()
			for _, leg := range p.Legs {
				bytes += len(leg.Name) + 2*numberBytes*len(leg.Records) + memory.SizeOf(leg.Failures)
			}
		}
	}
	return bytes
}
