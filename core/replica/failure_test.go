package replica

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core/store"
)

func TestPanicsAndUnknownErrorsOfLeadersCostNoStoreAndComeWithPauses(t *testing.T) {
	// More than one for each node, so that the leadership comes back to some.
	const faults = 5
	var mu sync.Mutex
	failed, lastFault := 0, map[string]time.Time{}
	c := startCluster(t, func(opts *Options) {
		lead, name := opts.Lead, opts.Name
		opts.Lead = func(s *store.Store) (func(), error) {
			mu.Lock()
			defer mu.Unlock()
			if since := time.Since(lastFault[name]); since < shortestTermPause {
				t.Errorf("%s leads again %v after its fault", name, since)
			}
			if failed == faults {
				return lead(s)
			}
			failed++
			lastFault[name] = time.Now()
			if failed%2 == 0 {
				return nil, s.Load(func(*store.Tx) error { panic("a bug") })
			}
			return nil, errors.New("something new")
		}
	})
	c.write(1, 10)
	if c.leader().leading.Load().Do(func(*store.Tx) error { panic("a bug") }) == nil {
		t.Error("a panic has gone unnoticed")
	}
	c.write(1, 10)
	c.expectAlike()
	for _, m := range c.nodes {
		if m.damaged.Load() || strings.Contains(m.log.String(), "copying a peer's store") {
			t.Errorf("the sound store of %s was taken for damaged", m.name)
		}
	}
}

func TestThePauseAfterFailedTermsGrowsAndIsForgotten(t *testing.T) {
	var b backoff
	now := time.Unix(0, 0)
	for _, want := range []time.Duration{250, 500, 1000, 2000, 4000, 5000, 5000} {
		pause := b.fail(now)
		if pause != want*time.Millisecond || !b.isWaiting(now.Add(pause-1)) || b.isWaiting(now.Add(pause)) {
			t.Fatalf("the pause is %v, want %d ms", pause, want)
		}
		now = now.Add(pause)
	}
	if pause := b.fail(now.Add(repeatAfter)); pause != shortestTermPause {
		t.Errorf("after a quiet minute it is %v", pause)
	}
}
