package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/internal/longtest"
)

// electionTime is long enough for nodes to choose a leader, if they are going to.
const electionTime = 12 * time.Second

// fault befalls a settled cluster, and leaves every node running and every link mended.
type fault struct {
	name string
	do   func(tr *trial, leader *node)
}

func onFollower(do func(*trial, *node)) func(*trial, *node) {
	return func(tr *trial, leader *node) { do(tr, tr.anyBut(leader)) }
}

func commonFaults() []fault {
	return []fault{
		{"leader killed", (*trial).crash},
		{"leader frozen", (*trial).freeze},
		{"leader cut off", (*trial).isolate},
		{"all killed", (*trial).crashAll},
		{"leader wiped", (*trial).wipe},
		{"byte flipped in a follower's stream", onFollower((*trial).damageStream)},
		{"rolling restart", (*trial).roll},
	}
}

func allFaults() []fault {
	return append(commonFaults(),
		fault{"follower killed", onFollower((*trial).crash)},
		fault{"follower frozen", onFollower((*trial).freeze)},
		fault{"follower cut off", onFollower((*trial).isolate)},
		fault{"follower wiped", onFollower((*trial).wipe)},
		fault{"byte flipped in the leader's stream", (*trial).damageStream},
		fault{"byte flipped in any JetStream file", (*trial).damageAnyFile},
		fault{"byte flipped in what a follower lacks", (*trial).damageAheadOfFollower},
		fault{"byte flipped in a Raft log while a follower is behind", (*trial).damageRaftLogAheadOfFollower},
		fault{"node wiped while a follower is behind", (*trial).wipeAheadOfFollower},
		fault{"one link cut", (*trial).cutOneLink},
		fault{"leader killed while a follower is behind", (*trial).crashAheadOfFollower},
	)
}

// The long run adds the rarer faults. E2E_LOGS=1 shows the nodes' logs of trials that pass too.
func TestTheClusterOutlastsEachFault(t *testing.T) {
	t.Parallel()
	// A failover is mostly waiting, so more run at once than t.Parallel would allow.
	const atOnce = 7
	seed := drawSeed(t)
	for faults := range slices.Chunk(longtest.Choose(commonFaults(), allFaults()), atOnce) {
		var trials sync.WaitGroup
		for _, f := range faults {
			trials.Go(func() { t.Run(f.name, func(t *testing.T) { runTrial(t, seed, 250*time.Millisecond, f) }) })
		}
		trials.Wait()
	}
}

// Each round has a new cluster, which keeps its history short enough to check, and a seed one higher than the last.
func TestTheClusterOutlastsRandomFaults(t *testing.T) {
	const faultsInARound = 7
	if os.Getenv("E2E_ROUNDS") == "" {
		t.Skip("a long run: E2E_ROUNDS=20 go test ./test/e2e -run RandomFaults -v -timeout 2h")
	}
	rounds, err := strconv.ParseUint(os.Getenv("E2E_ROUNDS"), 10, 64)
	check(t, err)
	first := drawSeed(t)
	for round := range rounds {
		seed, faults := first+round, allFaults()
		rand.New(rand.NewPCG(seed, 0)).
			Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			for _, f := range faults[:faultsInARound] {
				t.Log(f.name)
			}
			runTrial(t, seed, 0, faults[:faultsInARound]...)
		})
	}
}

func (tr *trial) anyBut(left *node) *node {
	others := tr.but(left)
	return others[tr.random.IntN(len(others))]
}

func (tr *trial) third(one, other *node) *node {
	return slices.DeleteFunc(tr.but(one), func(n *node) bool { return n == other })[0]
}

func (tr *trial) crash(victim *node) {
	tr.amidCalls(func() { tr.kill(victim) })
	tr.awaitService(tr.but(victim)...)
	tr.start(victim)
}

func (tr *trial) crashAll(*node) {
	tr.amidCalls(func() { tr.kill(tr.nodes...) })
	// A majority must do without the third.
	last := tr.anyBut(nil)
	tr.start(tr.but(last)...)
	tr.awaitService(tr.but(last)...)
	tr.start(last)
}

func (tr *trial) leaveBehind(follower *node) {
	tr.kill(follower)
	tr.awaitService(tr.but(follower)...)
}

// crashAheadOfFollower leaves a majority of which only one node has the newest writes.
func (tr *trial) crashAheadOfFollower(leader *node) {
	behind := tr.anyBut(leader)
	tr.leaveBehind(behind)
	tr.amidCalls(func() { tr.kill(leader) })
	tr.start(behind)
	tr.awaitService(tr.but(leader)...)
	tr.start(leader)
}

// freeze has a read and a write await the victim when it wakes, long after the others have gone on.
func (tr *trial) freeze(victim *node) {
	tr.amidCalls(func() { tr.signal(syscall.SIGSTOP, victim) })
	tr.awaitService(tr.but(victim)...)
	ctx, cancel := context.WithTimeout(tr.t.Context(), patience)
	defer cancel()
	// The history judges their answers.
	var waiting sync.WaitGroup
	waiting.Go(func() { _ = tr.history.read(ctx, victim, &prefix{}) })
	waiting.Go(func() { _ = tr.history.append(ctx, victim) })
	tr.amidCalls(func() { tr.signal(syscall.SIGCONT, victim) })
	waiting.Wait()
	if ctx.Err() != nil {
		tr.t.Errorf("%s woke and left a call unanswered", victim.name)
	}
}

// cutOneLink leaves one node that hears both others.
func (tr *trial) cutOneLink(leader *node) {
	var mend func()
	far := tr.anyBut(leader)
	tr.amidCalls(func() { mend = tr.sever(leader, far) })
	time.Sleep(electionTime)
	tr.awaitService(tr.third(leader, far))
	tr.amidCalls(mend)
}

func (tr *trial) isolate(victim *node) {
	var mend func()
	tr.amidCalls(func() { mend = tr.sever(victim, tr.but(victim)...) })
	tr.awaitService(tr.but(victim)...)
	ctx, cancel := context.WithTimeout(tr.t.Context(), patience)
	defer cancel()
	isRefusal := func(err error) bool {
		refusal, answered := errors.AsType[*client.Error](err)
		return answered && errors.Is(refusal, client.Unavailable)
	}
	if err := tr.history.read(ctx, victim, &prefix{}); !isRefusal(err) {
		tr.t.Errorf("%s is cut off, and answers a read with: %v", victim.name, err)
	}
	// Until it has noticed, it cannot know what became of a write.
	for err := tr.history.append(ctx, victim); !isRefusal(err); err = tr.history.append(ctx, victim) {
		if !errors.Is(err, client.OutcomeUnknown) || ctx.Err() != nil {
			tr.t.Fatalf("%s is cut off, and answers a write with: %v", victim.name, err)
		}
	}
	if err := victim.tandem.Ready(ctx); !isRefusal(err) {
		tr.t.Errorf("%s is cut off, and answers /readyz with: %v", victim.name, err)
	}
	tr.amidCalls(mend)
}

// roll stops the leader first, so that at least one other that has taken over is stopped too.
func (tr *trial) roll(leader *node) {
	for _, n := range append([]*node{leader}, tr.but(leader)...) {
		tr.amidCalls(func() { tr.terminate(n) })
		tr.awaitService(tr.but(n)...)
		tr.start(n)
		tr.settle()
	}
}
