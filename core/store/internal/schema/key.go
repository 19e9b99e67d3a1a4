// Package schema defines what the store keeps on disk, for both the running store and package salvage: keys (key.go),
// the changes in a journal entry (changes.go), batches' locations and encodings (batch.go, codec.go), and the data
// folder's layout and version (folder.go, format.go). Package journal frames the entries. docs/storage.md describes the
// formats.
package schema

import (
	"encoding/binary"
	"strings"

	"github.com/tandem-mq/tandem/core"
)

// ResourceID is the number behind store.ResourceID. Package store defines its exported types itself, so that they
// stay the types that it was released with.
type ResourceID = uint64

// Table is the byte behind store.Table.
type Table = byte

// HoldsBatch flags a table whose values each start with a batch id, and own one reference to that batch.
const HoldsBatch = 0x80

// The store's own resources.
const (
	// LocalResource describes this node's files, so it is never replicated.
	LocalResource = iota
	// ShardResource holds the bookkeeping that all nodes share.
	ShardResource
	// FirstResource is the lowest id that a log, a queue or the like can have.
	FirstResource
)

// Tables of LocalResource.
const (
	// TableCheckpoint holds the checkpoint markers, which say where replay starts.
	TableCheckpoint = iota + 1
	// TableBatch maps a batch's id to its location.
	TableBatch
	// TableSegment maps a segment's number to how much of it is live.
	TableSegment
	// TableShrink has one short-lived key, which is written only to make Badger compact.
	TableShrink
)

// Tables of ShardResource.
const (
	// TableLastID has one key, with the last resource id that was given out.
	TableLastID = iota + 1
	// TableSweep holds a marker for each key range that is yet to be deleted.
	TableSweep
	// TableCatalog holds the definitions of all named resources.
	TableCatalog
	// TableRestoreEpoch has one key, with the restore epoch.
	TableRestoreEpoch
	// TableFormat has one key, with the version of the keys and records, once that is above FormatVersion.
	TableFormat
)

const (
	prefixBytes = 8 + 2 + 1
	// MaxKeyBytes is the longest key that Badger accepts.
	MaxKeyBytes = 65000
)

// Key encodes a resource, a partition, a table and numbers, so that keys sort by those parts in that order. Without
// numbers it is the table's prefix. Text may be appended to it.
func Key(resource ResourceID, partition int, table Table, numbers ...uint64) string {
	var scratch [prefixBytes + 3*8]byte
	key := binary.BigEndian.AppendUint64(scratch[:0], resource)
	key = binary.BigEndian.AppendUint16(key, uint16(partition))
	key = append(key, table)
	for _, number := range numbers {
		key = binary.BigEndian.AppendUint64(key, number)
	}
	return string(key)
}

// KeyNumber returns the i-th number that [Key] put in a key.
func KeyNumber(key string, i int) uint64 {
	return binary.BigEndian.Uint64([]byte(key[prefixBytes+8*i:][:8]))
}

// ResourcePrefix starts all keys of a resource.
func ResourcePrefix(id ResourceID) string { return Key(id, 0, 0)[:8] }

// KeyPartition returns the partition that [Key] put in a key.
func KeyPartition(key string) int { return int(key[8])<<8 | int(key[9]) }

// KeyTable returns the table that [Key] put in a key.
func KeyTable(key string) Table { return key[prefixBytes-1] }

// KeyText returns all that follows a key's prefix.
func KeyText(key string) string { return key[prefixBytes:] }

// After is the first key that sorts after key.
func After(key string) string { return key + "\x00" }

// PrefixEnd is the first key that sorts after all that start with prefix.
func PrefixEnd(prefix string) string {
	end := []byte(prefix)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return string(end)
}

// CommonPrefix returns the longest prefix of both a and b.
func CommonPrefix(a, b string) string {
	for !strings.HasPrefix(b, a) {
		a = a[:len(a)-1]
	}
	return a
}

// KeyResource returns the resource that [Key] put in a key.
func KeyResource(key string) ResourceID { return binary.BigEndian.Uint64([]byte(key[:8])) }

// IsHolder reports whether a key owns a reference to a batch.
func IsHolder(key string) bool { return KeyTable(key)&HoldsBatch != 0 }

// IsWithinBounds reports whether Badger takes the key and the value.
func IsWithinBounds(key string, value []byte) bool {
	return len(key) >= prefixBytes && len(key) <= MaxKeyBytes && len(value) <= core.ValueBytes
}

// EncodeRange returns the value of a sweep marker for the keys in [from, to).
func EncodeRange(from, to string) []byte {
	value := core.AppendSized(nil, from)
	return core.AppendSized(value, to)
}

// DecodeRange reads what EncodeRange wrote, and reports whether that was well-formed.
func DecodeRange(value []byte) (from, to string, ok bool) {
	d := core.Decode(value)
	from = string(d.Sized())
	to = string(d.Sized())
	return from, to, d.OK()
}
