package store

import (
	"encoding/binary"
	"strings"

	"github.com/tandem-mq/tandem/core"
)

// ResourceID identifies a log, a queue or the like for its whole life, and never another.
type ResourceID uint64

// Table tells apart the kinds of key that one resource has.
type Table byte

// HoldsBatch marks a table whose values start with [AppendBatchID] and each
// own one reference to that batch, which the sweeper releases.
const HoldsBatch Table = 0x80

// The store's own resources.
const (
	// localResource describes this node's files, so it is never replicated.
	localResource ResourceID = iota
	shardResource
	firstResource
)

// Tables of localResource.
const (
	tableCheckpoint Table = iota + 1
	tableBatch
	tableSegment
	tableShrink
)

// Tables of shardResource.
const (
	tableLastID Table = iota + 1
	tableSweep
	tableCatalog
	tableEra
)

const (
	prefixBytes = 8 + 2 + 1
	// maxKeyBytes is Badger's bound.
	maxKeyBytes = 65000
)

// Key joins a resource, a partition, a table and numbers so that keys sort by
// each in turn. Without numbers it is the table's prefix; text may be added to its end.
func Key(resource ResourceID, partition int, table Table, numbers ...uint64) string {
	var scratch [prefixBytes + 3*8]byte
	key := binary.BigEndian.AppendUint64(scratch[:0], uint64(resource))
	key = append(binary.BigEndian.AppendUint16(key, uint16(partition)), byte(table))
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
func KeyTable(key string) Table { return Table(key[prefixBytes-1]) }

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

func commonPrefix(a, b string) string {
	for !strings.HasPrefix(b, a) {
		a = a[:len(a)-1]
	}
	return a
}

// KeyResource returns the resource that [Key] put in a key.
func KeyResource(key string) ResourceID { return resourceOf(key) }

func resourceOf(key string) ResourceID { return ResourceID(binary.BigEndian.Uint64([]byte(key[:8]))) }

func holdsBatch(key string) bool { return KeyTable(key)&HoldsBatch != 0 }

// isWithinBounds reports whether Badger takes the key and the value.
func isWithinBounds(key string, value []byte) bool {
	return len(key) >= prefixBytes && len(key) <= maxKeyBytes && len(value) <= core.ValueBytes
}
