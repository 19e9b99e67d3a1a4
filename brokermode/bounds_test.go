package brokermode_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// unlikeMessages returns messages that share no parcel.
func unlikeMessages(count int) []core.Message {
	messages := emptyMessages(count)
	for i := range messages {
		messages[i].TTL = time.Hour + time.Duration(i)
	}
	return messages
}

// counts are those of the queue "q". It runs no timers.
func (r *queueRig) counts() (counts api.Counts) {
	r.must(r.inQueue("q", func(_ *store.Tx, q *brokermode.Queue) error {
		counts, _ = q.Counts()
		return nil
	}))
	return counts
}

func TestTheTimersFinishWhatOneUpdateHasNoTimeFor(t *testing.T) {
	const count = core.TurnKeys + 100
	t.Run("closing a subscription", func(t *testing.T) {
		r := newQueueRig(t)
		r.put("q", `{"exclusive":true}`)
		r.must(r.publish("q", unlikeMessages(count)...))
		w := r.subscribe("q", api.ReceiveRequest{Max: count})
		w.take(count)
		w.close()
		if leased := r.counts().Leased; leased != 100 {
			t.Fatalf("one update left %d leases", leased)
		}
		r.wantSeqs(r.receive("q", api.ReceiveRequest{Consumer: "next"}))
		r.tick()
		r.wantSeqs(r.receive("q", api.ReceiveRequest{Consumer: "next"}), 1)
	})
	t.Run("dropping the oldest", func(t *testing.T) {
		r := newQueueRig(t)
		r.put("q", `{"max_messages":1,"overflow":"drop_oldest"}`)
		r.must(r.publish("q", unlikeMessages(count)...))
		if ready := r.counts().Ready; ready != 100 {
			t.Fatalf("one update left %d messages", ready)
		}
		r.tick()
		r.wantSeqs(r.peek("q", api.PeekRequest{}), count)
	})
	t.Run("serving waiters", func(t *testing.T) {
		r := newQueueRig(t)
		r.put("q", `{}`)
		request := api.ReceiveRequest{Target: api.Target{Name: "q"}, Max: count - 1, Wait: api.Duration(time.Minute)}
		r.engine.Receive(&request)
		r.engine.Receive(&api.ReceiveRequest{Target: api.Target{Name: "#"}, Wait: api.Duration(time.Minute)})
		r.must(r.publish("q", unlikeMessages(count)...))
		before := r.counts().Ready
		r.tick()
		if after := r.counts().Ready; before != 1 || after != 0 {
			t.Fatalf("one update left %d messages, and the timers %d", before, after)
		}
	})
}

func TestAPurgeOfLeasesInStepsSparesWhatIsLeasedMeanwhile(t *testing.T) {
	const leases, backlog = 8*core.TurnKeys + 1, 1000
	r := newQueueRig(t)
	r.put("q", `{}`)
	for left := leases + backlog; left > 0; left -= r.limits.Messages {
		r.must(r.publish("q", unlikeMessages(min(left, r.limits.Messages))...))
	}
	w := r.subscribe("q", api.ReceiveRequest{Max: leases})
	defer w.close()
	w.take(leases)
	request := api.PurgeRequest{State: api.Leased}
	request.Name = "q"
	done, err := r.engine.Purge(context.Background(), &request)
	r.must(err)
	if counts := r.counts(); done.Done != leases || counts.Ready+counts.Leased != backlog {
		t.Fatalf("the purge took %d messages and left %+v", done.Done, counts)
	}
}

func TestPatternsFindJustTheQueuesThatMatch(t *testing.T) {
	r := newQueueRig(t)
	names := []string{"a", "b", "a.a", "a.b", "b.a", "a.b.c", "c.b.a", "a.a.a.b"}
	for _, name := range names {
		r.put(name, `{}`)
	}
	patterns := []string{
		"#", "*", "*.*", "a.*", "*.a", "#.a", "a.#", "#.b.#", "a.>", "*.b.*", "a.#.b", "d.*", "*.*.*.*.*",
	}
	for _, text := range patterns {
		pattern, err := core.ParsePattern(text)
		r.must(err)
		for _, name := range names {
			r.must(r.publish(name, core.Message{}))
		}
		got := map[string]bool{}
		for _, d := range r.receive(text, api.ReceiveRequest{Max: 100}) {
			got[d.Queue] = true
		}
		for _, name := range names {
			if got[name] != pattern.Match(name) {
				t.Errorf("%s delivered from %s: %t", text, name, got[name])
			}
		}
		r.receive("#", api.ReceiveRequest{Max: 100})
	}
}

func TestAPatternFindsAQueueThatWasPaused(t *testing.T) {
	for _, filter := range []string{"", "true"} {
		r := newQueueRig(t)
		r.put("q", `{"paused":true}`)
		r.must(r.publish("q", emptyMessages(2)...))
		w := r.subscribe("*", api.ReceiveRequest{Filter: filter})
		r.put("q", `{"paused":false}`)
		r.wantSeqs(w.take(1), 1)
		r.wantSeqs(r.receive("*", api.ReceiveRequest{Filter: filter}), 2)
		w.close()
	}
}

func TestAPatternKeepsATemporaryQueueHoweverManyOthersFollow(t *testing.T) {
	r := newQueueRig(t)
	r.put("reply.1", `{"idle_timeout":"10s","lease":"5s"}`)
	r.pass(9 * time.Second)
	r.receive("reply.*", api.ReceiveRequest{})
	for i := range 1000 {
		r.receive(fmt.Sprintf("other%d.*", i), api.ReceiveRequest{})
	}
	r.pass(15*time.Second - 1)
	if !r.exists("reply.1") {
		t.Fatal("the queue went early")
	}
	r.pass(1)
	if r.exists("reply.1") {
		t.Fatal("the queue stays")
	}
}
