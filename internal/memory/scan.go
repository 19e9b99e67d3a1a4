package memory

import (
	"context"

	"github.com/tandem-mq/tandem/core"
)

// BatchBytes is the size of the largest batch that a server with these limits stores.
func BatchBytes(limits *core.Limits) int { return limits.MessageBytes + core.BatchBytes }

// BeginScan waits until the reservation's token may have a stored batch in hand, and returns the reservation for that.
// Those who hold one wait for no client, so the wait is short.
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
