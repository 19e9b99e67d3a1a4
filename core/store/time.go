package store

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// The store's time is the monotonic clock plus an offset, which is taken from the time of day.
//
// When the time of day steps away from that, the offset stays as it was, so a clock that is wrong for a
// moment expires nothing and stamps nothing. A step that lasts is a correction, and is adopted. A step
// back of at most maxSlew is then made up by running slow. Only a larger one sets the store's time back.
//
// Store.stamp is separate: it is the highest time that was ever given out, here or by an earlier
// leader, and is stored with each entry. Whatever must stay in order compares with it; see [Tx.HighestTime].

const (
	// clockTolerance is how far the two clocks may diverge between readings without that being a step.
	clockTolerance = time.Second
	// clockDrift is how far they may diverge before both are read again with readSteadily.
	clockDrift = clockTolerance / 10
	// stepGrace is how long a step must last before it is adopted.
	stepGrace = time.Minute
	// maxSlew is the largest step back that is made up by running slow.
	maxSlew = time.Minute
	// While it slews, the store's time loses one part in slewShare.
	slewShare     = 10
	clockInterval = time.Second
)

// suspendAwareClock is a clock that knows for how long in all the machine was suspended, which Uptime leaves out.
type suspendAwareClock interface{ Slept() time.Duration }

// timekeeper computes the store's time. It is used under the write lock.
type timekeeper struct {
	clock  core.Clock
	logger *slog.Logger
	// offset is the time of day at an uptime of zero, as far as it is believed.
	offset time.Duration
	// step is the offset that the clock has shown since the uptime stepSince, if isStepping.
	step, stepSince time.Duration
	isStepping      bool
	// slept is the total time of suspension, as last read.
	slept time.Duration
	// started is the uptime of the start, and startStamp the stamp that the folder had then.
	started    time.Duration
	startStamp int64
	// last is the time that was last given out, at the uptime lastRead.
	last     atomic.Int64
	lastRead time.Duration
}

// start trusts the time of day, because nothing tells how long the server was down.
func (k *timekeeper) start(opts Options) {
	k.clock = opts.Clock
	k.logger = opts.Logger
	k.offset, k.started = k.readSteadily()
	k.lastRead = k.started
	k.sleptSince()
}

// resume goes on from the highest time of an earlier run, or of another node, unless that is far in the future.
func (k *timekeeper) resume(stamp int64) {
	k.startStamp = stamp
	ahead := time.Duration(stamp - k.now())
	if ahead > maxSlew {
		k.logger.Warn("the data has times that are ahead of the clock, so a clock is or was wrong; "+
			"timers follow this machine's clock",
			"ahead", ahead.Round(time.Second))
	} else if ahead > 0 {
		k.last.Store(stamp)
	}
}

func (k *timekeeper) read() (offset, uptime time.Duration) {
	wall := k.clock.Wall()
	uptime = k.clock.Uptime()
	return time.Duration(wall.UnixNano()) - uptime, uptime
}

// readSteadily reads both clocks, and repeats that if the goroutine was paused in between. Such a pause would look
// like a step.
func (k *timekeeper) readSteadily() (offset, uptime time.Duration) {
	for {
		before := k.clock.Uptime()
		offset, uptime = k.read()
		if uptime-before < clockDrift {
			return offset, uptime
		}
	}
}

// sleptSince returns how long the machine was suspended since the last call.
func (k *timekeeper) sleptSince() time.Duration {
	before := k.slept
	if clock, ok := k.clock.(suspendAwareClock); ok {
		k.slept = clock.Slept()
	}
	return k.slept - before
}

// agree reports whether two offsets are within the tolerance of each other.
func agree(a, b time.Duration) bool { return (a - b).Abs() <= clockTolerance }

// now reads the clocks, and returns the store's time in Unix nanoseconds.
func (k *timekeeper) now() int64 {
	offset, uptime := k.read()
	// A pause between the two readings must not split a step into two moves that are each within the tolerance.
	if k.isStepping || (offset-k.offset).Abs() >= clockDrift {
		offset, uptime = k.readSteadily()
		k.evaluateStep(offset, uptime)
	} else {
		k.offset = offset
	}

	now := int64(k.offset + uptime)
	passed := uptime - k.lastRead
	slewed := k.last.Load() + int64(passed-passed/slewShare)
	if k.last.Load() != 0 && slewed > now && slewed-now <= int64(maxSlew) {
		now = slewed
	}
	k.last.Store(now)
	k.lastRead = uptime
	return now
}

// evaluateStep decides whether to believe the offset that the clock shows.
func (k *timekeeper) evaluateStep(offset, uptime time.Duration) {
	by := (offset - k.offset).Round(time.Second)
	switch {
	case agree(offset, k.offset):
		if k.isStepping {
			k.logger.Warn("the clock has jumped back to where it was; the jump was ignored",
				"by", (offset - k.step).Round(time.Second), "lasted", (uptime - k.stepSince).Round(time.Second))
		}
	case k.isStepping && agree(offset, k.step):
		if uptime-k.stepSince < stepGrace {
			return
		}
		k.logger.Warn("the clock's jump has lasted, so timers and new messages follow it", "by", by)
	case agree(offset-k.offset, k.sleptSince()):
		k.logger.Info("the clock has jumped because the machine was suspended; timers and new messages follow it",
			"by", by)
	case k.wasAheadAtStart(offset, uptime):
		k.logger.Warn("the clock has jumped back just after the start; timers and new messages follow it", "by", by)
	default:
		k.step = offset
		k.stepSince = uptime
		k.isStepping = true
		k.logger.Warn("the clock has jumped; timers and new messages ignore that unless it lasts",
			"by", by, "patience", stepGrace)
		return
	}
	k.offset = offset
	k.isStepping = false
}

// wasAheadAtStart reports that the clock was probably wrong at start-up: it has stepped back soon afterwards, to a
// time that is not before the stored stamp.
func (k *timekeeper) wasAheadAtStart(offset, uptime time.Duration) bool {
	steppedBackEarly := offset < k.offset && uptime-k.started < stepGrace
	return steppedBackEarly && k.startStamp != 0 && int64(offset+uptime) >= k.startStamp
}

// watchClock reads the time regularly, so that a step is noticed on a follower and on an idle server too.
func (s *Store) watchClock() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.time.now()
	return nil
}

// Now is the time in Unix nanoseconds. It ignores a jump of the clock until that has lasted a minute.
// It goes back only when the clock has been corrected by more than a minute.
func (tx *Tx) Now() int64 {
	s := tx.store
	if !tx.stamped {
		tx.now = s.time.now()
		tx.stamped = true
		s.stamp = max(s.stamp, tx.now)
	}
	return tx.now
}

// HighestTime returns the highest time that the store has ever given out. It equals [Tx.Now] unless the clock was set
// back.
func (tx *Tx) HighestTime() int64 { return max(tx.Now(), tx.store.stamp) }

// LastTime returns the time as it was last read, at most a second ago. It does not take the write lock.
func (s *Store) LastTime() int64 { return s.time.last.Load() }
