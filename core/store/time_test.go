package store

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core/clocktest"
)

const day = 24 * time.Hour

// clockRig keeps what the store logs.
type clockRig struct {
	*rig
	log strings.Builder
}

func newClockRig(t *testing.T) *clockRig {
	r := &clockRig{}
	r.rig = newRig(t, func(o *Options) { o.Logger = slog.New(slog.NewTextHandler(&r.log, nil)) })
	return r
}

// stampNow reads the time and stores it.
func (r *clockRig) stampNow() (now time.Time) {
	r.do(func(tx *Tx) {
		now = time.Unix(0, tx.Now())
		tx.Put(plainKey(1), nil)
	})
	return now
}

func (r *clockRig) expectAhead(ofClock time.Duration) {
	r.t.Helper()
	if got := r.stampNow().Sub(r.clock.Wall()); got != ofClock {
		r.t.Fatalf("the store is %v ahead of the clock, want %v", got, ofClock)
	}
}

func (r *clockRig) expectLogged(words string, times int) {
	r.t.Helper()
	var text string
	r.do(func(*Tx) { text = r.log.String() })
	if got := strings.Count(text, words); got != times {
		r.t.Fatalf("the log has %q %d times, want %d:\n%s", words, got, times, text)
	}
}

func TestAShortJumpOfTheClockIsLoggedAndIgnored(t *testing.T) {
	for _, jump := range []time.Duration{day, -day, 5 * time.Second} {
		r := newClockRig(t)
		r.clock.Jump(jump)
		r.expectAhead(-jump)
		r.clock.Advance(stepGrace - 1)
		r.expectAhead(-jump)
		r.expectLogged("the clock has jumped;", 1)
		r.clock.Jump(-jump)
		r.expectAhead(0)
		r.expectLogged("the jump was ignored", 1)
		r.crash()
		r.expectAhead(0)
		r.expectLogged("ahead of the clock", 0)
	}
}

func TestAJumpThatLastsIsFollowed(t *testing.T) {
	for _, jump := range []time.Duration{day, -day} {
		r := newClockRig(t)
		r.clock.Jump(jump)
		r.expectAhead(-jump)
		r.clock.Advance(stepGrace)
		r.expectAhead(0)
		r.expectLogged("has lasted", 1)
	}
}

func TestAClockThatKeepsJumpingIsNotFollowed(t *testing.T) {
	r := newClockRig(t)
	for jumps := range time.Duration(5) {
		r.clock.Jump(day)
		r.expectAhead(-(jumps + 1) * day)
		r.clock.Advance(stepGrace / 2)
	}
}

func TestASuspensionCountsAtOnce(t *testing.T) {
	r := newClockRig(t)
	r.clock.Suspend(day)
	r.expectAhead(0)
	r.clock.Jump(day)
	r.expectAhead(-day)
}

func TestASmallStepBackIsMadeUpByRunningSlow(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		r := newClockRig(t)
		last := r.stampNow()
		r.clock.Jump(-5 * time.Second)
		if restarts {
			r.restart()
		}
		for range 15 {
			r.clock.Advance(10 * time.Second)
			now := r.stampNow()
			if passed := now.Sub(last); passed < 9*time.Second || passed > 10*time.Second {
				t.Fatalf("the store's time moves by %v in 10 s", passed)
			}
			last = now
		}
		r.expectAhead(0)
	}
}

func TestAStampInTheFutureDoesNotHoldUpTheTime(t *testing.T) {
	r := newClockRig(t)
	r.clock.Advance(day)
	highest := r.stampNow()
	r.must(r.Close())
	r.clock.Jump(-day)
	r.open()
	r.expectAhead(0)
	r.expectLogged("ahead of the clock", 1)

	// What is stored must not fall, since an older version takes it for the earliest time that it may append at.
	r.crash()
	var stored int64
	r.do(func(*Tx) { stored = r.synced.Stamp })
	if stored != highest.UnixNano() {
		t.Fatalf("the stored stamp is %v, want %v", time.Unix(0, stored), highest)
	}
}

func TestAClockThatWasAheadAtTheStartIsPutRightAtOnce(t *testing.T) {
	r := newClockRig(t)
	r.stampNow()
	r.must(r.Close())
	r.clock.Jump(day)
	r.open()
	r.expectAhead(0)
	r.clock.Advance(2 * time.Second)
	r.clock.Jump(-day)
	r.expectAhead(0)
}

func TestANewLeaderGoesOnFromTheOldOnesTimeIfThatIsNear(t *testing.T) {
	for skew, want := range map[time.Duration]time.Duration{3 * time.Second: 3 * time.Second, day: 0, -day: 0} {
		r := newClockRig(t)
		fromLeader := effects{stamp: r.clock.Wall().Add(skew).UnixNano()}
		ticket, err := r.Apply(fromLeader.encode(nil), Applied{Cluster: 1, Seq: 1})
		r.must(err, ticket.Wait())
		r.Lead(nil)
		r.expectAhead(want)
	}
}

// pausingClock lets time pass once, between a reading of the time of day and the next reading of the uptime.
type pausingClock struct {
	*clocktest.Clock
	pause time.Duration
}

func (c *pausingClock) Wall() time.Time {
	wall := c.Clock.Wall()
	c.Advance(c.pause)
	c.pause = 0
	return wall
}

func TestAPauseWithinAReadingDoesNotHideAJumpOfTheClock(t *testing.T) {
	clock := &pausingClock{Clock: clocktest.New()}
	var keeper timekeeper
	keeper.start(Options{Clock: clock, Logger: slog.New(slog.DiscardHandler)})
	before := keeper.now()
	clock.Jump(2 * clockTolerance)
	clock.pause = clockTolerance
	keeper.now()
	if passed := time.Duration(keeper.now() - before); passed != clockTolerance {
		t.Errorf("the store's time moved by %v, want the pause of %v and nothing of the jump", passed, clockTolerance)
	}
}
