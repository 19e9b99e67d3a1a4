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

// fault disrupts a settled cluster, and leaves every node running and every link healed.
type fault struct {
	name string
	do   func(fr *faultRun, leader *node)
}

func onFollower(do func(*faultRun, *node)) func(*faultRun, *node) {
	return func(fr *faultRun, leader *node) { do(fr, fr.anyBut(leader)) }
}

func commonFaults() []fault {
	return []fault{
		{"leader killed", (*faultRun).crash},
		{"leader frozen", (*faultRun).freeze},
		{"leader cut off", (*faultRun).isolate},
		{"all killed", (*faultRun).crashAll},
		{"leader wiped", (*faultRun).wipe},
		{"byte flipped in a follower's stream", onFollower((*faultRun).damageStream)},
		{"rolling restart", (*faultRun).roll},
	}
}

func allFaults() []fault {
	return append(commonFaults(),
		fault{"follower killed", onFollower((*faultRun).crash)},
		fault{"follower frozen", onFollower((*faultRun).freeze)},
		fault{"follower cut off", onFollower((*faultRun).isolate)},
		fault{"follower wiped", onFollower((*faultRun).wipe)},
		fault{"byte flipped in the leader's stream", (*faultRun).damageStream},
		fault{"byte flipped in any JetStream file", (*faultRun).damageAnyFile},
		fault{"byte flipped in what a follower lacks", (*faultRun).damageAheadOfFollower},
		fault{"byte flipped in a Raft log while a follower is behind", (*faultRun).damageRaftLogAheadOfFollower},
		fault{"node wiped while a follower is behind", (*faultRun).wipeAheadOfFollower},
		fault{"one link cut", (*faultRun).cutOneLink},
		fault{"leader killed while a follower is behind", (*faultRun).crashAheadOfFollower},
	)
}

// The long run adds the rarer faults. E2E_LOGS=1 shows the nodes' logs of runs that pass too.
func TestTheClusterOutlastsEachFault(t *testing.T) {
	t.Parallel()
	// A failover is mostly waiting, so more run at once than t.Parallel would allow.
	const atOnce = 7
	seed := drawSeed(t)
	for faults := range slices.Chunk(longtest.Choose(commonFaults(), allFaults()), atOnce) {
		var runs sync.WaitGroup
		for _, f := range faults {
			runs.Go(func() { t.Run(f.name, func(t *testing.T) { runFaults(t, seed, 250*time.Millisecond, f) }) })
		}
		runs.Wait()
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
			runFaults(t, seed, 0, faults[:faultsInARound]...)
		})
	}
}

func (fr *faultRun) anyBut(left *node) *node {
	others := fr.but(left)
	return others[fr.random.IntN(len(others))]
}

func (fr *faultRun) third(one, other *node) *node {
	return slices.DeleteFunc(fr.but(one), func(n *node) bool { return n == other })[0]
}

func (fr *faultRun) crash(victim *node) {
	fr.duringCalls(func() { fr.kill(victim) })
	fr.awaitService(fr.but(victim)...)
	fr.start(victim)
}

func (fr *faultRun) crashAll(*node) {
	fr.duringCalls(func() { fr.kill(fr.nodes...) })
	// A majority must do without the third.
	last := fr.anyBut(nil)
	fr.start(fr.but(last)...)
	fr.awaitService(fr.but(last)...)
	fr.start(last)
}

func (fr *faultRun) leaveBehind(follower *node) {
	fr.kill(follower)
	fr.awaitService(fr.but(follower)...)
}

// crashAheadOfFollower leaves a majority of which only one node has the newest writes.
func (fr *faultRun) crashAheadOfFollower(leader *node) {
	behind := fr.anyBut(leader)
	fr.leaveBehind(behind)
	fr.duringCalls(func() { fr.kill(leader) })
	fr.start(behind)
	fr.awaitService(fr.but(leader)...)
	fr.start(leader)
}

// freeze has a read and a write await the victim when it wakes, long after the others have gone on.
func (fr *faultRun) freeze(victim *node) {
	fr.duringCalls(func() { fr.signal(syscall.SIGSTOP, victim) })
	fr.awaitService(fr.but(victim)...)
	ctx, cancel := context.WithTimeout(fr.t.Context(), maxWait)
	defer cancel()
	// The history judges their answers.
	var waiting sync.WaitGroup
	waiting.Go(func() { _ = fr.history.read(ctx, victim, &prefix{}) })
	waiting.Go(func() { _ = fr.history.append(ctx, victim) })
	fr.duringCalls(func() { fr.signal(syscall.SIGCONT, victim) })
	waiting.Wait()
	if ctx.Err() != nil {
		fr.t.Errorf("%s woke and left a call unanswered", victim.name)
	}
}

// cutOneLink leaves one node that hears both others.
func (fr *faultRun) cutOneLink(leader *node) {
	var heal func()
	far := fr.anyBut(leader)
	fr.duringCalls(func() { heal = fr.sever(leader, far) })
	time.Sleep(electionTime)
	fr.awaitService(fr.third(leader, far))
	fr.duringCalls(heal)
}

func (fr *faultRun) isolate(victim *node) {
	var heal func()
	fr.duringCalls(func() { heal = fr.sever(victim, fr.but(victim)...) })
	fr.awaitService(fr.but(victim)...)
	ctx, cancel := context.WithTimeout(fr.t.Context(), maxWait)
	defer cancel()
	isRefusal := func(err error) bool {
		refusal, answered := errors.AsType[*client.Error](err)
		return answered && errors.Is(refusal, client.Unavailable)
	}
	if err := fr.history.read(ctx, victim, &prefix{}); !isRefusal(err) {
		fr.t.Errorf("%s is cut off, and answers a read with: %v", victim.name, err)
	}
	// Until it has noticed, it cannot know what became of a write.
	for err := fr.history.append(ctx, victim); !isRefusal(err); err = fr.history.append(ctx, victim) {
		if !errors.Is(err, client.OutcomeUnknown) || ctx.Err() != nil {
			fr.t.Fatalf("%s is cut off, and answers a write with: %v", victim.name, err)
		}
	}
	if err := victim.tandem.Ready(ctx); !isRefusal(err) {
		fr.t.Errorf("%s is cut off, and answers /readyz with: %v", victim.name, err)
	}
	fr.duringCalls(heal)
}

// roll stops the leader first, so that at least one other that has taken over is stopped too.
func (fr *faultRun) roll(leader *node) {
	for _, n := range append([]*node{leader}, fr.but(leader)...) {
		fr.duringCalls(func() { fr.terminate(n) })
		fr.awaitService(fr.but(n)...)
		fr.start(n)
		fr.settle()
	}
}
