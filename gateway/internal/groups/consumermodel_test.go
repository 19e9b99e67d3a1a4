package groups

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

func TestConsumersNeverShareAPartitionAndAlwaysConverge(t *testing.T) {
	t.Parallel()
	dirs := t
	subscriptions := rapid.SampledFrom([][]string{{"a"}, {"a", "b"}, {"b", "c"}, {"a", "b", "c"}, {}})
	rapid.Check(t, func(t *rapid.T) {
		r := startRig(t, dirs.TempDir())
		defer func() { r.stop() }()
		sizes := map[string]int{"a": 4, "b": 2}
		var all []*consumer
		for i := range 4 {
			c := r.consumer(fmt.Sprint(i), subscriptions.Draw(t, "logs")...)
			c.assignor = rapid.SampledFrom([]string{uniformAssignor, rangeAssignor}).Draw(t, "assignor")
			all = append(all, c)
		}
		all[0].who.InstanceID = "static"
		pick := rapid.SampledFrom(all)
		beat := func(c *consumer) {
			if err := c.heartbeat(); err != nil {
				r.wantReason(err, reason.UnknownMember)
				c.abandon()
			}
		}
		restarts := 0
		t.Repeat(map[string]func(*rapid.T){
			"heartbeat": func(t *rapid.T) { beat(pick.Draw(t, "consumer")) },
			"obey":      func(t *rapid.T) { pick.Draw(t, "consumer").obey() },
			"obey and heartbeat": func(t *rapid.T) {
				c := pick.Draw(t, "consumer")
				c.obey()
				beat(c)
				c.obey()
			},
			"lose an answer": func(t *rapid.T) {
				c := pick.Draw(t, "consumer")
				c.obey()
				if _, err := c.send(); err != nil {
					r.wantReason(err, reason.UnknownMember)
				}
				c.isUnsure = true
			},
			"subscribe": func(t *rapid.T) { pick.Draw(t, "consumer").logs = subscriptions.Draw(t, "logs") },
			"quit": func(t *rapid.T) {
				c := pick.Draw(t, "consumer")
				epoch := int32(protoapi.LeaveEpoch)
				if c.who.InstanceID != "" {
					epoch = protoapi.PauseEpoch
				}
				_ = c.quit(epoch) // it may be no member
			},
			"pass": func(*rapid.T) {
				// Whoever the coordinator removes has stopped by then, as its own timeouts demand.
				r.pass(10 * time.Second)
				g, _ := r.find(groupName)
				for _, c := range all {
					if g.members[c.who.ID] == nil {
						c.abandon()
					}
				}
			},
			"change a log": func(t *rapid.T) {
				name := rapid.SampledFrom([]string{"b", "c"}).Draw(t, "log")
				sizes[name] = (sizes[name] + 3) % 9
				if sizes[name] < 3 {
					r.deleteLog(name)
				}
				if sizes[name] > 0 {
					r.putLog(name, sizes[name])
				}
			},
			"restart": func(t *rapid.T) {
				restarts++
				if restarts > 2 || !r.Has(groupName) {
					t.Skip()
				}
				before := fmt.Sprint(*r.describe())
				r.restart()
				r.want(*r.describe(), before)
			},
			"": func(t *rapid.T) {
				owners := map[slot]*consumer{}
				for _, c := range all {
					for _, s := range c.held() {
						if other := owners[s]; other != nil {
							t.Fatalf("both %s and %s have %v", other.who.ID, c.who.ID, s)
						}
						owners[s] = c
					}
				}
			},
		})

		for _, c := range all {
			beat(c)
		}
		subscribed := map[string]bool{}
		left := 0
		for i, count := range r.converge(all...) {
			left -= count
			for _, name := range all[i].logs {
				if !subscribed[name] {
					left += sizes[name]
				}
				subscribed[name] = true
			}
		}
		r.want(left, 0)
		r.pass(defaultSessionTimeout)
		r.wantNothingHeld()
	})
}
