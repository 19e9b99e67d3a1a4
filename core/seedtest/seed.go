// Package seedtest makes a package's property tests quick and repeatable.
package seedtest

import (
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"
)

// Main runs the tests from a fixed seed, with that many checks of that many
// steps each. The -rapid flags and RAPID_ variables override this.
func Main(m *testing.M, checks, steps int) {
	for name, value := range map[string]string{"seed": "1", "checks": strconv.Itoa(checks), "steps": strconv.Itoa(steps), "nofailfile": "true"} {
		if os.Getenv("RAPID_"+strings.ToUpper(name)) == "" {
			if err := flag.Set("rapid."+name, value); err != nil {
				panic(err)
			}
		}
	}
	m.Run()
}
