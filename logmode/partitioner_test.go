package logmode

import (
	"fmt"
	"os"
	"strings"
	"testing"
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
		got := fmt.Sprintf("%s\t%d\t%d\t%d\t%d", key, int32(murmur2(key)), partitionOf(key, 3), partitionOf(key, 10), partitionOf(key, 12))
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
