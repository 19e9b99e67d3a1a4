// Package longtest tells tests whether their long form is wanted, as it is when test/long runs them.
package longtest

import (
	"os"
	"testing"
)

// Wanted reports whether TANDEM_TEST_LONG is set.
func Wanted() bool { return os.Getenv("TANDEM_TEST_LONG") != "" }

// Only skips a test that has no quick form, unless the long one is wanted.
func Only(tb testing.TB) {
	tb.Helper()
	if !Wanted() {
		tb.Skip("a long run; test/long includes it")
	}
}

// Choose returns what suits this run.
func Choose[T any](quick, long T) T {
	if Wanted() {
		return long
	}
	return quick
}
