package demo_test

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/demo"
	"github.com/tandem-mq/tandem/server/servertest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline, tick := time.Now().Add(time.Minute), time.Tick(20*time.Millisecond); !holds(); <-tick {
		if time.Now().After(deadline) {
			t.Fatalf("never saw %s", what)
		}
	}
}

type warnings struct {
	sync.Mutex
	text strings.Builder
}

func (w *warnings) Write(line []byte) (int, error) {
	w.Lock()
	defer w.Unlock()
	return w.text.Write(line)
}

func (w *warnings) String() string {
	w.Lock()
	defer w.Unlock()
	return w.text.String()
}

func runShop(t *testing.T) (*client.Client, *warnings) {
	t.Parallel()
	tandem, said := must(client.New(servertest.Start(t).HTTPURL())), &warnings{}
	shop := must(demo.Open(t.Context(), tandem, slog.New(slog.NewTextHandler(said, nil))))
	var running sync.WaitGroup
	running.Go(func() { shop.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return tandem, said
}

func TestTheShopShowsEveryPartOfTheProduct(t *testing.T) {
	tandem, said := runShop(t)
	ctx := t.Context()
	for queue, want := range map[string]string{
		"payments":      "max_attempts: the bank declined order 1006: the card has expired",
		"shipping":      "rejected: the carrier refused order 1015: the address has no postcode",
		"mail.receipts": "transform_failed: ",
	} {
		await(t, want, func() bool {
			for letter := range must(tandem.Queue(queue).Peek(ctx, client.PeekOptions{State: client.Dead})).All {
				return strings.HasPrefix(letter.Standing.Dead.Reason+": "+letter.Standing.Dead.Detail, want)
			}
			return false
		})
	}
	for _, queue := range []string{"payments", "shipping", "mail.receipts"} {
		await(t, "acks in "+queue, func() bool { return must(tandem.Queue(queue).Get(ctx)).Stats.Acked > 0 })
	}
	await(t, "two members that share the orders", func() bool {
		group, err := tandem.Log("orders").Group("analytics").Get(ctx)
		return err == nil && len(group.Members) == 2 && group.Partitions[0].Committed > 0
	})
	await(t, "every binding in use, and orders beyond the opening ones", func() bool {
		for binding, err := range tandem.Exchange("shop").Bindings(ctx) {
			if matched := must(binding, err).Stats.Matched; matched == 0 || binding.Name == "charge" && matched <= 40 {
				return false
			}
		}
		return true
	})
	if lag := must(tandem.Log("orders").Group("warehouse").Get(ctx)).Lag; lag == 0 {
		t.Error("the warehouse does not lag")
	}
	if delayed := must(tandem.Queue("mail.reminders").Get(ctx)).Stats.Delayed; delayed == 0 {
		t.Error("no reminder is delayed")
	}
	if state := must(tandem.Transaction("refund-1001").Get(ctx)).State; state != client.Prepared {
		t.Errorf("the refund is %s", state)
	}
	if said.String() != "" {
		t.Errorf("an undisturbed shop warned: %s", said)
	}
}

func TestAllThatTheShopStoresHasALimit(t *testing.T) {
	tandem, _ := runShop(t)
	stores := 0
	for log, err := range tandem.Logs(t.Context()) {
		stores++
		if must(log, err).MaxBytes == nil {
			t.Errorf("the log %s can grow for ever", log.Name)
		}
	}
	for queue, err := range tandem.Queues(t.Context()) {
		stores++
		if must(queue, err).MaxMessages == nil || queue.DeadTTL == nil {
			t.Errorf("the queue %s can grow for ever", queue.Name)
		}
	}
	if stores == 0 {
		t.Error("the shop has no logs or queues")
	}
}

func TestAWorkerOutlivesAVisitorWhoDeletesItsQueue(t *testing.T) {
	tandem, said := runShop(t)
	ctx, payments := t.Context(), tandem.Queue("payments")
	if err := payments.DeleteCascade(ctx); err != nil {
		t.Fatal(err)
	}
	await(t, "a warning", func() bool { return strings.Contains(said.String(), "part=payments") })
	must(payments.Put(ctx, client.QueueSettings{MaxAttempts: new(1)}))
	must(payments.Publish(ctx, &client.Message{Kind: client.Text, Body: []byte("hello")}))
	await(t, "the worker refuse what is no order", func() bool { return must(payments.Get(ctx)).Stats.Dead == 1 })
}
