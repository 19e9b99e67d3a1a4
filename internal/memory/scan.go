package memory

import (
	"context"

	"github.com/tandem-mq/tandem/core"
)

// BatchBytes is the size of the largest batch that a server with these limits stores.
func BatchBytes(limits *core.Limits) int { return limits.MessageBytes + core.BatchBytes }

// BeginScan waits for the memory to read one stored batch, and returns it as a new reservation for the same token.
// The wait is short, since nobody holds such a reservation while waiting for a client.
func (r *Reservation) BeginScan(limits *core.Limits) *Reservation {
	scan := r.Beside(Scans)
	_ = scan.AwaitShare(context.Background(), BatchBytes(limits)) // it fails only with its context
	return scan
}

// Scan is [Reservation.Retry] for an attempt that reads stored batches.
func (r *Reservation) Scan(ctx context.Context, limits *core.Limits, attempt func() error) error {
	return r.Retry(ctx, func() error {
		defer r.BeginScan(limits).Release()
		return attempt()
	})
}
