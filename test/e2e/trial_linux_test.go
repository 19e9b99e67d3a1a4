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

// trial is a cluster under the bank's load, with a writer, a reader and a subscriber of one log on each node.
type trial struct {
	*cluster
	random  *rand.Rand
	bank    *bank
	history history
	// rest is the callers' pause between two calls, but for the moments before a fault.
	rest     time.Duration
	hurrying atomic.Bool
}

// runTrial does the faults one after another, and then checks all that the clients were told.
func runTrial(t *testing.T, seed uint64, rest time.Duration, faults ...fault) {
	tr := &trial{cluster: startCluster(t), random: rand.New(rand.NewPCG(seed, 0)), rest: rest}
	first := tr.settle().tandem
	_, err := first.Log(historyLog).Put(t.Context(), client.LogSettings{})
	check(t, err)
	tr.bank = openBank(t, first)
	tr.bank.seed, tr.bank.lease, tr.bank.pause = seed, 500*time.Millisecond, tr.pause
	tr.bank.line.connect(tr.nodes[0].url, tr.nodes[1].url, tr.nodes[2].url)

	subscribers, unsubscribe := tr.subscribe()
	defer unsubscribe()
	tr.bank.trade(func() *client.Client {
		defer tr.call()()
		for _, f := range faults {
			tr.awaitService(tr.nodes...)
			leader := tr.settle()
			tr.note("fault: %s", f.name)
			f.do(tr, leader)
		}
		tr.awaitService(tr.nodes...)
		return tr.settle().tandem
	})

	var final []int64
	eventually(t, "the log is read", func() (err error) {
		final, err = valuesFrom(t.Context(), tr.settle().tandem, 0)
		return err
	})
	if err := checkLinearizable(tr.history.calls, final); err != nil {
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
	tr.auditCopies(final)
	doubted := slices.DeleteFunc(slices.Clone(tr.history.calls),
		func(c call) bool { return !errors.Is(c.err, client.OutcomeUnknown) })
	t.Logf("%d calls on the log left %d messages; %d appends had no known outcome", len(tr.history.calls), len(final),
		len(doubted))
}

func (tr *trial) pause() {
	const step = 10 * time.Millisecond
	time.Sleep(step)
	for slept := step; slept < tr.rest && !tr.hurrying.Load(); slept += 5 * step {
		time.Sleep(5 * step)
	}
}

// amidCalls has the callers hurry, so that a fault meets writes that are under way.
func (tr *trial) amidCalls(strike func()) {
	tr.hurrying.Store(true)
	defer tr.hurrying.Store(false)
	time.Sleep(time.Duration(100+tr.random.IntN(200)) * time.Millisecond)
	strike()
}

// call starts the writers and the readers.
func (tr *trial) call() (stop func()) {
	ctx, cancel := context.WithCancel(tr.t.Context())
	var callers sync.WaitGroup
	for _, n := range tr.nodes {
		var seen prefix
		callers.Go(func() {
			witness(ctx, tr.t, tr.pause, func(ctx context.Context) error { return tr.history.append(ctx, n) })
		})
		callers.Go(func() {
			witness(ctx, tr.t, tr.pause, func(ctx context.Context) error { return tr.history.read(ctx, n, &seen) })
		})
	}
	return func() { cancel(); callers.Wait() }
}

func (tr *trial) subscribe() (subscribers []*subscriber, stop func()) {
	ctx, cancel := context.WithCancel(tr.t.Context())
	var following sync.WaitGroup
	for _, n := range tr.nodes {
		s := newSubscriber(n)
		subscribers = append(subscribers, s)
		following.Go(func() {
			if err := s.follow(ctx); err != nil {
				tr.t.Error(err)
			}
		})
	}
	return subscribers, func() { cancel(); following.Wait() }
}

func (tr *trial) awaitWrite(n *node) {
	tr.t.Helper()
	eventually(tr.t, n.name+" takes a write", func() error {
		ctx, cancel := context.WithTimeout(tr.t.Context(), longestCall)
		defer cancel()
		return tr.history.append(ctx, n)
	})
	tr.note("%s took a write", n.name)
}

// awaitService waits until each of these nodes has confirmed a write, and the bank has moved on since.
func (tr *trial) awaitService(nodes ...*node) {
	tr.t.Helper()
	for _, n := range nodes {
		tr.awaitWrite(n)
	}
	goal := tr.bank.moves.Load() + 3
	eventually(tr.t, "the bank moves on", func() error {
		if moves := tr.bank.moves.Load(); moves < goal {
			return fmt.Errorf("it stands at %d moves", moves)
		}
		return nil
	})
}

// auditCopies stops the cluster, and has a lone server show what each node's own folder holds.
func (tr *trial) auditCopies(final []int64) {
	t := tr.t
	leader := tr.settleWithin(0)
	for _, n := range append(tr.but(leader), leader) {
		tr.terminate(n)
	}
	for _, n := range tr.nodes {
		lone := newServer(t)
		// A backup of a folder checks it first.
		backup := filepath.Join(lone.dir, "backup")
		for _, args := range [][]string{{"backup", "--data", n.data, backup}, {"restore", backup, "--data", lone.data}} {
			if output, err := command(t, lone.dir, "tandem", args...).CombinedOutput(); err != nil {
				t.Fatalf("the copy of %s: %s: %v\n%s", n.name, args[0], err, output)
			}
		}
		lone.start()
		for _, fault := range tr.bank.audit(lone.client) {
			t.Errorf("the copy of %s: %s", n.name, fault)
		}
		if values, err := valuesFrom(t.Context(), lone.client, 0); err != nil || !slices.Equal(values, final) {
			t.Errorf("the copy of %s differs from the cluster's log: it has %d messages of %d (%v)", n.name,
				len(values), len(final), err)
		}
		lone.kill()
	}
}
