package client_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tandem-mq/tandem/client"
)

type recorder struct {
	mu   sync.Mutex
	urls []string
}

func (r *recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.urls = append(r.urls, request.URL.String())
	return dead(request, nil)
}

func TestListsOfAddresses(t *testing.T) {
	f := &fixture{T: t}
	for list, want := range map[string]string{
		"a:1":                      "http://a:1/v1/node",
		"a:1,http://a:1/":          "http://a:1/v1/node",
		"http://a/x,y":             "http://a/x,y/v1/node",
		"https://a/, b:2,http://c": "http://c/v1/cluster https://a/v1/cluster https://b:2/v1/cluster",
		"a/x,http://a/y":           "http://a/x/v1/cluster http://a/y/v1/cluster",
	} {
		var asked recorder
		_, err := must(client.New(list, client.WithTransport(&asked))).Node(t.Context())
		f.wantKind(err, client.Unavailable)
		f.wantSame(slices.Sorted(slices.Values(asked.urls)), strings.Fields(want))
	}
	for _, list := range []string{",", "a,", "a,,b", "a,nats://b", "a,me:secret@b"} {
		if _, err := client.New(list); !errors.Is(err, client.Invalid) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gives %v", list, err)
		}
	}
}

func TestClientFindsTheLeaderAndFollowsIt(t *testing.T) {
	onNetwork(t, func(n *network, c *client.Client) {
		n.set("c", frozen, "a")
		must(n.log.Publish(n.ctx, text("1")))
		n.set("b", nil)
		time.Sleep(10 * time.Second)
		must(n.log.Get(n.ctx))
		time.Sleep(time.Second)
		must(n.log.Get(n.ctx))
		n.set("elsewhere", nil, "a")
		for range 2 {
			time.Sleep(10 * time.Second)
			must(n.log.Get(n.ctx))
		}
		n.wantServed("c", "c", "b", "b", "b")
		n.wantSame([]string{c.Server()}, []string{"http://b"})
	})
}

func TestPlainCallsRideOutAFailover(t *testing.T) {
	onNetwork(t, func(n *network, c *client.Client) {
		for _, call := range []func(){
			func() { must(n.log.Publish(n.ctx, text("1"))) },
			func() { must(n.queue.Receive(n.ctx, client.ReceiveOptions{})) },
			func() { must(c.Backup(n.ctx, io.Discard)) },
		} {
			n.set("", dead, "a")
			n.set("", leaderless, "b", "c")
			time.AfterFunc(12*time.Second, func() { n.set("c", nil, "c") })
			call()
			n.wantServed("c")
		}
		n.set("", leaderless, "c")
		_, err := n.log.Publish(n.ctx, text("2"))
		n.wantKind(err, client.Unavailable)
		check(n.ctx.Err())
	})
}

func TestLoopsUseTheirOwnRetryLimit(t *testing.T) {
	onNetwork(t, func(n *network, _ *client.Client) {
		n.set("", leaderless, "a", "b", "c")
		time.AfterFunc(5*time.Second, func() { n.set("a", nil, "a") })
		_, err := n.log.Follow(n.ctx, client.FollowOptions{RetryFor: time.Second, Drain: true}, nil)
		n.wantKind(err, client.Unavailable)
	})
}

func TestWithoutPatienceOnlyTheNextCallMoves(t *testing.T) {
	onNetwork(t, func(n *network, _ *client.Client) {
		n.set("a", leaderless, "a")
		_, err := n.log.Get(n.ctx)
		n.wantKind(err, client.Unavailable)
		must(n.log.Get(n.ctx))
		n.wantServed("b")
	}, client.WithPatience(0))
}

func TestOnlyWhatIsSafeIsRepeated(t *testing.T) {
	onNetwork(t, func(n *network, _ *client.Client) {
		// loseNext leaves the node in use to lose the answer, and the others healthy.
		loseNext := func(word string) {
			n.set("a", nil, "a", "b", "c")
			time.Sleep(10 * time.Second)
			must(n.log.Get(n.ctx))
			synctest.Wait()
			n.set("a", losing(word), "a")
		}
		named, batch := text("named"), client.Batch{ID: "batch"}
		named.ID = "1"

		loseNext("batch")
		batch.Add(named)
		batch.Add(text("unnamed"))
		if first := slices.Collect(must(n.log.PublishBatch(n.ctx, &batch)).All)[0]; !first.Duplicate {
			n.Fatalf("the batch was not repeated: %+v", first)
		}
		loseNext("batch")
		batch.ID = ""
		_, err := n.log.PublishBatch(n.ctx, &batch)
		n.wantKind(err, client.OutcomeUnknown)
		loseNext("batch")
		named.ID = "2"
		must(n.log.Publish(n.ctx, named))
		loseNext("batch")
		must(n.log.Patch(n.ctx, client.LogSettings{DedupWindow: new(client.Duration(0))}))
		named.ID = "3"
		_, err = n.log.Publish(n.ctx, named)
		n.wantKind(err, client.OutcomeUnknown)

		loseNext("messages")
		page := must(n.log.Read(n.ctx, client.ReadOptions{}))
		n.wantSame(bodies(&page.Messages), []string{"named", "unnamed", "unnamed", "named", "named"})
		loseNext("commit")
		member := n.log.Group("g").Member("m")
		must(member.Commit(n.ctx, must(member.Poll(n.ctx, client.PollOptions{})).Next))
		loseNext("receive")
		n.publish(n.queue.Target, "1", "2")
		_, err = n.queue.Receive(n.ctx, client.ReceiveOptions{})
		n.wantKind(err, client.OutcomeUnknown)
		n.wantQueue(1, 1, 0)
	})
}

func TestAnUnknownOutcomeOutlivesLaterErrors(t *testing.T) {
	onNetwork(t, func(n *network, _ *client.Client) {
		member := n.log.Group("g").Member("m")
		next := must(member.Poll(n.ctx, client.PollOptions{})).Next
		n.set("a", leaderless, "b", "c")
		n.set("a", func(r *http.Request, forward func() (*http.Response, error)) (*http.Response, error) {
			n.set("", dead, "a")
			return losing("commit")(r, forward)
		}, "a")
		_, err := member.Commit(n.ctx, next)
		n.wantKind(err, client.OutcomeUnknown)
	})
}

func TestClientLeavesAFrozenNodeButNotASlowOne(t *testing.T) {
	onNetwork(t, func(n *network, _ *client.Client) {
		n.set("a", slow, "a")
		must(n.log.Publish(n.ctx, text("1")))
		n.wantServed("a")

		time.AfterFunc(30*time.Second, func() { n.set("b", frozen, "a") })
		must(n.log.Read(n.ctx, client.ReadOptions{Wait: time.Minute}))
		n.wantServed("b")

		n.set("c", frozen, "b")
		_, err := n.log.Publish(n.ctx, text("2"))
		n.wantKind(err, client.OutcomeUnknown)
		must(n.log.Publish(n.ctx, text("3")))
		n.wantServed("c")
		check(n.ctx.Err())
	})
}

func TestCallsWithShortDeadlinesLeaveAFrozenNodeToo(t *testing.T) {
	onNetwork(t, func(n *network, _ *client.Client) {
		must(n.log.Get(n.ctx))
		// Without a leader among them, discovery would not move the client.
		n.set("elsewhere", frozen, "a")
		for range 10 {
			hasty, cancel := context.WithTimeout(n.ctx, 700*time.Millisecond)
			_, err := n.log.Get(hasty)
			cancel()
			if err == nil {
				break
			}
		}
		n.wantServed("a", "b")
	})
}

func TestAConsumerThatEndsAcksAcrossAFailover(t *testing.T) {
	onNetwork(t, func(n *network, _ *client.Client) {
		n.publish(n.queue.Target, "1")
		check(n.queue.Consume(n.ctx, client.ConsumeOptions{Limit: 1}, func(context.Context, *client.Delivery) error {
			n.set("", leaderless, "a", "b", "c")
			time.AfterFunc(12*time.Second, func() { n.set("b", nil, "a", "b", "c") })
			return nil
		}))
		n.wantQueue(0, 0, 0)
	})
}
