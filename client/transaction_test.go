package client_test

import (
	"context"
	"errors"
	"net/http"
	"path"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
)

func TestATransactionIsDoneOnceThoughItsAnswerIsLost(t *testing.T) {
	f := start(t)
	f.publish(f.queue.Target, "acked", "nacked")
	f.publish(f.log.Target, "read")
	receipts := must(f.queue.Receive(f.ctx, client.ReceiveOptions{Max: 2})).Receipts()
	member := f.log.Group("g").Member("m")
	tx := f.losingFirst("transactions").NewTransaction()
	tx.Ack(f.queue, receipts[0])
	tx.Nack(f.queue, client.NackOptions{Release: true}, receipts[1])
	tx.CommitCursor(member, must(member.Poll(f.ctx, client.PollOptions{})).Next)
	tx.Publish(f.log, text("a"))
	tx.Publish(f.log, text("b"))
	tx.Publish(f.queue)
	if info := must(tx.Run(f.ctx)); !info.Duplicate || len(info.Results) != 5 || info.Results[3].Published.Len() != 2 {
		t.Fatalf("got %+v", info)
	}
	f.wantSame(f.stored(), []string{"read", "a", "b"})
	f.wantQueue(1, 0, 0)
	f.wantGroup(2, 1)

	again := f.client.NewTransaction()
	again.CommitOffsets(member, map[int]int64{0: 2})
	again.Ack(f.queue, receipts[0])
	_, err := again.Run(f.ctx)
	f.wantKind(err, client.StaleReceipt)
	f.wantGroup(2, 1)
}

func TestATransactionKeepsMessagesAsTheyAre(t *testing.T) {
	f := start(t)
	sent := []*client.Message{
		{
			Kind: client.JSON, Body: []byte("{ \"n\":1.10,\n\"h\":\"<\"}"), Key: []byte{},
			Headers: map[string]string{"é": "a\nb"}, ID: "i", Route: "r", ContentType: "c", Priority: 3,
		},
		{Kind: client.Bytes, Body: []byte{0, 0xff}},
	}
	tx := f.client.NewTransaction()
	tx.Publish(f.queue, sent...)
	scheduled := &client.Message{DeliverAt: time.Now().Add(time.Hour)}
	tx.Publish(f.queue, &client.Message{Delay: time.Hour, TTL: time.Hour}, scheduled)
	must(tx.Run(f.ctx))
	f.wantQueue(2, 0, 2)
	for d := range must(f.queue.Receive(f.ctx, client.ReceiveOptions{Max: 2})).All {
		if want := sent[d.Seq-1]; !reflect.DeepEqual(&d.Message, want) {
			t.Errorf("got %+v, want %+v", d.Message, want)
		}
	}
	invalid := []*client.Message{
		{Kind: client.JSON, Body: []byte(`1},{"value":2`)}, text("\xff"), {Route: "\xff"},
	}
	for _, bad := range invalid {
		tx := f.client.NewTransaction()
		tx.Publish(f.log, bad)
		_, err := tx.Run(f.ctx)
		f.wantKind(err, client.Invalid)
	}
}

func TestTwoPhasesAcrossARestart(t *testing.T) {
	f := start(t)
	ids := []string{"a/b ?#%", "z"}
	for _, id := range ids {
		tx := f.losingFirst("transactions").Transaction(id)
		tx.Publish(f.log, text(id))
		must(tx.Prepare(f.ctx))
	}
	f.server.Restart()
	f.wantSame(f.stored(), nil)
	var listed []string
	for info, err := range f.client.Transactions(f.ctx) {
		listed = append(listed, must(info, err).ID)
	}
	f.wantSame(listed, ids)
	must(f.losingFirst("commit").Transaction(ids[0]).Commit(f.ctx))
	must(f.client.Transaction("z").Rollback(f.ctx))
	_, err := f.losingFirst("commit").Transaction("z").Commit(f.ctx)
	f.wantKind(err, client.Conflict)
	stored := f.stored()
	state := must(f.client.Transaction("z").Get(f.ctx)).State
	f.wantSame(append(stored, state), []string{ids[0], client.RolledBack})
	_, err = f.client.Transaction("").Run(f.ctx)
	f.wantKind(err, client.Invalid)
}

func TestATransactionThatGivesUpReportsAnUnknownOutcome(t *testing.T) {
	f := start(t)
	var calls atomic.Int64
	tx := f.through(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if calls.Add(1) == 1 {
			loseAnswer(r, forward)
		}
		refuse(w, r, client.Unavailable)
	}).NewTransaction()
	tx.RetryFor = 50 * time.Millisecond
	tx.Publish(f.log, text("x"))
	_, err := tx.Run(f.ctx)
	f.wantKind(err, client.OutcomeUnknown)
}

// copyInto publishes each message's body to a target.
func copyInto(to client.Addressee) client.Processor {
	return func(_ context.Context, d *client.Delivery, ops *client.Ops) error {
		ops.Publish(to, text(string(d.Body)))
		return nil
	}
}

func TestProcessMovesEachMessageOnceThoughAnswersAreLost(t *testing.T) {
	f := start(t)
	f.publish(f.log.Target, numbers(0, 20)...)
	var calls atomic.Int64
	lossy := f.through(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if path.Base(r.URL.Path) != "receive" && calls.Add(1)%3 == 0 {
			loseAnswer(r, forward)
		}
		forward.ServeHTTP(w, r)
	})
	check(lossy.Log("orders").Group("g").Process(f.ctx, client.GroupOptions{Max: 3, Drain: true}, copyInto(f.queue)))
	f.wantGroup(0, 0)
	check(lossy.Queue("jobs").Process(f.ctx, client.ConsumeOptions{Drain: true}, copyInto(f.log)))
	f.wantSame(f.stored(), slices.Concat(numbers(0, 20), numbers(0, 20)))
	f.wantQueue(0, 0, 0)
}

func TestProcessDropsTheResultsOfWhatItHasLost(t *testing.T) {
	f := start(t)
	f.publish(f.log.Target, "x")
	group, calls := f.log.Group("g"), 0
	losingOnce := func(to client.Addressee, lose func(*client.Delivery)) client.Processor {
		return func(ctx context.Context, d *client.Delivery, ops *client.Ops) error {
			calls++
			if calls%2 == 1 {
				lose(d)
			}
			return copyInto(to)(ctx, d, ops)
		}
	}
	asMember := client.GroupOptions{Member: "m", Drain: true}
	check(group.Process(f.ctx, asMember, losingOnce(f.queue, func(*client.Delivery) {
		check(group.Member("m").Leave(f.ctx))
	})))
	check(f.queue.Process(f.ctx, client.ConsumeOptions{Drain: true}, losingOnce(f.log, func(d *client.Delivery) {
		must(f.queue.Nack(f.ctx, client.NackOptions{Release: true}, d.Receipt))
	})))
	f.wantSame(f.stored(), []string{"x", "x"})
	if calls != 4 {
		t.Fatalf("%d calls", calls)
	}
}

func TestProcessLosesNothingToAFailure(t *testing.T) {
	f := start(t)
	f.publish(f.log.Target, "good", "bad")
	group, failure := f.log.Group("g"), errors.New("no")
	process := func(ctx context.Context, d *client.Delivery, ops *client.Ops) error {
		check(copyInto(f.queue)(ctx, d, ops))
		if d.Offset == 1 {
			return failure
		}
		return nil
	}
	f.wantKind(group.Process(f.ctx, client.GroupOptions{}, process), failure)
	f.wantKind(group.Process(f.ctx, client.GroupOptions{}, copyInto(f.client.Queue("absent"))), client.NotFound)
	f.wantGroup(2, 0)
	f.wantQueue(0, 0, 0)

	backoff := client.Backoff{Min: new(client.Duration(5 * time.Minute))}
	must(f.queue.Patch(f.ctx, client.QueueSettings{Backoff: backoff}))
	f.publish(f.queue.Target, "x")
	check(f.queue.Process(f.ctx, client.ConsumeOptions{Drain: true}, copyInto(f.client.Log("absent"))))
	f.wantQueue(0, 0, 1)
}

func TestProcessWaitsForRoom(t *testing.T) {
	f := start(t)
	must(f.queue.Patch(f.ctx, client.QueueSettings{MaxMessages: new(int64(1))}))
	f.publish(f.queue.Target, "in the way")
	f.publish(f.log.Target, "x")
	options := client.GroupOptions{Drain: true, RetryFor: time.Nanosecond, OnError: func(err error) {
		f.wantKind(err, client.QueueFull)
		must(f.queue.Purge(f.ctx, client.Ready, client.Selection{}))
	}}
	check(f.log.Group("g").Process(f.ctx, options, copyInto(f.queue)))
	f.wantSame(bodies(&must(f.queue.Peek(f.ctx, client.PeekOptions{})).Messages), []string{"x"})
}

func TestWaitingForAFeedThatFailsAndIsResumed(t *testing.T) {
	f := start(t)
	f.publish(f.log.Target, "a", "b")
	copied := f.client.Log("copy")
	must(copied.Put(f.ctx, client.LogSettings{}))
	feed := f.client.Feed("f")
	must(feed.Put(f.ctx, client.FeedSettings{
		Log: "orders", To: copied.Destination(), Until: new(client.Latest), Transform: new("int(text)"),
	}))
	if info, err := feed.Wait(f.ctx, client.WaitOptions{}); err == nil || info.Stats.State != client.FeedFailed {
		t.Fatalf("got %+v, %v", info, err)
	}
	must(feed.Patch(f.ctx, client.FeedSettings{}, "transform"))
	must(f.losingFirst("f").Feed("f").Wait(f.ctx, client.WaitOptions{}))
	f.wantSame(bodies(&must(copied.Read(f.ctx, client.ReadOptions{})).Messages), []string{"a", "b"})
}
