package client_test

import (
	"context"
	"errors"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/server"
)

func (f *fixture) wantGroup(lag int64, members int) {
	f.Helper()
	if g := must(f.log.Group("g").Get(f.ctx)); g.Lag != lag || len(g.Members) != members {
		f.Fatalf("the group is %+v, want a lag of %d and %d members", g, lag, members)
	}
}

func TestGroupCalls(t *testing.T) {
	f := start(t)
	f.publish(f.log.Target, numbers(0, 6)...)
	group := f.log.Group("g")
	member := group.Member("m")
	first := must(member.Poll(f.ctx, client.PollOptions{Max: 2, From: client.AtOffset(1)}))
	second := must(member.Poll(f.ctx, client.PollOptions{Max: 2, After: first.Next}))
	f.wantSame(append(bodies(&first.Messages), bodies(&second.Messages)...), numbers(1, 5))
	f.wantGroup(5, 1)
	must(member.Commit(f.ctx, first.Next))
	f.wantGroup(3, 1)
	must(member.CommitOffsets(f.ctx, map[int]int64{0: 4}))
	f.wantGroup(2, 1)
	must(group.Seek(f.ctx, client.Earliest, nil))
	_, err := member.Commit(f.ctx, second.Next)
	f.wantKind(err, client.StaleCommit)
	check(member.Leave(f.ctx))
	_, err = member.Heartbeat(f.ctx)
	f.wantKind(err, client.NotFound)
	var names []string
	for info, err := range f.log.Groups(f.ctx) {
		names = append(names, must(info, err).Name)
	}
	f.wantSame(names, []string{"g"})
	check(group.Delete(f.ctx))
	f.wantKind(group.Delete(f.ctx), client.NotFound)
}

func TestAGroupCarriesCommitsOnItsPollsAndRepeatsLostOnes(t *testing.T) {
	f := start(t)
	f.publish(f.log.Target, numbers(0, 25)...)
	var calls atomic.Int64
	proxied := f.through(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if path.Base(r.URL.Path) == "commit" {
			t.Error("a separate commit")
		}
		if calls.Add(1)%2 == 1 {
			loseAnswer(r, forward)
		}
		forward.ServeHTTP(w, r)
	})
	var got []string
	check(proxied.Log("orders").Group("g").Consume(f.ctx, client.GroupOptions{Max: 10, Drain: true}, collectInto(&got)))
	f.wantSame(got, numbers(0, 25))
	f.wantGroup(0, 0)
}

func TestAGroupCommitsOnlyWhatWasHandled(t *testing.T) {
	f := start(t)
	f.publish(f.log.Target, numbers(0, 10)...)
	group, failure := f.log.Group("g"), errors.New("no")
	var got []string
	until := func(last string, stop func() error) func(context.Context, *client.Delivery) error {
		return func(ctx context.Context, d *client.Delivery) error {
			if string(d.Body) == last {
				return stop()
			}
			return collectInto(&got)(ctx, d)
		}
	}
	f.wantKind(group.Consume(f.ctx, client.GroupOptions{}, until("2", func() error { return failure })), failure)
	err := group.Consume(f.ctx, client.GroupOptions{}, until("4", func() error { panic("boom") }))
	if err == nil || !strings.Contains(err.Error(), "boom") {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(f.ctx)
	check(group.Consume(ctx, client.GroupOptions{}, until("6", func() error { cancel(); return ctx.Err() })))
	failBatch := func(context.Context, *client.Messages) error { return failure }
	f.wantKind(group.ConsumeBatches(f.ctx, client.GroupOptions{}, failBatch), failure)
	check(group.Consume(f.ctx, client.GroupOptions{Limit: 3}, collectInto(&got)))
	f.wantSame(got, numbers(0, 9))
	f.wantGroup(1, 0)
}

func TestASeekOutlivesTheCommitOfAnEarlierPoll(t *testing.T) {
	for _, stops := range []bool{false, true} {
		f := start(t)
		f.publish(f.log.Target, numbers(0, 6)...)
		group := f.log.Group("g")
		ctx, cancel := context.WithCancel(f.ctx)
		var got []string
		options := client.GroupOptions{From: client.AtOffset(3), Drain: true}
		options.OnError = func(err error) { f.wantKind(err, client.StaleCommit) }
		check(group.Consume(ctx, options, func(_ context.Context, d *client.Delivery) error {
			got = append(got, string(d.Body))
			if len(got) == 1 {
				must(group.Seek(f.ctx, client.Earliest, nil))
				if stops {
					cancel()
				}
			}
			return nil
		}))
		cancel()
		if stops {
			f.wantGroup(6, 0)
		} else {
			f.wantSame(got, slices.Concat(numbers(3, 6), numbers(0, 6)))
		}
	}
}

func TestAGroupHeartbeatsAndStopsAtALostSession(t *testing.T) {
	const session = 45 * time.Millisecond
	clock := clocktest.New()
	f := start(t, func(c *server.Config) { c.Clock = clock })
	f.publish(f.log.Target, numbers(0, 4)...)
	proxied, beaten := f.watching("heartbeat")
	var got []string
	options := client.GroupOptions{Member: "slow", Session: session, Drain: true}
	check(proxied.Log("orders").Group("g").Consume(f.ctx, options, func(_ context.Context, d *client.Delivery) error {
		got = append(got, string(d.Body))
		if len(got) > 1 {
			return nil
		}
		for range 4 {
			beaten()
			clock.Advance(session * 2 / 3)
			f.wantGroup(4, 1)
		}
		check(f.log.Group("g").Member("slow").Leave(f.ctx))
		must(f.log.Group("g").Member("other").Poll(f.ctx, client.PollOptions{}))
		beaten()
		return nil
	}))
	f.wantSame(got, []string{"0"})
	f.wantGroup(4, 1)
}

func TestAGroupTellsOfSkippedOffsets(t *testing.T) {
	f := start(t)
	f.publish(f.log.Target, numbers(0, 5)...)
	group, refusal := f.log.Group("g"), errors.New("a gap")
	check(group.Consume(f.ctx, client.GroupOptions{Limit: 1}, collectInto(new([]string))))
	must(f.log.Truncate(f.ctx, client.Latest, nil))
	var gaps []int64
	for _, answer := range []error{refusal, nil, nil} {
		options := client.GroupOptions{Drain: true}
		options.OnSkip = func(offsets int64) error {
			gaps = append(gaps, offsets)
			return answer
		}
		f.wantKind(group.Consume(f.ctx, options, nil), answer)
	}
	if !slices.Equal(gaps, []int64{4, 4}) {
		t.Fatalf("heard of gaps %v", gaps)
	}
}

func TestMembersComeAndGoThroughARestartAndRepeatNothing(t *testing.T) {
	const total = 600
	f := start(t)
	must(f.log.Patch(f.ctx, client.LogSettings{Partitions: new(6)}))
	f.publish(f.log.Target, numbers(0, total)...)
	var members sync.WaitGroup
	seen := make(chan string)
	join := func() context.CancelFunc {
		ctx, cancel := context.WithCancel(f.ctx)
		members.Go(func() {
			handle := func(ctx context.Context, d *client.Delivery) error {
				select {
				case seen <- string(d.Body):
					return nil
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			check(f.log.Group("g").Consume(ctx, client.GroupOptions{Max: 7}, handle))
		})
		return cancel
	}
	running, got := []context.CancelFunc{join(), join()}, map[string]bool{}
	for i := 1; i <= total; i++ {
		got[await(f, seen)] = true
		if i == total/2 {
			f.server.Restart()
		} else if i%50 == 0 {
			running[0]()
			running = append(running[1:], join())
		}
	}
	for _, cancel := range running {
		cancel()
	}
	members.Wait()
	if len(got) != total {
		t.Fatalf("%d of %d deliveries were repeats", total-len(got), total)
	}
	f.wantGroup(0, 0)
}

func TestAPollThatArrivesAfterTheLeaveStrandsNoPartition(t *testing.T) {
	f := start(t)
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	var polls atomic.Int64
	left, polled := make(chan struct{}, 1), make(chan struct{})
	proxied := f.through(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if path.Base(r.URL.Path) == "leave" {
			defer signal(left)
		} else if polls.Add(1) == 2 {
			defer close(polled)
			cancel()
			<-left
			r = r.WithContext(f.ctx)
		}
		forward.ServeHTTP(w, r)
	})
	check(proxied.Log("orders").Group("g").Consume(ctx, client.GroupOptions{}, nil))
	f.publish(f.log.Target, "ends a poll that still waits")
	await(f, polled)
	f.wantGroup(1, 0)
}
