package campaign

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core/seedtest"
	"github.com/tandem-mq/tandem/server/servertest"
)

var (
	faultCount = flag.Int("faults", 0, "how many faults must strike; 0 for a short campaign")
	seedFlag   = flag.Uint64("seed", 0, "the campaign's seed; 0 for the fixed one, and in CI for a fresh one too")
	worldFlag  = flag.Int("world", 0, "run only the world of this number, as a failure names it")
)

func TestCampaign(t *testing.T) {
	// Each start allocates Badger's memory tables anew, so the collector would otherwise take most of the time.
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	faults := *faultCount
	switch {
	case faults > 0:
	case testing.Short():
		faults = faultsInWorld
	default:
		faults = 6 * faultsInWorld
	}
	if *seedFlag != 0 {
		run(t, *seedFlag, faults)
		return
	}
	run(t, seedtest.Fixed, faults)
	if seed, wanted := seedtest.Fresh(); wanted && !t.Failed() {
		run(t, seed, faults)
	}
}

// run lets worlds live side by side, until the faults have struck or one world has failed.
func run(t *testing.T, seed uint64, faults int) {
	fmt.Printf("campaign of %d faults from seed %d\n", faults, seed)
	root, began := t.TempDir(), time.Now()
	counts := &tally{faults: map[string]int{}, confirmed: map[string]int{}}
	var lastWorld atomic.Int64
	worlds := (faults + faultsInWorld - 1) / faultsInWorld
	if *worldFlag > 0 {
		worlds = *worldFlag
		lastWorld.Store(int64(worlds - 1))
	}
	var running sync.WaitGroup
	// A world often waits for its server, so there are more than processors.
	for range 3 * runtime.GOMAXPROCS(0) {
		running.Go(func() {
			for number := int(lastWorld.Add(1)); number <= worlds && !t.Failed(); number = int(lastWorld.Add(1)) {
				w := newWorld(seed, number, filepath.Join(root, fmt.Sprint(number)), counts)
				if err := catch(func() { w.live(faultsInWorld, t.Failed) }); err != nil {
					t.Errorf("violation in world %d of seed %d: %v\n%s", number, seed, err, w.story())
					t.Logf(
						"to run that world again: go test ./test/campaign -run Campaign -seed %d -world %d -count 10",
						seed, number)
				}
			}
		})
	}
	running.Wait()
	counts.print(os.Stdout)
	fmt.Printf("seed %d, %v\n", seed, time.Since(began).Round(time.Second))
	// In a shorter campaign a rare operation may not come up.
	if faults >= 1000 && !t.Failed() && *worldFlag == 0 {
		for _, op := range operations {
			if strings.Contains(op.name, ".") && counts.confirmed[op.name] == 0 {
				t.Errorf("%s never succeeded", op.name)
			}
		}
	}
}

// operationsOf also names those without a route. They are no part of the API, so no exported function lists them.
func operationsOf(s *servertest.Server) (names []string) {
	for _, op := range s.Operations() {
		names = append(names, op.Name)
	}
	gateway := reflect.ValueOf(s.Operations()[0]).Elem().FieldByName("gateway").Elem()
	for _, name := range gateway.FieldByName("routeless").MapKeys() {
		names = append(names, name.String())
	}
	return names
}

func TestEveryOperationIsDrawnOrExcused(t *testing.T) {
	unmatched := map[string]bool{}
	for _, op := range operations {
		unmatched[op.name] = op.weight > 0 && strings.Contains(op.name, ".")
	}
	for name := range excused {
		unmatched[name] = true
	}
	for _, name := range operationsOf(servertest.Start(t)) {
		if !unmatched[name] {
			t.Errorf("the campaign never draws %s; add it to operations, or to excused with the reason", name)
		}
		delete(unmatched, name)
	}
	for _, name := range slices.Sorted(maps.Keys(unmatched)) {
		if unmatched[name] {
			t.Errorf("the campaign names %s, which the server does not have", name)
		}
	}
}
