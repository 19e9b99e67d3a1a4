package campaign

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
)

// tally counts what has really happened in all the worlds of a campaign.
type tally struct {
	mu                sync.Mutex
	faults, confirmed map[string]int
	// unlisted counts the salvages whose check said that its list of losses is not complete.
	unknown, restores, salvages, unlisted int
}

func (t *tally) add(count *int, more int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	*count += more
}

func (t *tally) strike(fault string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.faults[fault]++
}

func (t *tally) confirm(op string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.confirmed[op]++
}

func sum(counts map[string]int) (total int) {
	for _, count := range counts {
		total += count
	}
	return total
}

func (t *tally) print(out io.Writer) {
	for _, fault := range slices.Sorted(maps.Keys(t.faults)) {
		fmt.Fprintf(out, "%8d %s\n", t.faults[fault], fault)
	}
	fmt.Fprintf(out, "%8d faults in all\n", sum(t.faults))
	fmt.Fprintf(out, "%d operations of %d kinds succeeded, and %d had unknown outcomes\n", sum(t.confirmed),
		len(t.confirmed), t.unknown)
	fmt.Fprintf(out, "%d restores; %d salvages, of which %d could not list all losses\n", t.restores, t.salvages,
		t.unlisted)
}
