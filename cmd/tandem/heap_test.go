package main

import "testing"

func TestALargeHeapGrowsByHalf(t *testing.T) {
	for live, want := range map[uint64]int{0: 100, 48 << 20: 100, 64 << 20: 75, 96 << 20: 50, 8 << 30: 50} {
		if got := gcPercent(live); got != want {
			t.Errorf("a heap of %d bytes grows by %d%%, want %d%%", live, got, want)
		}
	}
}
