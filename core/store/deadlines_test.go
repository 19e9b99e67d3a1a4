package store_test

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core/store"
)

func TestDeadlinesAgreeWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var deadlines store.Deadlines[int, int]
		model := map[int]int{}
		number := rapid.IntRange(0, 20)
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				key := number.Draw(t, "key")
				at := number.Draw(t, "at")
				deadlines.Set(key, at)
				model[key] = at
			},
			"remove": func(t *rapid.T) {
				key := number.Draw(t, "key")
				deadlines.Remove(key)
				delete(model, key)
			},
			"take": func(t *rapid.T) {
				now := number.Draw(t, "now")
				due := maps.Clone(model)
				maps.DeleteFunc(due, func(_, at int) bool { return at > now })
				got := slices.Sorted(slices.Values(deadlines.Due(now, 100)))
				if !slices.Equal(got, slices.Sorted(maps.Keys(due))) {
					t.Fatalf("due are %v, want %v", got, due)
				}
				key, ok := deadlines.TakeDue(now)
				if ok != (len(due) > 0) || ok && model[key] != slices.Min(slices.Collect(maps.Values(due))) {
					t.Fatalf("took %d, %t of %v", key, ok, due)
				}
				if ok {
					delete(model, key)
				}
			},
		})
	})
}
