package e2e

import (
	"fmt"
	"strings"
	"sync"
)

// placed is a record's value with its place.
type placed struct {
	value     string
	partition int32
	offset    int64
}

// ending is what a worker knows of a transaction's end.
type ending int

const (
	// aborted is also the ending of one that never asked to commit.
	aborted ending = iota
	abortedOnPurpose
	undecided
	committed
)

// attempt is one transaction, with the places that its results were given.
type attempt struct {
	ending  ending
	results []placed
}

// book is all that the clients of a pipeline were told.
type book struct {
	mu       sync.Mutex
	inputs   map[placed]bool
	attempts []attempt
	// watched has the results that the share group has had, and whether their acceptance was confirmed. cameBack has
	// those that it had again after that.
	watched  map[placed]bool
	cameBack []placed
}

func newBook() book { return book{inputs: map[placed]bool{}, watched: map[placed]bool{}} }

// resultOf names the input with the place at which the worker found it, and the transaction.
func resultOf(input placed, attempt int) string { return fmt.Sprintf("%v by %d", input, attempt) }

func (r placed) input() string {
	input, _, _ := strings.Cut(r.value, " by ")
	return input
}

func (b *book) noteInput(input placed) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inputs[input] = true
}

func (b *book) beginAttempt() (number int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.attempts = append(b.attempts, attempt{})
	return len(b.attempts) - 1
}

func (b *book) noteResult(number int, result placed) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.attempts[number].results = append(b.attempts[number].results, result)
}

func (b *book) endAttempt(number int, how ending) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.attempts[number].ending = how
}

func (b *book) noteWatched(result placed, isAccepted bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.watched[result] {
		b.cameBack = append(b.cameBack, result)
	}
	b.watched[result] = isAccepted
}

func (b *book) count(how ending) (count int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, a := range b.attempts {
		if a.ending == how {
			count++
		}
	}
	return count
}

func (b *book) inputEnds() map[int32]int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	ends := map[int32]int64{}
	for input := range b.inputs {
		ends[input.partition] = max(ends[input.partition], input.offset+1)
	}
	return ends
}

func (b *book) checkAllWatched() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.watched) < len(b.inputs) {
		return fmt.Errorf("it has had %d of %d", len(b.watched), len(b.inputs))
	}
	return nil
}

// audit takes all the records of both topics, once the clients have stopped.
func (b *book) audit(inputs, results []placed) (faults []string) {
	report := func(format string, args ...any) { faults = append(faults, fmt.Sprintf(format, args...)) }
	isShown, resultsOf := map[placed]bool{}, map[string]int{}
	for _, result := range results {
		isShown[result] = true
		resultsOf[result.input()]++
	}
	if len(inputs) != len(b.inputs) || len(results) != len(b.inputs) {
		report("there are %d inputs and %d results, and %d inputs were sent", len(inputs), len(results), len(b.inputs))
	}
	for _, input := range inputs {
		if !b.inputs[input] {
			report("no producer was told of the input %v", input)
		}
		if count := resultsOf[fmt.Sprint(input)]; count != 1 {
			report("the input %v has %d results", input, count)
		}
	}

	accounted := 0
	for number, a := range b.attempts {
		shown := 0
		for _, result := range a.results {
			if isShown[result] {
				shown++
			}
		}
		accounted += shown
		switch {
		case shown > 0 && a.ending < undecided:
			report("transaction %d was aborted, and %d of its results show", number, shown)
		case shown < len(a.results) && (shown > 0 || a.ending == committed):
			report("transaction %d has %d of its %d results in their places", number, shown, len(a.results))
		}
	}
	if accounted != len(results) {
		report("no worker was told of %d of the results", len(results)-accounted)
	}

	for result := range b.watched {
		if !isShown[result] {
			report("the share group has had %v, which was never committed", result)
		}
	}
	for _, result := range b.cameBack {
		report("the share group has had %v again after accepting it", result)
	}
	return faults
}
