package brokermode_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

func (r *queueRig) wantSeqs(got []api.Delivery, want ...int64) {
	var seqs []int64
	for _, d := range got {
		seqs = append(seqs, d.Seq)
	}
	r.Helper()
	if !slices.Equal(seqs, want) {
		r.Fatalf("got seqs %v, want %v", seqs, want)
	}
}

func (r *queueRig) exists(name string) bool {
	return !errors.Is(r.inQueue(name, func(*store.Tx, *brokermode.Queue) error { return nil }), core.NotFound)
}

func TestRedrivingPartsOfAKeyStrandsNone(t *testing.T) {
	r := newQueueRig(t)
	r.put("q", `{"ordered":true}`)
	noTTL, brief := core.Message{Key: []byte("k")}, core.Message{Key: []byte("k"), TTL: time.Second}
	r.must(r.publish("q", noTTL, brief, brief, brief))
	r.pass(time.Second)
	for _, seqs := range [][]int64{{2, 4}, {3}} {
		_, err := r.engine.Redrive(t.Context(), &api.RedriveRequest{Target: api.Target{Name: "q"}, Seqs: seqs})
		r.must(err)
	}
	var ack []api.Receipt
	for seq := range int64(4) {
		got := r.receive("q", api.ReceiveRequest{Max: 10, Ack: ack})
		r.wantSeqs(got, seq+1)
		ack = []api.Receipt{got[0].Receipt}
	}
}

func TestAFilterKeepsTheOrderOfMessagesWithDifferentTerms(t *testing.T) {
	r := newQueueRig(t)
	r.put("q", `{}`)
	r.must(r.publish("q", slices.Repeat([]core.Message{{}, {TTL: time.Hour}}, 3)...))
	r.wantSeqs(r.receive("q", api.ReceiveRequest{Max: 2, Filter: "true"}), 1, 2)
	r.wantSeqs(r.receive("q", api.ReceiveRequest{Max: 10, Filter: "true"}), 3, 4, 5, 6)
}

func TestAFilteredReceiveEndsWhileOthersKeepPublishing(t *testing.T) {
	r := newQueueRig(t)
	r.put("q", `{}`)
	// Each sync is followed by a publish, so that there is always something new to look at.
	left := 1000
	var publishAgain func(*store.Tx, *brokermode.Queue) error
	publishAgain = func(tx *store.Tx, q *brokermode.Queue) error {
		left--
		if left > 0 {
			tx.OnDurable(func() { tx.Must(publishAgain(tx, q)) })
		}
		return r.enqueue(tx, q, core.Message{})
	}
	r.must(r.inQueue("q", publishAgain))
	receiving := r.engine.Receive(&api.ReceiveRequest{Target: api.Target{Name: "q"}, Filter: "key == 'none'"})
	r.stats("q") // so that no sync is under way
	_, err := receiving.Finish(t.Context())
	r.must(err)
	r.must(r.store.Do(func(*store.Tx) error {
		if left <= 0 {
			t.Error("the receive ended only when the publisher did")
		}
		left = 0
		return nil
	}))
}

func TestTimersGoOnWhileTheClockIsSetBack(t *testing.T) {
	r := newQueueRig(t)
	r.put("q", `{}`)
	r.must(r.publish("q", core.Message{Delay: time.Microsecond}))
	r.clock.Jump(-time.Hour)
	if rest := r.tick(); rest != time.Microsecond {
		t.Fatalf("the timers rest for %v before a delay of 1µs ends", rest)
	}
	r.clock.Advance(time.Microsecond)
	if rest := r.tick(); rest < time.Second {
		t.Fatalf("the timers wake every %v for an hour", rest)
	}
	r.wantSeqs(r.receive("q", api.ReceiveRequest{}), 1)
}

func TestANewIdleTimeoutCountsFromWhenItIsSet(t *testing.T) {
	r := newQueueRig(t)
	r.put("q", `{}`)
	r.pass(time.Hour)
	r.put("q", `{"idle_timeout":"1m"}`)
	r.pass(time.Minute - 1)
	if !r.exists("q") {
		t.Fatal("the queue went early")
	}
	r.pass(1)
	if r.exists("q") {
		t.Fatal("the queue stays")
	}
}

func TestAPatternsConsumerKeepsATemporaryQueueBetweenItsCalls(t *testing.T) {
	for _, filter := range []string{"", "true"} {
		r := newQueueRig(t)
		r.put("reply.1", `{"idle_timeout":"10s","lease":"5s"}`)
		r.pass(9 * time.Second)
		r.receive("reply.*", api.ReceiveRequest{Filter: filter})
		r.pass(14 * time.Second)
		if !r.exists("reply.1") {
			t.Fatal("the queue went between two receives")
		}
		request := api.ReceiveRequest{Target: api.Target{Name: "reply.*"}, Filter: filter}
		request.Wait = api.Duration(time.Minute)
		waiting := r.engine.Receive(&request)
		r.pass(time.Minute)
		_, err := waiting.Finish(t.Context())
		r.must(err)
		r.pass(14 * time.Second)
		if !r.exists("reply.1") {
			t.Fatal("the queue went after a long wait")
		}
		r.pass(time.Second)
		if r.exists("reply.1") {
			t.Fatal("the queue stays")
		}
	}
}

func TestAFewSurvivorsDoNotKeepTheirBatches(t *testing.T) {
	r := newQueueRig(t)
	r.put("q", `{"lease":"1h"}`)
	r.must(r.publish("q", slices.Repeat([]core.Message{{Body: make([]byte, 1000)}}, 200)...))
	var ack []api.Receipt
	for _, d := range r.receive("q", api.ReceiveRequest{Max: 200})[1:] {
		ack = append(ack, d.Receipt)
	}
	r.receive("q", api.ReceiveRequest{Ack: ack})
	r.pass(time.Minute)
	r.reclaim()
	snapshot := r.store.Snapshot()
	defer snapshot.Close()
	if use, err := snapshot.Use(1); err != nil || use.References != 0 {
		t.Fatalf("one message keeps the batch: %+v, %v", use, err)
	}
	r.wantSeqs(r.peek("q", api.PeekRequest{}), 1)
}

func TestASubscriberFromBeforeARestartHoldsAnExclusiveQueueOnlyByItsLeases(t *testing.T) {
	r := newQueueRig(t)
	r.put("q", `{"exclusive":true}`)
	r.must(r.publish("q", core.Message{}, core.Message{}))
	subscription, err := r.engine.NewSubscription(&api.ReceiveRequest{Target: api.Target{Name: "q"}})
	r.must(err)
	r.must(r.store.Do(subscription.Start))
	held, err := subscription.Next(t.Context())
	r.must(err)
	r.restart()
	r.wantSeqs(r.receive("q", api.ReceiveRequest{Consumer: "next"}))
	r.wantSeqs(r.receive("q", api.ReceiveRequest{Consumer: "next", Ack: held.Receipts()}), 2)
}
