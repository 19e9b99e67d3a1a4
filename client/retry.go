package client

import (
	"context"
	"math/rand/v2"
	"time"
)

// retry repeats a call that failed in a way that may pass.
type retry struct {
	// within is the time after which no attempt starts; 0 is for ever.
	within time.Duration
	// onError hears of each failure that is retried. It may be nil.
	onError func(error)
}

// run returns the last attempt's error. It makes at least one, and none after ctx has ended.
func (r retry) run(ctx context.Context, attempt func() error) error {
	var failingSince time.Time
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := attempt()
		if err == nil || !transient(err) || ctx.Err() != nil {
			return err
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		jittered := pause/2 + rand.N(pause/2)
		if r.within > 0 && time.Since(failingSince)+jittered > r.within {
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
