package memory

import (
	"context"

	"github.com/tandem-mq/tandem/core"
)

// BatchBytes is the size of the largest batch that a server with these limits stores.
func (b *Budget) BatchBytes(limits *core.Limits) int {
	largest := limits.MessageBytes
	if b != nil {
		largest = max(largest, int(b.largestRecord.Load()))
	}
	return largest + core.BatchBytes
}

// ExpectRecords tells the budget that some log takes records of that size, which may be more than the limits say.
// It holds for all reads, since feeds take records elsewhere. One goroutine at a time may call it.
func (b *Budget) ExpectRecords(bytes int) {
	if b != nil {
		b.largestRecord.Store(max(b.largestRecord.Load(), int64(bytes)))
	}
}

// BeginScan waits for the memory to read one stored batch, and returns it as a new reservation for the same token.
// The wait is short, since nobody holds such a reservation while waiting for a client.
func (r *Reservation) BeginScan(limits *core.Limits) *Reservation {
	if r == nil {
		return nil
	}
	scan := r.Beside(Scans)
	_ = scan.AwaitShare(context.Background(), r.budget.BatchBytes(limits)) // it fails only with its context
	return scan
}

// Scan is [Reservation.Retry] for an attempt that reads stored batches.
func (r *Reservation) Scan(ctx context.Context, limits *core.Limits, attempt func() error) error {
	return r.Retry(ctx, func() error {
		defer r.BeginScan(limits).Release()
		return attempt()
	})
}
