package salvage

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"

	"github.com/dgraph-io/badger/v4/y"
)

// loggedVersions returns the versions of the transactions that Badger would recover from a write-ahead log:
// those that end before its first bad entry.
func loggedVersions(path string) (versions []uint64, err error) {
	const headerBytes = 20         // Badger's vlogHeaderSize
	const endsTransaction = 1 << 7 // Badger's bitFinTxn
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // nothing was written
	log := bufio.NewReader(file)
	_, err = log.Discard(headerBytes)
	for err == nil {
		var flags byte
		var key []byte
		flags, key, err = readLogEntry(log)
		if err == nil && flags&endsTransaction != 0 {
			versions = append(versions, y.ParseTs(key))
		}
	}
	if _, fromSystem := errors.AsType[*fs.PathError](err); fromSystem {
		return nil, err
	}
	return versions, nil
}

var errBadLogEntry = errors.New("not an entry")

// readLogEntry reads one entry of a write-ahead log: two bytes of flags; the key's length, the value's length and an
// expiry, as uvarints; the key; the value; and a checksum of all that.
func readLogEntry(log *bufio.Reader) (flags byte, key []byte, err error) {
	const longestKey, longestValue = 1 << 16, 2 << 20
	head := make([]byte, 2)
	if _, err := io.ReadFull(log, head); err != nil {
		return 0, nil, err
	}
	var numbers [3]uint64
	for i := range numbers {
		numbers[i], err = binary.ReadUvarint(log)
		if err != nil {
			return 0, nil, err
		}
		head = binary.AppendUvarint(head, numbers[i])
	}
	keyBytes := numbers[0]
	valueBytes := numbers[1]
	if keyBytes == 0 || keyBytes > longestKey || valueBytes > longestValue {
		return 0, nil, errBadLogEntry
	}

	rest := make([]byte, keyBytes+valueBytes+crc32.Size)
	if _, err := io.ReadFull(log, rest); err != nil {
		return 0, nil, err
	}
	body := rest[:keyBytes+valueBytes]
	sum := rest[keyBytes+valueBytes:]
	computed := crc32.Checksum(head, y.CastagnoliCrcTable)
	computed = crc32.Update(computed, y.CastagnoliCrcTable, body)
	if computed != binary.BigEndian.Uint32(sum) {
		return 0, nil, errBadLogEntry
	}
	return head[0], body[:keyBytes], nil
}
