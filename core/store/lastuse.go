package store

import (
	"sync/atomic"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// LastUse is the uptime at which a temporary resource was last used. It is safe for concurrent use. Until Restart is
// called it reads no clock, so it costs other resources almost nothing.
type LastUse struct {
	clock atomic.Pointer[core.Clock]
	at    atomic.Int64
}

// Restart turns the timing on, and counts as a use.
func (u *LastUse) Restart(clock core.Clock) {
	u.clock.Store(&clock)
	u.Stamp()
}

// Stamp notes a use.
func (u *LastUse) Stamp() {
	if clock := u.clock.Load(); clock != nil {
		u.at.Store(int64((*clock).Uptime()))
	}
}

// At is the uptime of the last use.
func (u *LastUse) At() time.Duration { return time.Duration(u.at.Load()) }
