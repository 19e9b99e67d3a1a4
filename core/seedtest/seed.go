// Package seedtest makes a package's property tests quick and repeatable.
package seedtest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
)

// Fixed is the seed that every run starts with.
const Fixed = 1

// Fresh returns the seed for a second run. That is TANDEM_TEST_SEED if it is set, and else a random seed,
// which is wanted only if CI is set.
func Fresh() (seed uint64, wanted bool) {
	if text := os.Getenv("TANDEM_TEST_SEED"); text != "" {
		seed, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			panic(fmt.Errorf("TANDEM_TEST_SEED must be a whole number: %w", err))
		}
		return seed, true
	}
	return Fixed + 1 + rand.Uint64N(1<<53), os.Getenv("CI") != ""
}

// Main runs the tests from the fixed seed, with that many checks of that many steps each, and again
// from the Fresh seed if one is wanted. The -rapid flags and RAPID_ variables override this.
func Main(m *testing.M, checks, steps int) {
	for name, value := range map[string]any{"seed": Fixed, "checks": checks, "steps": steps, "nofailfile": true} {
		if os.Getenv("RAPID_"+strings.ToUpper(name)) == "" {
			set(name, fmt.Sprint(value))
		}
	}
	failed := m.Run() != 0
	seed, wanted := Fresh()
	if failed || !wanted || flag.Lookup("rapid.seed").Value.String() != strconv.Itoa(Fixed) {
		return
	}
	fmt.Printf("again from a fresh seed; to repeat this run, set RAPID_SEED=%d\n", seed)
	set("seed", strconv.FormatUint(seed, 10))
	m.Run()
}

func set(name, value string) {
	if err := flag.Set("rapid."+name, value); err != nil {
		panic(err)
	}
}
