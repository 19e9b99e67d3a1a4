package client

import "math"

// allowance sizes a loop's requests, so that it never takes more than its limit.
type allowance struct {
	left    int64
	perCall int
}

// newAllowance takes a limit of 0 as none.
func newAllowance(limit int64, perCall int) allowance {
	if limit <= 0 {
		limit = math.MaxInt64
	}
	return allowance{left: limit, perCall: perCall}
}

func (a *allowance) next() int { return int(min(a.left, int64(a.perCall))) }

func (a *allowance) spend(messages int) { a.left -= int64(messages) }
