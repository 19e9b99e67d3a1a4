package client

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// retry repeats a call that failed in a way that may pass.
type retry struct {
	// within is the time after which no attempt starts; 0 is for ever.
	within time.Duration
	// onError hears of each failure that is retried. It may be nil.
	onError func(error)
	// waitsForRoom, if it is set and says so, retries on a full queue too, however long that lasts.
	waitsForRoom func() bool
}

// run returns the last attempt's error. It makes at least one, and none after ctx has ended.
func (r retry) run(ctx context.Context, attempt func() error) error {
	var failingSince time.Time
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := attempt()
		full := r.waitsForRoom != nil && errors.Is(err, QueueFull) && r.waitsForRoom()
		if !full && !transient(err) || ctx.Err() != nil {
			return err
		}
		if failingSince.IsZero() || full {
			failingSince = time.Now()
		}
		jittered := pause/2 + rand.N(pause/2)
		if r.within > 0 && !full && time.Since(failingSince)+jittered > r.within {
			return err
		}
		r.report(err)
		select {
		case <-time.After(jittered):
		case <-ctx.Done():
			return err
		}
	}
}

func (r retry) report(err error) {
	if r.onError != nil && err != nil {
		r.onError(err)
	}
}
