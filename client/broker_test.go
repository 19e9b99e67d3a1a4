package client_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
)

func TestPeekPurgeAndRedrive(t *testing.T) {
	f := start(t)
	f.publish(f.queue.Target, numbers(0, 5)...)
	received := must(f.queue.Receive(f.ctx, client.ReceiveOptions{Max: 4}))
	must(f.queue.Nack(f.ctx, client.NackOptions{Dead: true, Reason: "bad"}, received.Receipts()...))
	first := must(f.queue.Peek(f.ctx, client.PeekOptions{State: client.Dead, Filter: `text != "0"`, Max: 2}))
	var got []string
	for d := range must(f.queue.Peek(f.ctx, client.PeekOptions{State: client.Dead, After: *first.Next})).All {
		got = append(got, fmt.Sprint(d.Seq, d.Standing.State, " ", d.Standing.Dead.Detail))
	}
	f.wantSame(append(bodies(&first.Messages), got...), []string{"1", "2", "4dead bad"})

	var none []int64
	f.wantSame([]string{fmt.Sprint(
		must(f.queue.Purge(f.ctx, client.AllStates, client.BySeq(none...))).Done,
		must(f.queue.Redrive(f.ctx, client.BySeq(none...))).Done,
		must(f.queue.Redrive(f.ctx, client.Selection{Filter: `text == "1"`})).Done,
		must(f.queue.Purge(f.ctx, client.Dead, client.BySeq(1))).Done,
		must(f.queue.Redrive(f.ctx, client.Selection{})).Done,
	)}, []string{"0 0 1 1 2"})
	f.wantQueue(4, 0, 0)
}

// events makes an exchange that sends the route "job" to the fixture's queue.
func (f *fixture) events(settings client.ExchangeSettings) *client.Exchange {
	events := f.client.Exchange("events")
	must(events.Put(f.ctx, settings))
	must(events.Binding("jobs").Put(f.ctx, client.BindingSettings{To: f.queue.Destination(), Pattern: new("job")}))
	return events
}

func TestBindingsAndCascade(t *testing.T) {
	f := start(t)
	events := f.events(client.ExchangeSettings{})
	patched := must(events.Binding("jobs").Patch(f.ctx, client.BindingSettings{Filter: new("true")}, "pattern"))
	if patched.Pattern != nil || patched.To.Queue != "jobs" {
		t.Fatalf("the binding is %+v", patched)
	}
	routed := must(events.Publish(f.ctx, text("x"))).Routed
	if len(routed) != 1 || routed[0].Name != "jobs" || routed[0].Position != 1 {
		t.Fatalf("routed to %+v", routed)
	}
	f.wantKind(f.queue.Delete(f.ctx), client.Conflict)
	check(f.queue.DeleteCascade(f.ctx))
	for binding, err := range events.Bindings(f.ctx) {
		t.Errorf("left %v, %v", binding, err)
	}
}

func TestAnExchangesProducerAccountsForEveryMessage(t *testing.T) {
	outcomes := map[string]string{
		"count": "100 stored, 10 unrouted, 0 failed", "reject": "90 stored, 0 unrouted, 10 failed",
	}
	for unrouted, want := range outcomes {
		f := start(t)
		f.events(client.ExchangeSettings{Unrouted: &unrouted})
		producer := f.losingFirst("batch").Exchange("events").NewProducer(client.ProducerOptions{})
		for i := range 100 {
			message := text(strconv.Itoa(i))
			if i%10 != 9 {
				message.Route = "job"
			}
			if pending := must(producer.Send(f.ctx, message)); i == 0 {
				must(pending.Wait(f.ctx))
			}
		}
		err, s := producer.Close(f.ctx), producer.Stats()
		counts := fmt.Sprintf("%d stored, %d unrouted, %d failed", s.Stored, s.Unrouted, s.Failed)
		f.wantSame([]string{counts}, []string{want})
		if errors.Is(err, client.Unroutable) != (s.Failed > 0) {
			t.Errorf("Close returned %v", err)
		}
		f.wantQueue(90, 0, 0)
	}
}

func TestAProducerFillsAQueueToItsLimit(t *testing.T) {
	f := start(t)
	must(f.queue.Patch(f.ctx, client.QueueSettings{MaxMessages: new(int64(37))}))
	sent, calls := make(chan struct{}), make(chan struct{}, 1000)
	producer := f.through(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		<-sent
		signal(calls)
		forward.ServeHTTP(w, r)
	}).Queue("jobs").NewProducer(client.ProducerOptions{})
	for _, body := range numbers(0, 1000) {
		must(producer.Send(f.ctx, text(body)))
	}
	close(sent)
	f.wantKind(producer.Close(f.ctx), client.QueueFull)
	f.wantSame(bodies(&must(f.queue.Peek(f.ctx, client.PeekOptions{})).Messages), numbers(0, 37))
	if len(calls) > 50 {
		t.Errorf("a full queue cost %d calls", len(calls))
	}
}

// echo answers the fixture's queue until the test ends.
func (f *fixture) echo() {
	ctx, cancel := context.WithCancel(f.ctx)
	ended := background(func() error {
		reply := func(_ context.Context, request *client.Delivery, ops *client.Ops) error {
			ops.Reply(request, text("re "+string(request.Body)))
			return nil
		}
		return f.queue.Process(ctx, client.ConsumeOptions{Workers: 4}, reply)
	})
	f.Cleanup(func() { cancel(); check(<-ended) })
}

func TestEachRequestGetsItsOwnAnswerThroughARestart(t *testing.T) {
	f := start(t)
	f.echo()
	requester := must(f.client.NewRequester(f.ctx))
	for range 2 {
		var callers sync.WaitGroup
		for _, body := range numbers(0, 20) {
			callers.Go(func() {
				if answer := must(requester.Request(f.ctx, f.queue, text(body))); string(answer.Body) != "re "+body {
					t.Errorf("%s was answered with %s", body, answer.Body)
				}
			})
		}
		callers.Wait()
		f.server.Restart()
	}
	check(requester.Close(f.ctx))
	for queue, err := range f.client.Queues(f.ctx) {
		f.wantSame([]string{must(queue, err).Name}, []string{"jobs"})
	}
}

func TestRequestsThatGetNoAnswer(t *testing.T) {
	f := start(t)
	requester := must(f.client.NewRequester(f.ctx))
	_, err := requester.Request(f.ctx, f.events(client.ExchangeSettings{}), text("no route"))
	f.wantKind(err, client.Unroutable)

	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	var requests [2]<-chan error
	for i, ctx := range []context.Context{ctx, f.ctx} {
		requests[i] = background(func() error { _, err := requester.Request(ctx, f.queue, text("x")); return err })
		must(f.queue.Receive(f.ctx, client.ReceiveOptions{Wait: time.Minute}))
	}
	cancel()
	if await(f, requests[0]) == nil {
		t.Error("a cancelled request succeeded")
	}
	check(requester.Close(f.ctx))
	if await(f, requests[1]) == nil {
		t.Error("a request outlived Close")
	}

	// An answer to a requester that has gone is dropped, and its request is done.
	must(f.queue.Purge(f.ctx, client.AllStates, client.Selection{}))
	must(f.queue.Publish(f.ctx, &client.Message{ReplyTo: "reply.gone"}))
	reply := func(_ context.Context, request *client.Delivery, ops *client.Ops) error {
		ops.Reply(request, text("late"))
		return nil
	}
	check(f.queue.Process(f.ctx, client.ConsumeOptions{Drain: true}, reply))
	f.wantQueue(0, 0, 0)
}

func TestARequesterMakesItsQueueAgain(t *testing.T) {
	f := start(t)
	f.echo()
	made := make(chan string, 2)
	requester := must(f.through(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		forward.ServeHTTP(w, r)
		if r.Method == http.MethodPut {
			made <- r.URL.Path[len("/v1/queues/"):]
		}
	}).NewRequester(f.ctx))
	check(f.client.Queue(await(f, made)).Delete(f.ctx))
	await(f, made)
	f.wantSame([]string{string(must(requester.Request(f.ctx, f.queue, text("x"))).Body)}, []string{"re x"})
	check(requester.Close(f.ctx))
}
