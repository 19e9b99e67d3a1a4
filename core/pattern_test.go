package core_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
)

func TestPatternCases(t *testing.T) {
	table, err := os.ReadFile("testdata/patterns.tsv")
	if err != nil {
		t.Fatal(err)
	}
	// The first two lines are a comment and the columns' names.
	for _, line := range strings.Split(strings.TrimSuffix(string(table), "\n"), "\n")[2:] {
		cells := strings.Split(line, "\t")
		pattern, err := core.ParsePattern(cells[0])
		if got := pattern.Match(cells[1]); err != nil || got != (cells[2] == "yes") {
			t.Errorf("%q: got %v, %v", cells, got, err)
		}
	}
}

// matchesByDefinition tries every way to share out the words.
func matchesByDefinition(pattern, route []string) bool {
	switch {
	case len(pattern) == 0:
		return len(route) == 0
	case pattern[0] == ">":
		return len(route) > 0
	case pattern[0] == "#":
		return matchesByDefinition(pattern[1:], route) || len(route) > 0 && matchesByDefinition(pattern, route[1:])
	}
	return len(route) > 0 && (pattern[0] == "*" || pattern[0] == route[0]) &&
		matchesByDefinition(pattern[1:], route[1:])
}

func TestMatchAgreesWithTheDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "ab", "*", "#", "#"}), 0, 6).Draw(t, "pattern")
		if rapid.Bool().Draw(t, "tail") {
			words = append(words, ">")
		}
		pattern, err := core.ParsePattern(strings.Join(words, "."))
		if err != nil {
			t.Fatal(err)
		}
		for range 30 {
			routeWord := rapid.SampledFrom([]string{"a", "b", "ab", "", "#"})
			route := strings.Join(rapid.SliceOfN(routeWord, 0, 7).Draw(t, "route"), ".")
			if got := pattern.Match(route); got != matchesByDefinition(words, core.Words(route)) {
				t.Fatalf("%q on %q: got %v", pattern, route, got)
			}
		}
	})
}

// A matcher that backtracks at every # would never finish this.
func TestManyWildcardsStayCheap(t *testing.T) {
	pattern, err := core.ParsePattern(strings.Repeat("#.a.", 49) + "b")
	if err != nil || pattern.Match(strings.Repeat("a.", 500)+"a") {
		t.Errorf("it matched, or was refused: %v", err)
	}
}

func TestAMisleadingPatternIsRefused(t *testing.T) {
	for _, text := range []string{
		"a*", "a.#b", ">.a", "a.>.b", "a..b", ".", "a.", "a b", "a\n", "**", strings.Repeat("a", 201),
	} {
		if _, err := core.ParsePattern(text); !errors.Is(err, core.Invalid) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestAPatternCoversAnotherOnlyIfItMatchesAllItsNames(t *testing.T) {
	grow := func(words []string, length int) (all []string) {
		for level := words; length > 0; length-- {
			all = append(all, level...)
			var next []string
			for _, start := range level {
				for _, word := range words {
					next = append(next, start+"."+word)
				}
			}
			level = next
		}
		return all
	}
	var patterns []core.Pattern
	for _, text := range grow([]string{"a", "b", "*", "#", ">"}, 3) {
		if pattern, err := core.ParsePattern(text); err == nil {
			patterns = append(patterns, pattern)
		}
	}
	names := grow([]string{"a", "b", "c"}, 4)
	for _, wide := range patterns {
		for _, narrow := range patterns {
			covers := wide.Covers(narrow)
			if !covers && (wide.String() == narrow.String() || wide.String() == "#") {
				t.Errorf("%s does not cover %s", wide, narrow)
			}
			for i := 0; covers && i < len(names); i++ {
				if narrow.Match(names[i]) && !wide.Match(names[i]) {
					t.Fatalf("%s covers %s, but not its name %s", wide, narrow, names[i])
				}
			}
		}
	}
}
