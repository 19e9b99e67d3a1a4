package brokermode

import (
	"encoding/binary"
	"strings"

	"github.com/tandem-mq/tandem/core/store"
)

// A queue's tables. In a key, the table is followed by its generation, and then by what is given here. A purge empties
// a table by starting a new generation. Tables below 0x10 are left to the bridge.
const (
	tableSummary store.Table = 0x10                    // one key; see encodeSummary
	tableReady   store.Table = 0x11 | store.HoldsBatch // by priority, then first seq
	tableHeld    store.Table = 0x12 | store.HoldsBatch // by first seq
	tableDelayed store.Table = 0x13 | store.HoldsBatch // by due time, then first seq
	tableDead    store.Table = 0x14 | store.HoldsBatch // by time of death, then first seq
	tableBlocked store.Table = 0x15 | store.HoldsBatch // by order group, then first seq
	tableGroups  store.Table = 0x16                    // by order group: where its blocked parcels start
	tableExpiry  store.Table = 0x17                    // by expiry, then first seq: the parcel's key
	tableEnd                 = 0x18
)

// tableKey makes a key in a given generation of a table, whereas key uses the current one.
func (q *Queue) tableKey(table store.Table, generation uint64, numbers ...uint64) string {
	var all [3]uint64
	all[0] = generation
	count := copy(all[1:], numbers)
	return store.Key(q.ID, 0, table, all[:1+count]...)
}

func (q *Queue) generation(table store.Table) *uint64 {
	return &q.generations[table&^store.HoldsBatch-tableSummary]
}

func (q *Queue) key(table store.Table, numbers ...uint64) string {
	return q.tableKey(table, *q.generation(table), numbers...)
}

// dropTable empties a table with one marker, however much it holds. The keys must be up to date.
func (q *Queue) dropTable(tx *store.Tx, table store.Table) {
	tx.Drop(q.key(table), store.PrefixEnd(q.key(table)))
	*q.generation(table)++
	q.markDirty(tx)
}

// Every parcel's key ends in its first seq, which takes seqBytes. prefixOf returns all that comes before.
const seqBytes = 8

func prefixOf(key string) string { return key[:len(key)-seqBytes] }

func withSeq(prefix string, seq int64) string {
	return string(binary.BigEndian.AppendUint64([]byte(prefix), uint64(seq)))
}

func (q *Queue) keyOf(p *parcel) string {
	first := uint64(p.first())
	switch p.state {
	case ready:
		return q.key(tableReady, uint64(p.priority), first)
	case delayed:
		return q.key(tableDelayed, uint64(p.at), first)
	case dead:
		return q.key(tableDead, uint64(p.at), first)
	case blocked:
		return withSeq(q.key(tableBlocked)+p.group, p.first())
	default:
		return q.key(tableHeld, first)
	}
}

// expiryKeyOf is empty for a parcel that cannot expire. It does not need the write lock, because the expiry table
// always has generation 0.
func (q *Queue) expiryKeyOf(p *parcel) string {
	if !p.canExpire() {
		return ""
	}
	return q.tableKey(tableExpiry, 0, uint64(p.expires), uint64(p.first()))
}

// isCurrent is false for a key from an earlier generation of its table. Such keys are left to the store, which is
// deleting them.
func (q *Queue) isCurrent(key string) bool {
	for _, table := range [...]store.Table{tableReady, tableHeld, tableDelayed, tableDead, tableBlocked} {
		if strings.HasPrefix(key, q.key(table)) {
			return true
		}
	}
	return false
}

// shortestParcelKey is the length of a key with a generation and a seq. It tells parcels from the keys of a log's table
// that has the same number as tableReady, which are shorter.
var shortestParcelKey = len(store.Key(0, 0, tableHeld, 0, 0))
