package main

import "testing"

func TestALargerHeapGrowsByLess(t *testing.T) {
	percents := map[uint64]int{
		0: 100, 48 << 20: 100, 64 << 20: 75, 96 << 20: 50, 192 << 20: 50, 384 << 20: 25, 8 << 30: 20,
	}
	for live, want := range percents {
		if got := gcPercent(live); got != want {
			t.Errorf("a heap of %d bytes grows by %d%%, want %d%%", live, got, want)
		}
	}
}
