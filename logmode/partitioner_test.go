package logmode

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestKeysHashAsInKafka(t *testing.T) {
	table, err := os.ReadFile("testdata/partitions.tsv")
	if err != nil {
		t.Fatal(err)
	}
	const heading = 2
	for _, want := range strings.Split(strings.TrimSpace(string(table)), "\n")[heading:] {
		text, _, _ := strings.Cut(want, "\t")
		key := []byte(text)
		got := fmt.Sprintf("%s\t%d\t%d\t%d\t%d",
			key, int32(murmur2(key)), partitionOf(key, 3), partitionOf(key, 10), partitionOf(key, 12))
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestKeylessMessagesStayEvenAtAnyRate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var partitioner stickyPartitioner
		var now time.Duration
		held := make([]int, rapid.IntRange(2, 100).Draw(t, "partitions"))
		sizes := rapid.SliceOfN(rapid.IntRange(1, 2000), 1, 4).Draw(t, "sizes")
		total := 0
		pauses := []time.Duration{0, time.Millisecond, 30 * time.Millisecond, time.Second}
		pause := rapid.SampledFrom(pauses).Draw(t, "pause")
		for call := range 2000 {
			size := sizes[call%len(sizes)]
			given := 0
			now += pause
			partitioner.spread(size, len(held), now, func(partition, count int) {
				held[partition] += count
				given += count
			})
			total += size
			if spread := slices.Max(held) - slices.Min(held); given != size || spread > 1+total/len(held)/evenness {
				t.Fatalf("after %d messages, %d of the last %d were assigned, and the partitions differ by %d",
					total, given, size, spread)
			}
		}
	})
}

func TestABatchStaysTogetherOnlyAtAHighRate(t *testing.T) {
	var partitioner stickyPartitioner
	touched := func(now time.Duration) (partitions int) {
		partitioner.spread(500, 100, now, func(int, int) { partitions++ })
		return partitions
	}
	first := touched(0)
	for call := range 6000 {
		touched(time.Duration(call) * time.Millisecond / 2)
	}
	busy := touched(3 * time.Second)
	calm := touched(time.Minute)
	if first != 100 || busy > 2 || calm != 100 {
		t.Errorf("a batch went to %d partitions at first, %d under load and %d afterwards", first, busy, calm)
	}
}
