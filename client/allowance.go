package client

import (
	"math"
	"sync"
)

// allowance sizes the requests of a loop's workers, so that together they never take more than its limit.
type allowance struct {
	mu      sync.Mutex
	left    int64
	perCall int
}

// newAllowance takes a limit of 0 as none.
func newAllowance(limit int64, perCall, workers int) *allowance {
	if limit <= 0 {
		limit = math.MaxInt64
	}
	return &allowance{left: limit, perCall: int(min(int64(perCall), (limit-1)/int64(workers)+1))}
}

// reserve returns the size of the caller's next request, or 0.
func (a *allowance) reserve() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	most := min(a.left, int64(a.perCall))
	a.left -= most
	return int(most)
}

// refund gives back what a request did not use.
func (a *allowance) refund(messages int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.left += int64(messages)
}
