package salvage

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/dgraph-io/badger/v4/fb"
	"github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/badger/v4/y"
	"google.golang.org/protobuf/proto"
)

// keyVersion is one version of a key in Badger. A nil Value is a deletion.
type keyVersion struct {
	Key, Value []byte
	Number     uint64
}

// keyRange is the keys from From up to and including To. An empty To means no upper bound.
type keyRange struct{ From, To string }

// covers reports whether a key lies in the range.
func (s keyRange) covers(key string) bool { return key >= s.From && (s.To == "" || key <= s.To) }

// verifyIndex verifies a table's index, and returns its offset. Some damage there makes Badger end the process.
func verifyIndex(path string) (start int64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }() // nothing was written
	end, err := file.Seek(0, io.SeekEnd)
	// A table ends in its index and the index's checksum, each followed by its length.
	takeSized := func() []byte {
		var length [4]byte
		if err == nil {
			_, err = file.ReadAt(length[:], end-4)
		}
		size := int64(binary.BigEndian.Uint32(length[:]))
		end -= 4 + size
		if err != nil || end < 0 || size == 0 {
			err = errors.New("its end is not that of a table")
			return nil
		}
		data := make([]byte, size)
		_, err = file.ReadAt(data, end)
		return data
	}
	encoded := takeSized()
	index := takeSized()
	if err == nil && !matchesChecksum(index, encoded) {
		err = errors.New("its index fails its checksum")
	}
	return end, err
}

// matchesChecksum reports whether data has the checksum that Badger encoded.
func matchesChecksum(data, encodedSum []byte) bool {
	var sum pb.Checksum
	if err := proto.Unmarshal(encodedSum, &sum); err != nil {
		return false
	}
	return sum.GetAlgo() == pb.Checksum_CRC32C && y.VerifyChecksum(data, &sum) == nil
}

// readTable visits each version in a table's intact blocks, and returns the key ranges that the other blocks may have
// held. It needs no index, and avoids Badger's reader, which trusts lengths before it has checked them. Its only error
// is one from visit.
func readTable(path string, visit func(keyVersion) error) (lost []keyRange, err error) {
	data, _ := os.ReadFile(path) // what cannot be read is lost
	reached := 0
	lastKey := ""
	for start, end := range blocks(data) {
		versions := decodeBlock(data[start:end])
		if versions == nil {
			continue
		}
		if start != reached {
			lost = append(lost, keyRange{From: lastKey, To: string(versions[0].Key)})
		}
		for _, version := range versions {
			if err := visit(version); err != nil {
				return nil, err
			}
		}
		reached = end
		lastKey = string(versions[len(versions)-1].Key)
	}
	if indexAt, err := verifyIndex(path); err != nil || indexAt != int64(reached) {
		lost = append(lost, keyRange{From: lastKey})
	}
	return lost, nil
}

// blocks yields where each intact block starts and ends. It finds them without the index, by looking for what a block
// ends in: a checksum (a tag and a varint), then the checksum's length. The next block starts there, whether this one
// is intact or not.
func blocks(data []byte) func(func(start, end int) bool) {
	const sumTag, longestSum, guesses = 0x10, 6, 16
	return func(yield func(int, int) bool) {
		starts := []int{0}
		for end := longestSum + 4; end <= len(data); end++ {
			size := int(binary.BigEndian.Uint32(data[end-4:]))
			if size < 2 || size > longestSum || data[end-4-size] != sumTag {
				continue
			}
			sumAt := end - 4 - size
			if !endsInOffsets(data[:sumAt]) {
				continue
			}
			found := slices.IndexFunc(starts, func(start int) bool {
				return start < sumAt && matchesChecksum(data[start:sumAt], data[sumAt:end-4])
			})
			if found >= 0 && !yield(starts[found], end) {
				return
			}
			// A value may look like an end, so the last sure start is kept beside the latest guesses.
			if found >= 0 {
				starts = starts[:0]
			} else if len(starts) > guesses {
				starts = slices.Delete(starts, 1, 2)
			}
			starts = append(starts, end)
		}
	}
}

// endsInOffsets reports whether data ends as a block's entries do: in a list of offsets that starts with 0, then their
// count.
func endsInOffsets(data []byte) bool {
	if len(data) < 4 {
		return false
	}
	count := int64(binary.BigEndian.Uint32(data[len(data)-4:]))
	first := int64(len(data)) - 4 - 4*count
	return count > 0 && first > 0 && binary.NativeEndian.Uint32(data[first:]) == 0
}

// decodeBlock reads entries, their offsets and their count. An entry is how much of the block's
// first key it shares, the length of the rest of its key, that rest, and a value.
func decodeBlock(block []byte) (versions []keyVersion) {
	const deleted = 1 // Badger's bitDelete
	// Only bytes that pass a checksum by chance are out of range.
	defer func() {
		if recover() != nil {
			versions = nil
		}
	}()
	countAt := len(block) - 4 - int(binary.BigEndian.Uint32(block[len(block)-4:])) - 4
	count := int(binary.BigEndian.Uint32(block[countAt:]))
	offsetsAt := countAt - 4*count
	var first []byte
	for i := range count {
		end := offsetsAt
		if i+1 < count {
			end = int(binary.NativeEndian.Uint32(block[offsetsAt+4*i+4:]))
		}
		entry := block[binary.NativeEndian.Uint32(block[offsetsAt+4*i:]):end]
		shared := binary.NativeEndian.Uint16(entry)
		valueAt := 4 + int(binary.NativeEndian.Uint16(entry[2:]))
		key := slices.Concat(first[:shared], entry[4:valueAt])
		if i == 0 {
			first = key
		}
		var value y.ValueStruct
		version := keyVersion{Key: y.ParseKey(key), Number: y.ParseTs(key)}
		value.Decode(entry[valueAt:])
		if value.Meta&deleted == 0 {
			version.Value = append([]byte{}, value.Value...)
		}
		versions = append(versions, version)
	}
	return versions
}

// verifyTable verifies a table's index and all its blocks. Badger's own check trusts the lengths
// at the end of a block, and ends the process with a panic if one of them is damaged.
func verifyTable(path string) error {
	indexAt, err := verifyIndex(path)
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
		if end > indexAt || !isIntactBlock(data[start:end]) {
			return fmt.Errorf("the block at byte %d fails its checksum", start)
		}
	}
	return nil
}

// isIntactBlock verifies a block, which ends in its checksum followed by the checksum's length.
func isIntactBlock(block []byte) bool {
	lengthAt := int64(len(block)) - 4
	if lengthAt < 0 {
		return false
	}
	sumAt := lengthAt - int64(binary.BigEndian.Uint32(block[lengthAt:]))
	return sumAt >= 0 && matchesChecksum(block[:sumAt], block[sumAt:lengthAt])
}

// newestVersion returns the highest version in a table, as its index gives it.
func newestVersion(path string) (uint64, error) {
	indexAt, err := verifyIndex(path)
	if err != nil {
		return 0, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	return fb.GetRootAsTableIndex(data[indexAt:], 0).MaxVersion(), nil
}
