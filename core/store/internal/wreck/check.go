package wreck

import (
	"encoding/binary"
	"fmt"
	"os"

	"github.com/dgraph-io/badger/v4/fb"
)

// Check verifies a table's index and all its blocks. Badger's own check trusts the lengths
// at the end of a block, and ends the process with a panic if one of them is damaged.
func Check(path string) error {
	indexAt, err := CheckIndex(path)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	index := fb.GetRootAsTableIndex(data[indexAt:], 0)
	var place fb.BlockOffset
	for i := range index.OffsetsLength() {
		index.Offsets(&place, i)
		start := int64(place.Offset())
		end := start + int64(place.Len())
		if end > indexAt || !isSoundBlock(data[start:end]) {
			return fmt.Errorf("the block at byte %d fails its checksum", start)
		}
	}
	return nil
}

// isSoundBlock verifies a block, which ends in its checksum followed by the checksum's length.
func isSoundBlock(block []byte) bool {
	lengthAt := int64(len(block)) - 4
	if lengthAt < 0 {
		return false
	}
	sumAt := lengthAt - int64(binary.BigEndian.Uint32(block[lengthAt:]))
	return sumAt >= 0 && matches(block[:sumAt], block[sumAt:lengthAt])
}
