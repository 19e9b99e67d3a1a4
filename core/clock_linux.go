package core

import (
	"time"

	"golang.org/x/sys/unix"
)

// Slept is how long the machine has been suspended since it booted.
// CLOCK_BOOTTIME counts that time, and CLOCK_MONOTONIC does not.
func (systemClock) Slept() time.Duration {
	var awake, all unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &awake); err != nil {
		return 0
	}
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &all); err != nil {
		return 0
	}
	return time.Duration(all.Nano() - awake.Nano())
}
