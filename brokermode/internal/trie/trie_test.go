package trie

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
)

func parsedPattern(t rapid.TB, text string) core.Pattern {
	t.Helper()
	pattern, err := core.ParsePattern(text)
	if err != nil {
		t.Fatal(err)
	}
	return pattern
}

func TestTheTrieFollowsThePatternCases(t *testing.T) {
	table, err := os.ReadFile("../../../core/testdata/patterns.tsv")
	if err != nil {
		t.Fatal(err)
	}
	var patterns Trie[string]
	rows := strings.Split(strings.TrimSuffix(string(table), "\n"), "\n")[2:]
	for _, row := range rows {
		patterns.Add(parsedPattern(t, strings.Split(row, "\t")[0]).Words(), row)
	}
	for _, row := range rows {
		cells := strings.Split(row, "\t")
		if found, _ := patterns.Match(cells[1], math.MaxInt); slices.Contains(found, row) != (cells[2] == "yes") {
			t.Errorf("%q: found %q", cells, found)
		}
	}
}

func TestTheTrieAgreesWithEachPatternAlone(t *testing.T) {
	dotted := func(most int, words ...string) *rapid.Generator[string] {
		join := func(drawn []string) string { return strings.Join(drawn, ".") }
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(words), 0, most), join)
	}
	rapid.Check(t, func(t *rapid.T) {
		var tree Trie[int]
		patterns := map[int]core.Pattern{}
		for i, text := range rapid.SliceOfN(dotted(6, "a", "b", "*", "#", "#"), 30, 80).Draw(t, "patterns") {
			if i%5 == 0 {
				text = strings.TrimPrefix(text+".>", ".")
			}
			patterns[i] = parsedPattern(t, text)
			tree.Add(patterns[i].Words(), i)
		}
		for gone := range len(patterns) {
			route := dotted(8, "a", "a", "b", "", "*", "#").Draw(t, "route")
			var want []int
			for i, pattern := range patterns {
				if pattern.Match(route) {
					want = append(want, i)
				}
			}
			got, _ := tree.Match(route, math.MaxInt)
			slices.Sort(got)
			slices.Sort(want)
			if !slices.Equal(got, want) {
				t.Fatalf("%q matches %v, want %v", route, got, want)
			}
			tree.Remove(patterns[gone].Words(), gone)
			delete(patterns, gone)
		}
		if !tree.IsEmpty() {
			t.Fatal("nodes are left behind the last pattern")
		}
	})
}

func TestManyHashesTakeAStepForEachPairOfWords(t *testing.T) {
	const routeWords = 500
	var tree Trie[int]
	words := parsedPattern(t, strings.Repeat("#.a.", 49)+"z").Words()
	tree.Add(words, 1)
	for last, matches := range map[string]int{"z": 1, "y": 0} {
		found, steps := tree.Match(strings.Repeat("a.", routeWords-1)+last, math.MaxInt)
		if len(found) != matches || steps < routeWords || steps > routeWords*(len(words)+1) {
			t.Errorf("a route that ends in %s matched %v in %d steps", last, found, steps)
		}
	}
}

func TestPatternsThatDoNotMatchCostNoSteps(t *testing.T) {
	steps := func(patterns int) int {
		var tree Trie[int]
		for i := range patterns {
			tree.Add(parsedPattern(t, fmt.Sprintf("order.c%d.#", i)).Words(), i)
		}
		_, steps := tree.Match("order.c7.eu.paid", math.MaxInt)
		return steps
	}
	if few, many := steps(10), steps(10_000); many != few {
		t.Errorf("%d steps among 10 patterns, and %d among 10,000", few, many)
	}
}
