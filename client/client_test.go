package client_test

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
)

func TestPutReplacesAndPatchKeeps(t *testing.T) {
	f := start(t)
	queue, minute := f.client.Queue("mail"), new(client.Duration(time.Minute))
	want := func(info *client.QueueInfo, created bool, lease, shortest string, attempts int) {
		t.Helper()
		if info.New != created || info.Lease.String() != lease || info.Backoff.Min.String() != shortest ||
			*info.MaxAttempts != attempts {
			t.Fatalf("got new %v, lease %s, backoff %s, %d attempts",
				info.New, info.Lease, info.Backoff.Min, *info.MaxAttempts)
		}
	}
	settings := client.QueueSettings{Lease: minute, Backoff: client.Backoff{Min: minute}}
	want(must(queue.Put(f.ctx, settings)), true, "1m", "1m", 10)
	want(must(queue.Put(f.ctx, client.QueueSettings{})), false, "1m", "1m", 10)
	want(must(queue.Patch(f.ctx, client.QueueSettings{MaxAttempts: new(0)})), false, "1m", "1m", 0)
	want(must(queue.Patch(f.ctx, client.QueueSettings{}, "backoff.min")), false, "1m", "1s", 0)
	want(must(queue.Put(f.ctx, client.QueueSettings{MaxAttempts: new(3)})), false, "30s", "1s", 3)
	_, err := queue.Patch(f.ctx, client.QueueSettings{}, "leese")
	f.wantKind(err, client.Invalid)
	check(queue.Delete(f.ctx))
	_, err = queue.Get(f.ctx)
	f.wantKind(err, client.NotFound)
}

func TestListsFollowPages(t *testing.T) {
	f := start(t)
	for _, name := range numbers(0, 4) {
		must(f.client.Log(name).Put(f.ctx, client.LogSettings{}))
	}
	paged := f.through(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "max=1000", "max=2", 1)
		forward.ServeHTTP(w, r)
	})
	var names []string
	for info, err := range paged.Logs(f.ctx) {
		names = append(names, must(info, err).Name)
	}
	for info, err := range paged.Queues(f.ctx) {
		names = append(names, must(info, err).Name)
	}
	f.wantSame(names, append(numbers(0, 4), "orders", "jobs"))
}

func TestMessagesComeBackWhole(t *testing.T) {
	f := start(t)
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	sent := []client.Message{
		{Kind: client.JSON, Body: []byte(`{"n":1.10, "big":9007199254740993}`), Key: []byte{}},
		{Body: everyByte, Key: []byte("tenant/7?x"), Headers: map[string]string{"note": "é\n"}},
		{
			Kind: client.Text, Body: []byte{},
			ID: "a", Route: "b", ContentType: "text/csv", ReplyTo: "c", CorrelationID: "d",
		},
	}
	for i := range sent {
		at := must(f.log.Publish(f.ctx, &sent[i]))
		seq := must(f.queue.Publish(f.ctx, &sent[i]))
		if at.Offset != int64(i) || seq.Seq != int64(i+1) {
			t.Fatalf("message %d went to %+v and %+v", i, at, seq)
		}
	}
	page := must(f.log.Read(f.ctx, client.ReadOptions{}))
	received := must(f.queue.Receive(f.ctx, client.ReceiveOptions{Max: 5}))
	for _, messages := range []client.Messages{page.Messages, received.Messages} {
		var got []client.Message
		for delivery := range messages.All {
			got = append(got, delivery.Message)
		}
		if !reflect.DeepEqual(got, sent) {
			t.Fatalf("got %+v, want %+v", got, sent)
		}
	}
}

func TestBatchWithAnIDIsStoredOnce(t *testing.T) {
	f := start(t)
	batch := client.Batch{ID: "import 7&8"}
	batch.Add(text("a"))
	batch.Add(text("b"))
	must(f.log.PublishBatch(f.ctx, &batch))
	again := slices.Collect(must(f.log.PublishBatch(f.ctx, &batch)).All)
	if want := []client.Result{{Duplicate: true}, {Offset: 1, Duplicate: true}}; !reflect.DeepEqual(again, want) {
		t.Fatalf("got %+v, want %+v", again, want)
	}
	batch.Reset()
	must(f.log.PublishBatch(f.ctx, &batch))
	batch.Add(text("c"))
	must(f.log.PublishBatch(f.ctx, &batch))
	f.wantSame(f.stored(), []string{"a", "b", "c"})
}

func TestReadOptions(t *testing.T) {
	f := start(t)
	f.publish(f.log.Target, numbers(0, 5)...)
	page := must(f.log.Read(f.ctx, client.ReadOptions{From: client.AtOffset(1), Partition: new(0), Max: 2}))
	f.wantSame(bodies(&page.Messages), numbers(1, 3))
	page = must(f.log.Read(f.ctx, client.ReadOptions{From: page.Next, MaxBytes: 1}))
	f.wantSame(bodies(&page.Messages), numbers(3, 4))
	page = must(f.log.Read(f.ctx, client.ReadOptions{From: client.AtTime(time.Unix(1, 0))}))
	f.wantSame(bodies(&page.Messages), numbers(0, 5))

	_, err := f.log.Read(f.ctx, client.ReadOptions{From: client.AtOffset(9)})
	f.wantKind(err, client.OffsetOutOfRange)
	var latest int64
	if refusal, _ := errors.AsType[*client.Error](err); !refusal.Detail("latest", &latest) || latest != 5 {
		t.Fatalf("the details are %v", refusal.Details)
	}

	brief, cancel := context.WithTimeout(f.ctx, 20*time.Millisecond)
	defer cancel()
	_, err = f.log.Read(brief, client.ReadOptions{From: client.Latest, Wait: time.Minute})
	f.wantKind(err, context.DeadlineExceeded)
}

func TestSettling(t *testing.T) {
	f := start(t)
	f.publish(f.queue.Target, numbers(0, 4)...)
	held := must(f.queue.Receive(f.ctx, client.ReceiveOptions{Max: 4})).Receipts()
	must(f.queue.Ack(f.ctx, held[0]))
	must(f.queue.Nack(f.ctx, client.NackOptions{Delay: new(time.Hour)}, held[1]))
	must(f.queue.Nack(f.ctx, client.NackOptions{Release: true}, held[2]))
	if settled := must(f.queue.Extend(f.ctx, time.Hour, held...)); settled.Done != 1 || len(settled.Stale) != 3 {
		t.Fatalf("extend answered %+v", settled)
	}
	f.wantQueue(1, 1, 1)
	_, err := f.queue.Ack(f.ctx, held[2])
	f.wantKind(err, client.StaleReceipt)
}

func TestBadAddressesAndNames(t *testing.T) {
	f := start(t)
	for _, address := range []string{"", f.server.NATSURL(), f.server.HTTPURL() + "?x", "http://"} {
		_, err := client.New(address)
		f.wantKind(err, client.Invalid)
	}
	for _, name := range []string{"", "..", "orders/messages", "orders?x", "a b", "a\n"} {
		f.wantKind(f.client.Log(name).Delete(f.ctx), client.Invalid)
	}
	must(f.connect(strings.TrimPrefix(f.server.HTTPURL(), "http://") + "/").Log("orders").Get(f.ctx))
}

func TestFailuresSayWhetherAnythingHappened(t *testing.T) {
	f := start(t)
	cut := f.through(func(_ http.ResponseWriter, r *http.Request, forward http.Handler) { loseAnswer(r, forward) })
	_, err := cut.Log("orders").Publish(f.ctx, text("a"))
	f.wantKind(err, client.OutcomeUnknown)

	foreign := f.through(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { http.NotFound(w, r) })
	_, err = foreign.Log("orders").Get(f.ctx)
	if errors.Is(err, client.NotFound) || !strings.Contains(err.Error(), "not Tandem's") {
		t.Fatalf("another server's 404 became %v", err)
	}

	address := f.server.HTTPURL()
	check(f.server.Close())
	_, err = f.connect(address).Log("orders").Publish(f.ctx, text("a"))
	f.wantKind(err, client.Unavailable)
}
