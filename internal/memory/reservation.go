package memory

import (
	"context"
	"errors"
)

// Reservation is some bytes of one pool. One goroutine at a time uses it.
type Reservation struct {
	budget *Budget
	pool   Pool
	token  any
	// client is set if the bytes count toward one connection's unread messages.
	client *Client
	bytes  int64
}

// Beside returns an empty reservation for the same token in another pool.
func (r *Reservation) Beside(p Pool) *Reservation {
	if r == nil {
		return nil
	}
	return r.budget.Reservation(p, r.token)
}

// Bytes is the reservation's size.
func (r *Reservation) Bytes() int {
	if r == nil {
		return 0
	}
	return int(r.bytes)
}

// Cover grows the reservation to at least that size if there is room now, and reports whether there was.
func (r *Reservation) Cover(bytes int) bool {
	if r == nil || int64(bytes) <= r.bytes {
		return true
	}
	b := r.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.admits(r, int64(bytes)) {
		return false
	}
	b.resize(r, int64(bytes))
	return true
}

// Set gives the reservation that size whether or not there is room. It is for shrinking,
// and for correcting an estimate whose error is limited in some other way.
func (r *Reservation) Set(bytes int) {
	if r == nil || int64(bytes) == r.bytes {
		return
	}
	r.budget.mu.Lock()
	defer r.budget.mu.Unlock()
	r.budget.resize(r, int64(bytes))
}

// Release gives it all back. The reservation may be used again.
func (r *Reservation) Release() { r.Set(0) }

// Move returns a new reservation that has this one's bytes, and leaves this one empty.
func (r *Reservation) Move() *Reservation {
	if r == nil {
		return nil
	}
	moved := *r
	r.bytes = 0
	return &moved
}

// Shortage is the error of an attempt whose reservation could not cover the bytes that it needs.
type Shortage int

// Error implements error.
func (Shortage) Error() string { return "the reservation is too small" }

// Retry runs attempt until it returns anything but a [Shortage], and between tries waits for the bytes that it needs.
// An attempt that returns a Shortage must have changed nothing, and must keep nothing in memory.
func (r *Reservation) Retry(ctx context.Context, attempt func() error) error {
	return retry(attempt, func(bytes int) error { return r.Await(ctx, bytes) })
}

// RetryBriefly is Retry for a request that can be refused as busy.
func (r *Reservation) RetryBriefly(attempt func() error) error { return retry(attempt, r.AwaitBriefly) }

func retry(attempt func() error, await func(bytes int) error) error {
	for {
		err := attempt()
		needed, isShort := errors.AsType[Shortage](err)
		if !isShort {
			return err
		}
		if err := await(int(needed)); err != nil {
			return err
		}
	}
}
