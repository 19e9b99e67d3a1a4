package store

import "github.com/tandem-mq/tandem/core/store/internal/schema"

// ResourceID identifies a log, a queue or the like for its whole life, and never another.
type ResourceID uint64

// Table tells apart the kinds of key that one resource has.
type Table byte

// HoldsBatch is a flag for a [Table]. Each value in such a table starts with [AppendBatchID] and owns one reference to
// that batch. The key is then called a holder of the batch. If the key is dropped, the sweeper releases the reference.
const HoldsBatch Table = schema.HoldsBatch

// Key encodes a resource, a partition, a table and numbers, so that keys sort by those parts in that order. Without
// numbers it is the table's prefix. Text may be appended to it.
func Key(resource ResourceID, partition int, table Table, numbers ...uint64) string {
	return schema.Key(uint64(resource), partition, byte(table), numbers...)
}

// KeyResource returns the resource that [Key] put in a key.
func KeyResource(key string) ResourceID { return ResourceID(schema.KeyResource(key)) }

// KeyPartition returns the partition that [Key] put in a key.
func KeyPartition(key string) int { return schema.KeyPartition(key) }

// KeyTable returns the table that [Key] put in a key.
func KeyTable(key string) Table { return Table(schema.KeyTable(key)) }

// KeyNumber returns the i-th number that [Key] put in a key.
func KeyNumber(key string, i int) uint64 { return schema.KeyNumber(key, i) }

// KeyText returns all that follows a key's prefix.
func KeyText(key string) string { return schema.KeyText(key) }

// ResourcePrefix starts all keys of a resource.
func ResourcePrefix(id ResourceID) string { return schema.ResourcePrefix(uint64(id)) }

// After is the first key that sorts after key.
func After(key string) string { return schema.After(key) }

// PrefixEnd is the first key that sorts after all that start with prefix.
func PrefixEnd(prefix string) string { return schema.PrefixEnd(prefix) }
