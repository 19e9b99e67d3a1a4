package salvage

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
)

func TestEachKeyOfADamagedTableIsReadOrSaidToBeLost(t *testing.T) {
	const keys = 400
	// Each value also looks like the end of a block.
	keyOf := func(i int) string { return fmt.Sprintf("key%04d", i) }
	valueOf := func(key string) string { return key + "\x10\x01\x00\x00\x00\x02" }
	builder := table.NewTableBuilder(table.Options{BlockSize: 1024, TableSize: 1 << 20, BloomFalsePositive: 0.01})
	defer builder.Close()
	for i := range keys {
		builder.Add(y.KeyWithTs([]byte(keyOf(i)), 7), y.ValueStruct{Value: []byte(valueOf(keyOf(i)))}, 0)
	}
	whole := builder.Finish()
	path := filepath.Join(t.TempDir(), "1.sst")
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 60 {
		data := bytes.Clone(whole)
		at := random.IntN(len(whole))
		if round%2 == 1 {
			data[at] ^= 1 << random.IntN(8)
		} else if round > 0 {
			data = data[:at]
		}
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		read := map[string]bool{}
		lost, err := readTable(path, func(v keyVersion) error {
			read[string(v.Key)] = true
			if string(v.Value) != valueOf(string(v.Key)) || v.Number != 7 {
				return fmt.Errorf("%q was read as %q", v.Key, v.Value)
			}
			return nil
		})
		if err != nil || (lost == nil) != (round == 0) || round%2 == 1 && len(read) < keys-100 {
			t.Fatalf("damage at byte %d leaves %d keys, the spans %q and the error %v", at, len(read), lost, err)
		}
		for i := range keys {
			if !read[keyOf(i)] && !slices.ContainsFunc(lost, func(s keyRange) bool { return s.covers(keyOf(i)) }) {
				t.Fatalf("damage at byte %d loses %s without a word", at, keyOf(i))
			}
		}
	}
}
