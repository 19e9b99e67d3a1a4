package transport

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/minio/highwayhash"
)

// A record in JetStream's files has its length, a sequence number, a time, the length of its subject, the rest of the
// message, and a checksum of all but the two lengths. The records of a Raft log have neither subject nor headers.
const (
	recordLengthBytes = 4
	// recordSummedBytes is where the time ends, and recordHeadBytes where the subject's length does.
	recordSummedBytes = 20
	recordHeadBytes   = 22
	recordSumBytes    = 8
)

// checkRaftLogs finds damage before JetStream does. JetStream would truncate its log at the damage and vote as if it
// had never had the rest, which with one lagging peer undoes confirmed writes. A node with no log at all is safe,
// since it waits for all its peers.
func (c *Cluster) checkRaftLogs() error {
	root := c.folder()
	// Only a malformed pattern fails.
	blocks, _ := fs.Glob(os.DirFS(root), "*/_js_/*/msgs/*.blk")
	for _, path := range blocks {
		block, err := os.ReadFile(filepath.Join(root, path))
		if err != nil {
			return c.startError(err)
		}
		// JetStream derives the checksum's key from the Raft group's name and the block's number.
		group := strings.Split(path, "/")[2]
		number := strings.TrimSuffix(filepath.Base(path), ".blk")
		key := sha256.Sum256([]byte(group + "-" + number))
		if !isIntactBlock(block, key[:]) {
			return fmt.Errorf("%w: %s fails its checksum", errDamaged, filepath.Join(root, path))
		}
	}
	return nil
}

// isIntactBlock checks each record of a block. The last may be cut short, since a crash can leave a part of a record
// that was never confirmed.
func isIntactBlock(block, key []byte) bool {
	sum, _ := highwayhash.New64(key) // it fails only on a key of another size
	isRecord := func(record []byte) bool {
		end := len(record) - recordSumBytes
		if end < recordHeadBytes || record[recordSummedBytes]|record[recordSummedBytes+1] != 0 {
			return false
		}
		sum.Reset()
		sum.Write(record[recordLengthBytes:recordSummedBytes])
		sum.Write(record[recordHeadBytes:end])
		return bytes.Equal(sum.Sum(nil), record[end:])
	}
	lengthOf := func(rest []byte) int64 { return int64(binary.LittleEndian.Uint32(rest)) }

	for len(block) >= recordHeadBytes && lengthOf(block) <= int64(len(block)) {
		length := lengthOf(block)
		if !isRecord(block[:length]) {
			return false
		}
		block = block[length:]
	}

	// What is left looks like a record that was cut short. But if a whole record ends the block, nothing was cut
	// short, and a length is damaged.
	for rest := block; len(rest) >= recordHeadBytes; rest = rest[1:] {
		if (len(rest) == len(block) || lengthOf(rest) == int64(len(rest))) && isRecord(rest) {
			return false
		}
	}
	return true
}
