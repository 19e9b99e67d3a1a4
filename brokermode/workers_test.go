package brokermode_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// worker is a subscription that is read in the background, as a socket's is.
type worker struct {
	*queueRig
	subscription *brokermode.Subscription
	answers      chan []api.Delivery
	stop         context.CancelFunc
}

func (r *queueRig) subscribe(name string, request api.ReceiveRequest) *worker {
	request.Name = name
	subscription, err := r.engine.NewSubscription(&request)
	r.must(err)
	r.must(r.store.Do(subscription.Start))
	ctx, stop := context.WithCancel(context.Background())
	w := &worker{queueRig: r, subscription: subscription, answers: make(chan []api.Delivery, 1000), stop: stop}
	go func() {
		defer close(w.answers)
		for answer, err := subscription.Next(ctx); err == nil; answer, err = subscription.Next(ctx) {
			w.answers <- deliveriesOf(&answer.Messages)
		}
	}()
	return w
}

// take waits for count messages.
func (w *worker) take(count int) (got []api.Delivery) {
	w.Helper()
	for len(got) < count {
		select {
		case answer := <-w.answers:
			got = append(got, answer...)
		case <-time.After(time.Minute):
			w.Fatalf("got %d messages, want %d", len(got), count)
		}
	}
	return got
}

func (w *worker) close() {
	w.stop()
	for open := true; open; {
		_, open = <-w.answers
	}
	w.must(w.store.Do(func(tx *store.Tx) error {
		w.subscription.Close(tx)
		return nil
	}))
}

// ack takes stale receipts too.
func (r *queueRig) ack(deliveries ...api.Delivery) {
	request := api.AckRequest{Target: api.Target{Name: "#"}}
	for _, d := range deliveries {
		request.Receipts = append(request.Receipts, d.Receipt)
	}
	err := r.store.Do(func(tx *store.Tx) error {
		_, err := r.engine.Ack(tx, &request)
		return err
	})
	if !errors.Is(err, core.StaleReceipt) {
		r.must(err)
	}
}

func (r *queueRig) wantAckedAndDead(name string, acked, dead int64) {
	r.Helper()
	if stats := r.stats(name); stats.Acked != acked || stats.Dead != dead {
		r.Fatalf("%s has %+v, want %d acked and %d dead", name, stats, acked, dead)
	}
}

func emptyMessages(count int) []core.Message { return make([]core.Message, count) }

func eachWayToAsk(t *testing.T, test func(r *queueRig, name, filter string)) {
	for _, name := range []string{"jobs.a", "jobs.*"} {
		for _, filter := range []string{"", "true"} {
			title := fmt.Sprintf("%s with filter %q", name, filter)
			t.Run(title, func(t *testing.T) { test(newQueueRig(t), name, filter) })
		}
	}
}

func TestASteadyWorkerKeepsItsPrefetchedLeases(t *testing.T) {
	eachWayToAsk(t, func(r *queueRig, name, filter string) {
		r.put("jobs.a", `{"lease":"3s"}`)
		r.must(r.publish("jobs.a", emptyMessages(100)...))
		w := r.subscribe(name, api.ReceiveRequest{Max: 100, Filter: filter})
		defer w.close()
		for _, d := range w.take(100) {
			r.pass(100 * time.Millisecond)
			r.ack(d)
		}
		r.wantAckedAndDead("jobs.a", 100, 0)
	})
}

func TestAnAckRenewsLaterLeasesInOtherQueuesAndNoEarlierOnes(t *testing.T) {
	r := newQueueRig(t)
	w := r.subscribe("jobs.*", api.ReceiveRequest{Max: 10})
	defer w.close()
	var got []api.Delivery
	for _, name := range []string{"jobs.a", "jobs.b"} {
		r.put(name, `{"lease":"3s","max_attempts":1}`)
		r.must(r.publish(name, emptyMessages(3)...))
		got = append(got, w.take(3)...)
	}
	r.pass(2 * time.Second)
	r.ack(got[1])
	r.pass(3*time.Second - 1)
	r.wantAckedAndDead("jobs.a", 1, 1)
	r.wantAckedAndDead("jobs.b", 0, 0)
	r.pass(1)
	r.wantAckedAndDead("jobs.a", 1, 2)
	r.wantAckedAndDead("jobs.b", 0, 3)
}

func TestAWorkerThatOnceFellBehindCatchesUp(t *testing.T) {
	r := newQueueRig(t)
	r.put("q", `{"lease":"3s"}`)
	r.must(r.publish("q", emptyMessages(100)...))
	w := r.subscribe("q", api.ReceiveRequest{Max: 100})
	defer w.close()
	inbox := w.take(100)
	r.pass(3 * time.Second)
	for _, d := range append(inbox, w.take(100)...) {
		r.pass(100 * time.Millisecond)
		r.ack(d)
	}
	r.wantAckedAndDead("q", 100, 0)
}

func TestOnlyTheMessageThatCrashesASubscriberDies(t *testing.T) {
	for _, attempts := range []int{2, 3} {
		eachWayToAsk(t, func(r *queueRig, name, filter string) {
			r.put("jobs.a", fmt.Sprintf(`{"max_attempts":%d}`, attempts))
			r.must(r.publish("jobs.a", emptyMessages(20)...))
			for _, count := range append(slices.Repeat([]int{20}, attempts-1), 1) {
				w := r.subscribe(name, api.ReceiveRequest{Max: 100, Filter: filter})
				w.take(count)
				w.close()
			}
			r.wantAckedAndDead("jobs.a", 0, 1)
			w := r.subscribe(name, api.ReceiveRequest{Max: 100, Filter: filter})
			defer w.close()
			for range 19 {
				got := w.take(1)
				if leased := r.stats("jobs.a").Leased; leased != 1 {
					r.Fatalf("a last attempt is one of %d leases", leased)
				}
				r.ack(got...)
			}
			r.wantAckedAndDead("jobs.a", 19, 1)
		})
	}
}

func TestLastAttemptsStayAloneAcrossRestarts(t *testing.T) {
	eachWayToAsk(t, func(r *queueRig, name, filter string) {
		r.put("jobs.a", `{"max_attempts":2,"lease":"3s"}`)
		r.must(r.publish("jobs.a", emptyMessages(3)...))
		request := api.ReceiveRequest{Max: 100, Filter: filter}
		r.wantSeqs(r.receive(name, request), 1, 2, 3)
		r.restart()
		r.pass(3 * time.Second)
		r.restart()
		r.must(r.publish("jobs.a", emptyMessages(2)...))
		for seq := range int64(3) {
			r.wantSeqs(r.receive(name, request), seq+1)
		}
		r.wantSeqs(r.receive(name, request), 4, 5)
	})
}

// soloBehindABusyWorker leaves jobs.a with one message on its last attempt. The worker holds one message of jobs.b,
// which has another.
func soloBehindABusyWorker(r *queueRig, filter string) (*worker, []api.Delivery) {
	r.put("jobs.a", `{"max_attempts":2,"lease":"3s"}`)
	r.put("jobs.b", `{"lease":"1h"}`)
	r.must(r.publish("jobs.a", emptyMessages(2)...))
	lost := r.receive("jobs.a", api.ReceiveRequest{Max: 2})
	r.must(r.publish("jobs.b", emptyMessages(1)...))
	w := r.subscribe("jobs.*", api.ReceiveRequest{Max: 10, Filter: filter})
	held := w.take(1)
	r.pass(3 * time.Second)
	r.ack(lost[1])
	r.must(r.publish("jobs.b", emptyMessages(1)...))
	return w, held
}

func TestABusyQueueDoesNotStarveALastAttemptInAnother(t *testing.T) {
	r := newQueueRig(t)
	w, held := soloBehindABusyWorker(r, "")
	defer w.close()
	for _, want := range []string{"jobs.a", "jobs.b"} {
		r.ack(held...)
		held = w.take(1)
		if len(held) != 1 || held[0].Queue != want {
			t.Fatalf("got %+v, want one message of %s", held, want)
		}
	}
}

func TestAWorkerGoesOnWhenAnotherTakesTheLastAttempt(t *testing.T) {
	for _, filter := range []string{"", "true"} {
		r := newQueueRig(t)
		w, _ := soloBehindABusyWorker(r, filter)
		r.wantSeqs(r.receive("jobs.a", api.ReceiveRequest{}), 1)
		r.wantSeqs(w.take(1), 2)
		w.close()
	}
}

func TestAWaiterThatWasPassedOverGetsWhatFollowsALastAttempt(t *testing.T) {
	r := newQueueRig(t)
	r.put("q", `{"max_attempts":2,"lease":"3s"}`)
	r.must(r.publish("q", emptyMessages(3)...))
	r.receive("q", api.ReceiveRequest{Consumer: "busy", Lease: api.Duration(time.Hour)})
	lost := r.receive("q", api.ReceiveRequest{Max: 2})
	r.put("q", `{"max_attempts":2,"paused":true}`)
	r.pass(3 * time.Second)
	r.ack(lost[1])
	r.must(r.publish("q", emptyMessages(1)...))
	for _, consumer := range []string{"busy", "idle"} {
		request := api.ReceiveRequest{Target: api.Target{Name: "q"}, Consumer: consumer}
		request.Wait = api.Duration(time.Minute)
		r.engine.Receive(&request)
	}
	r.put("q", `{"max_attempts":2,"paused":false}`)
	r.tick()
	if counts := r.counts(); counts.Ready != 0 || counts.Leased != 3 {
		t.Fatalf("the queue has %+v while a consumer waits", counts)
	}
}
