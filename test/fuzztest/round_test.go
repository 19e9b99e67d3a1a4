package fuzztest

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/server"
	"github.com/tandem-mq/tandem/server/servertest"
)

const (
	adminSecret = "admin-of-the-fuzz-test"
	// maxWait only ends a test that hangs.
	maxWait = 10 * time.Minute
)

// setup is the kind of server that a round has.
type setup struct {
	name   string
	limits core.Limits
	nodes  int
}

// round is one data folder's life under the fuzzer, on a clock that only the test moves.
type round struct {
	*testing.T
	setup
	tally *tally
	clock *clocktest.Clock
	log   serverLog
	known *knowledge

	// node is the server that is talked to: the only one, or a follower.
	node    *servertest.Server
	cluster *servertest.Cluster
	client  *client
	watcher *watcher
	// heapBefore is the live heap at rest after the last start, and reservedAtRest the server's own count on an empty
	// folder.
	heapBefore     int64
	reservedAtRest float64
}

// serverLog keeps what the servers log as errors.
type serverLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *serverLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *serverLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func startRound(t *testing.T, s setup, tally *tally) *round {
	r := &round{T: t, setup: s, tally: tally, clock: clocktest.New(), known: newKnowledge()}
	configure := func(config *server.Config) {
		config.Token, config.Limits, config.Clock, config.MetricsNames = adminSecret, s.limits, r.clock, 1
		config.Logger = slog.New(slog.NewTextHandler(&r.log, &slog.HandlerOptions{Level: slog.LevelError}))
	}
	if s.nodes > 1 {
		r.cluster = servertest.StartNodes(t, s.nodes, configure)
	} else {
		r.node = servertest.Start(t, configure)
	}
	r.connect()
	t.Cleanup(func() {
		r.watcher.stop()
		r.client.close()
		if t.Failed() {
			t.Logf("the server's errors:\n%.4000s", &r.log)
		}
	})
	r.reservedAtRest = r.reservation().reserved
	return r
}

func (r *round) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatalf("after %d operations: %v", r.tally.sent, err)
	}
}

func (r *round) servers() []*servertest.Server {
	if r.cluster != nil {
		return r.cluster.Nodes
	}
	return []*servertest.Server{r.node}
}

func (r *round) connect() {
	if r.cluster != nil {
		r.node = r.cluster.Follower()
	}
	var err error
	r.client, err = dial(r.Context(), r.node.HTTPURL(), r.node.NATSURL())
	r.must(err)
	r.heapBefore = heapAtRest()
	r.watcher = watch(r.client, r.tally.stalls)
}

// hangUp also checks the memory since the last start. Resources come and go, so the higher level at rest counts.
func (r *round) hangUp() {
	r.watcher.stop()
	r.must(r.watcher.err)
	r.client.close()
	beyond := r.watcher.peak - max(r.heapBefore, heapAtRest())
	if r.limits != core.DefaultLimits() {
		return
	}
	r.tally.heap = max(r.tally.heap, beyond/int64(r.nodes))
	if beyond > int64(r.nodes)*memoryBudget {
		r.Errorf("the live heap was %s above its level at rest, during %s", core.RoundSize(beyond), r.watcher.peakAt)
	}
}

// restart starts the servers again under those limits. They take new ports, since other tests may have been given the
// old ones.
func (r *round) restart(limits core.Limits) {
	r.hangUp()
	r.Logf("restart after %d operations", r.tally.sent)
	for _, node := range r.servers() {
		node.Config.HTTP, node.Config.NATS, node.Config.Limits = "127.0.0.1:0", "127.0.0.1:0", limits
		node.Restart()
	}
	r.connect()
}

// passTime has the timers and all other background work meet what the requests have left.
func (r *round) passTime(by time.Duration) {
	r.clock.Advance(by)
	if r.cluster == nil {
		r.must(r.node.Tidy())
	}
	r.checkUp("background work")
}

func (r *round) checkUp(cause any) {
	r.Helper()
	for _, node := range r.servers() {
		select {
		case <-node.Failed():
			r.Fatalf("the server stopped after %d operations, on %s", r.tally.sent, cause)
		default:
		}
	}
	if strings.Contains(r.log.String(), "panic") {
		r.Fatalf("the server panicked after %d operations, on %s", r.tally.sent, cause)
	}
}

func isFault(kind string) bool { return kind == "internal" || kind == "damaged" }

// send has the requests under way at once, and returns how many of them succeeded.
func (r *round) send(requests ...*request) (accepted int) {
	ctx, cancel := context.WithTimeout(r.Context(), maxWait)
	defer cancel()
	answers, errs := make([]answer, len(requests)), make([]error, len(requests))
	var sending sync.WaitGroup
	r.watcher.current.Store(requests[0])
	for i, each := range requests {
		secret := adminSecret
		if each.withToken && r.known.secret != "" {
			secret = r.known.secret
		}
		sending.Go(func() { answers[i], errs[i] = r.client.send(ctx, each, secret) })
	}
	r.await(&sending, requests[0])
	for i, each := range requests {
		r.tally.count(each, answers[i])
		r.checkUp(each)
		if errs[i] != nil || isFault(answers[i].kind) {
			r.Fatalf("operation %d, %s\ngot %.500s (%v)", r.tally.sent, each, answers[i].json, errs[i])
		}
		r.known.learn(each, answers[i])
		if answers[i].kind == "" {
			accepted++
		}
	}
	return accepted
}

// await moves the clock for requests that wait for messages.
func (r *round) await(sending *sync.WaitGroup, first *request) {
	done := make(chan struct{})
	go func() {
		sending.Wait()
		close(done)
	}()
	wait, _ := core.ParseDuration(gjson.Get(first.json, "wait").Str) // without one the clock stands still
	for {
		select {
		case <-done:
			return
		case <-time.After(5 * time.Millisecond):
			r.clock.Advance(min(wait, r.limits.Wait))
		}
	}
}

func (r *round) reservation() reservation {
	found, err := r.client.reservation(r.Context())
	r.must(err)
	if found.budget == 0 {
		r.Fatal("the metrics show no memory budget")
	}
	return found
}

// finish checks that all that the requests reserved is given back. A feed may hold memory for as long as it exists.
func (r *round) finish() {
	r.hangUp()
	r.connect()
	r.watcher.stop()
	for after := ""; ; {
		page, err := r.client.call(r.Context(), http.MethodGet, "/v1/feeds?max=1&after="+after, "", adminSecret)
		r.must(err)
		after = gjson.Get(page.json, "items.0.name").Str
		if after == "" {
			break
		}
		_, err = r.client.call(r.Context(), http.MethodDelete, "/v1/feeds/"+after, "", adminSecret)
		r.must(err)
	}
	deadline := time.Now().Add(time.Minute)
	for r.reservation().reserved > r.reservedAtRest {
		if time.Now().After(deadline) {
			r.Fatalf("%.0f bytes stay reserved at rest, against %.0f at the start", r.reservation().reserved,
				r.reservedAtRest)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// String shows a request with each long run of one character cut short.
func (r *request) String() string {
	if r == nil {
		return "no request"
	}
	var short strings.Builder
	for rest := r.json; rest != "" && short.Len() < 400; {
		run := len(rest) - len(strings.TrimLeft(rest, rest[:1]))
		if run > 8 {
			fmt.Fprintf(&short, "%c×%d ", rest[0], run)
		} else {
			short.WriteString(rest[:max(run, 1)])
		}
		rest = rest[max(run, 1):]
	}
	return fmt.Sprintf("%s over %s, %d bytes: %q", r.op.Name, protocols[r.protocol], len(r.json),
		strings.ReplaceAll(short.String(), `"`, "'"))
}
