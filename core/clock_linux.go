package core

import (
	"time"

	"golang.org/x/sys/unix"
)

// Slept is how long the machine has been suspended since it booted, which is all that these two clocks differ by.
func (systemClock) Slept() time.Duration {
	var awake, all unix.Timespec
	if unix.ClockGettime(unix.CLOCK_MONOTONIC, &awake) != nil || unix.ClockGettime(unix.CLOCK_BOOTTIME, &all) != nil {
		return 0
	}
	return time.Duration(all.Nano() - awake.Nano())
}
