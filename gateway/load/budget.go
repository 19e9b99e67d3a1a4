package load

import (
	"math"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/memory"
)

// WaiterBytes is what a subscription or a long poll costs beside its request: mostly its goroutine's stack.
const WaiterBytes = 5 << 10

// NewBudget returns the memory budget that the limits call for. Unless they give its size,
// it grows with each limit that is raised above its default, so that raising one is enough.
func NewBudget(limits *core.Limits) *memory.Budget {
	const largest = math.MaxInt64 >> 8
	inFlight := min(int64(limits.InFlightBytes), largest)
	if limits.MemoryBytes > 0 {
		return memory.New(min(int64(limits.MemoryBytes), largest), inFlight)
	}
	defaults := core.DefaultLimits()
	moreSubscriptions := max(0, limits.Subscriptions-defaults.Subscriptions)
	moreCalls := max(0, limits.WaitingCalls-defaults.WaitingCalls)
	moreInFlight := max(0, inFlight-int64(defaults.InFlightBytes))
	return memory.New(memory.DefaultBytes+2*moreInFlight+2*WaiterBytes*int64(moreSubscriptions+moreCalls), inFlight)
}
