package fair

import (
	"slices"
	"testing"
)

func TestOwnersAreServedRoundRobinAndKeepTheirOwnOrder(t *testing.T) {
	var q Queue[string]
	var leaving Place
	for _, item := range []string{"a1", "a2", "a3", "a4", "b1", "c1", "b2"} {
		place := q.Push(item[0], item)
		if item == "a2" {
			leaving = place
		}
	}
	q.Remove(leaving)
	var served []string
	for !q.IsEmpty() {
		next := q.Peek()
		if got := q.Pop(); got != next {
			t.Fatalf("peeked %s, popped %s", next, got)
		}
		served = append(served, next)
	}
	if want := []string{"a1", "b1", "c1", "a3", "b2", "a4"}; !slices.Equal(served, want) || q.Has(byte('a')) {
		t.Errorf("served %v, want %v", served, want)
	}
}
