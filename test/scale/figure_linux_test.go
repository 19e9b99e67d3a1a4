package scale

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

const (
	megabyte = 1e6
	// memoryGoal is in megabytes.
	memoryGoal = 256
	// patience ends a benchmark whose server never gets there.
	patience = 25 * time.Minute
)

// goal prints a figure beside the most that it may be, and fails the benchmark if it is more.
func goal(b *testing.B, what string, figure, most float64, unit string) {
	b.Helper()
	verdict := "met"
	if !(figure <= most) { // a NaN misses too
		verdict = "MISSED"
		b.Fail()
	}
	note(what, "%.2f %s (goal: at most %g, %s)", figure, unit, most, verdict)
}

// note prints a figure that has no goal. The testing package would cut a benchmark's log short.
func note(what, format string, args ...any) {
	fmt.Printf("%-52s %s\n", what, fmt.Sprintf(format, args...))
}

func median(samples []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

// await returns how long it took until something held.
func await(b *testing.B, what string, holds func() bool) time.Duration {
	b.Helper()
	began := time.Now()
	for ; !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Since(began) > patience {
			b.Fatalf("gave up waiting until %s", what)
		}
	}
	return time.Since(began)
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
