package store

import (
	"sync/atomic"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// LastUse is the uptime at which a temporary resource was last used. Any goroutine may stamp it.
// Until Restart it reads no clock, so other resources pay next to nothing for it.
type LastUse struct {
	clock atomic.Pointer[core.Clock]
	at    atomic.Int64
}

// Restart counts as a use, and has the later ones timed.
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
