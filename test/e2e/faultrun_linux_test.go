package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
)

// faultRun is a cluster under the bank's load, with a writer, a reader and a subscriber of one log on each node.
type faultRun struct {
	*cluster
	random  *rand.Rand
	bank    *bank
	history history
	// rest is the callers' pause between two calls, but for the moments before a fault.
	rest     time.Duration
	hurrying atomic.Bool
}

// runFaults does the faults one after another, and then checks all that the clients were told.
func runFaults(t *testing.T, seed uint64, rest time.Duration, faults ...fault) {
	fr := &faultRun{cluster: startCluster(t), random: rand.New(rand.NewPCG(seed, 0)), rest: rest}
	first := fr.settle().tandem
	_, err := first.Log(historyLog).Put(t.Context(), client.LogSettings{})
	check(t, err)
	fr.bank = openBank(t, first)
	fr.bank.seed, fr.bank.lease, fr.bank.pause = seed, 500*time.Millisecond, fr.pause
	fr.bank.line.connect(fr.nodes[0].url, fr.nodes[1].url, fr.nodes[2].url)

	subscribers, unsubscribe := fr.subscribe()
	defer unsubscribe()
	fr.bank.trade(func() *client.Client {
		defer fr.call()()
		for _, f := range faults {
			fr.awaitService(fr.nodes...)
			leader := fr.settle()
			fr.note("fault: %s", f.name)
			f.do(fr, leader)
		}
		fr.awaitService(fr.nodes...)
		return fr.settle().tandem
	})

	var final []int64
	eventually(t, "the log is read", func() (err error) {
		final, err = valuesFrom(t.Context(), fr.settle().tandem, 0)
		return err
	})
	if err := checkLinearizable(fr.history.calls, final); err != nil {
		t.Error(err)
	}
	for _, s := range subscribers {
		eventually(t, "the subscriber on "+s.node.name+" has the whole log", func() error {
			if got, want := *s.seen.Load(), (prefix{}).plus(final...); got != want && !t.Failed() {
				return fmt.Errorf("it has %+v of %+v", got, want)
			}
			return nil
		})
	}
	unsubscribe()
	fr.auditCopies(final)
	doubted := slices.DeleteFunc(slices.Clone(fr.history.calls),
		func(c call) bool { return !errors.Is(c.err, client.OutcomeUnknown) })
	t.Logf("%d calls on the log left %d messages; %d appends had no known outcome", len(fr.history.calls), len(final),
		len(doubted))
}

func (fr *faultRun) pause() {
	const step = 10 * time.Millisecond
	time.Sleep(step)
	for slept := step; slept < fr.rest && !fr.hurrying.Load(); slept += 5 * step {
		time.Sleep(5 * step)
	}
}

// duringCalls has the callers hurry, so that a fault meets writes that are under way.
func (fr *faultRun) duringCalls(strike func()) {
	fr.hurrying.Store(true)
	defer fr.hurrying.Store(false)
	time.Sleep(time.Duration(100+fr.random.IntN(200)) * time.Millisecond)
	strike()
}

// call starts the writers and the readers.
func (fr *faultRun) call() (stop func()) {
	ctx, cancel := context.WithCancel(fr.t.Context())
	var callers sync.WaitGroup
	for _, n := range fr.nodes {
		var seen prefix
		callers.Go(func() {
			repeatCall(ctx, fr.t, fr.pause, func(ctx context.Context) error { return fr.history.append(ctx, n) })
		})
		callers.Go(func() {
			repeatCall(ctx, fr.t, fr.pause, func(ctx context.Context) error { return fr.history.read(ctx, n, &seen) })
		})
	}
	return func() { cancel(); callers.Wait() }
}

func (fr *faultRun) subscribe() (subscribers []*subscriber, stop func()) {
	ctx, cancel := context.WithCancel(fr.t.Context())
	var following sync.WaitGroup
	for _, n := range fr.nodes {
		s := newSubscriber(n)
		subscribers = append(subscribers, s)
		following.Go(func() {
			if err := s.follow(ctx); err != nil {
				fr.t.Error(err)
			}
		})
	}
	return subscribers, func() { cancel(); following.Wait() }
}

func (fr *faultRun) awaitWrite(n *node) {
	fr.t.Helper()
	eventually(fr.t, n.name+" takes a write", func() error {
		ctx, cancel := context.WithTimeout(fr.t.Context(), longestCall)
		defer cancel()
		return fr.history.append(ctx, n)
	})
	fr.note("%s took a write", n.name)
}

// awaitService waits until each of these nodes has confirmed a write, and the bank has moved on since.
func (fr *faultRun) awaitService(nodes ...*node) {
	fr.t.Helper()
	for _, n := range nodes {
		fr.awaitWrite(n)
	}
	goal := fr.bank.moves.Load() + 3
	eventually(fr.t, "the bank moves on", func() error {
		if moves := fr.bank.moves.Load(); moves < goal {
			return fmt.Errorf("it stands at %d moves", moves)
		}
		return nil
	})
}

// auditCopies stops the cluster, and has a lone server show what each node's own folder holds.
func (fr *faultRun) auditCopies(final []int64) {
	t := fr.t
	leader := fr.settleWithin(0)
	for _, n := range append(fr.but(leader), leader) {
		fr.terminate(n)
	}
	for _, n := range fr.nodes {
		lone := newServer(t)
		// A backup of a folder checks it first.
		backup := filepath.Join(lone.dir, "backup")
		commands := [][]string{{"backup", "--data", n.data, backup}, {"restore", backup, "--data", lone.data}}
		for _, args := range commands {
			if output, err := command(t, lone.dir, "tandem", args...).CombinedOutput(); err != nil {
				t.Fatalf("the copy of %s: %s: %v\n%s", n.name, args[0], err, output)
			}
		}
		lone.start()
		for _, fault := range fr.bank.audit(lone.client) {
			t.Errorf("the copy of %s: %s", n.name, fault)
		}
		if values, err := valuesFrom(t.Context(), lone.client, 0); err != nil || !slices.Equal(values, final) {
			t.Errorf("the copy of %s differs from the cluster's log: it has %d messages of %d (%v)", n.name,
				len(values), len(final), err)
		}
		lone.kill()
	}
}
