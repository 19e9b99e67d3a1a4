package logmode

import (
	"sync/atomic"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// extent summarizes what a partition holds.
type extent struct {
	// earliest is the first offset that can be read, and latest the offset that the next message will get.
	earliest, latest int64
	// claims counts the transactions that are not over. While there is one, readers stop at heldAt; see stable.go.
	claims, heldAt int64
	// transactional is set for good by the partition's first transaction.
	transactional bool
	// bytes is the size as stored, after compression.
	messages, bytes int64
	// The key index still lacks the offsets from unindexedFrom up to unindexedTo.
	unindexedFrom, unindexedTo int64
	// rewrites counts how often compaction, an abort or repacking has changed the partition's index entries since the
	// server started. It invalidates the index cache, and is not stored.
	rewrites int64
	// keptEnd is the offset after the kept message, or 0 if there is none, and keptTime its time. They are stored with
	// that message; see kept.go.
	keptEnd, keptTime int64
}

// isIndexed reports whether the key index covers all of the partition's messages.
func (e extent) isIndexed() bool { return e.firstUnindexed() >= e.unindexedTo }

func (e extent) firstUnindexed() int64 { return max(e.unindexedFrom, e.earliest) }

// postponeIndexing leaves the offsets from first up to end to the backfill. If that has other work in the partition, it
// will go over the messages in between again, which changes nothing.
func (e *extent) postponeIndexing(first, end int64) {
	if e.isIndexed() {
		e.unindexedFrom = first
	}
	e.unindexedTo = end
}

// encode adds the stable offset only for a partition that has had a transaction, since that needs a newer format.
func (e extent) encode() []byte {
	value := core.AppendUvarints(make([]byte, 0, 24), uint64(e.earliest), uint64(e.latest),
		uint64(e.messages), uint64(e.bytes), uint64(e.unindexedFrom), uint64(e.unindexedTo))
	if e.transactional {
		value = core.AppendUvarints(value, uint64(e.stable()), uint64(e.claims))
	}
	return value
}

func decodeExtent(value []byte) (extent, bool) {
	d := core.Decode(value)
	e := extent{
		earliest:      d.Int(),
		latest:        d.Int(),
		messages:      d.Int(),
		bytes:         d.Int(),
		unindexedFrom: d.Int(),
		unindexedTo:   d.Int(),
	}
	if d.More() {
		e.transactional = true
		e.heldAt = d.Int()
		e.claims = d.Int()
	}
	return e, d.OK()
}

// partition is one ordered sequence of a log's messages.
type partition struct {
	log   *Log
	index int
	// Writers decide by staged. Readers see durable, which follows it when the journal has been synced.
	staged, durable extent
	packer          store.Packer
	// open is the index entry that appends add to, until they move to another batch or the journal entry is sealed.
	open indexEntry
	// dirty is set while a Flush is due.
	dirty bool
	// oldest is a lower bound on the times of the messages, so that retention need not read the index each time.
	oldest atomic.Int64
	// claims has the transactions that are not over, oldest first.
	claims  []*claim
	fetches fetchWaiters

	times timeIndex
}

func (p *partition) key(table store.Table, numbers ...uint64) string {
	return store.Key(p.log.ID, p.index, table, numbers...)
}

func (p *partition) load(tx *store.Tx) error {
	value := tx.Get(p.key(tableExtent))
	if value == nil {
		return nil
	}
	e, ok := decodeExtent(value)
	p.staged, p.durable = e, e
	if !ok {
		return store.Damagef("the record of partition %d is damaged", p.index)
	}
	p.loadKept(tx)
	if e.isHeld() {
		if err := p.loadClaims(tx); err != nil {
			return err
		}
	}
	return nil
}

// add gives the record in slot the next offset, and returns that.
func (p *partition) add(tx *store.Tx, slot store.Slot, size int, time int64) int64 {
	if slot.Batch != p.open.batch {
		p.closeIndexEntry(tx)
		p.open.batch = slot.Batch
		p.log.used.Stamp()
		p.touch(tx)
	}
	if p.staged.messages == 0 {
		p.oldest.Store(time)
	}
	offset := p.staged.latest
	if p.staged.unindexedTo == 0 || p.staged.isIndexed() {
		p.open.add(offset, slot.Record, time)
	} else {
		// The backfill may come to this message, and orders a key's messages in different partitions by their times.
		p.open.addExact(run{offset: offset, record: slot.Record, count: 1, time: time})
	}
	p.open.bytes += int64(size)
	p.staged.latest++
	p.staged.messages++
	p.staged.bytes += int64(size)
	return offset
}

// closeIndexEntry stages the open index entry, if it has any records, and begins an empty one.
func (p *partition) closeIndexEntry(tx *store.Tx) {
	if len(p.open.runs) > 0 {
		tx.Insert(p.key(tableIndex, uint64(p.open.last())), p.open.encode())
		tx.Retain(p.open.batch)
	}
	p.open = indexEntry{runs: p.open.runs[:0]}
}

// removeEntry deletes a stored index entry.
func (p *partition) removeEntry(tx *store.Tx, entry indexEntry) {
	tx.Delete(p.key(tableIndex, uint64(entry.last())))
	tx.Release(entry.batch)
	tx.NoteDeadRecords(entry.batch)
	p.staged.rewrites++
	p.shrink(tx, entry.count(), entry.bytes)
}

// insertEntry stores an index entry for messages that were in removed ones.
func (p *partition) insertEntry(tx *store.Tx, entry indexEntry) {
	tx.Insert(p.key(tableIndex, uint64(entry.last())), entry.encode())
	tx.Retain(entry.batch)
	p.shrink(tx, -entry.count(), -entry.bytes)
}

// shareSmallBatch lets the partitions that got only a few records in this journal entry share one batch. It does not
// do so in a compacted log, where one message that stays would keep the space of all the others.
func (p *partition) shareSmallBatch(tx *store.Tx) {
	if *p.log.Settings.Compact {
		return
	}
	first := p.log.smallBatches.Join(tx, &p.packer, p.open.batch)
	p.open.batch = first.Batch
	for i := range p.open.runs {
		p.open.runs[i].record += first.Record
	}
}

// touch makes the store call Flush before it seals the current journal entry.
func (p *partition) touch(tx *store.Tx) {
	if !p.dirty {
		p.dirty = true
		tx.BeforeSeal(p)
	}
}

// Flush implements store.Flusher.
func (p *partition) Flush(tx *store.Tx) {
	p.dirty = false
	if p.log.deleted {
		return
	}
	p.shareSmallBatch(tx)
	p.closeIndexEntry(tx)
	p.dropStaleKept(tx)
	p.log.noteCounts()
	e := p.staged
	tx.Put(p.key(tableExtent), e.encode())
	tx.OnDurable(func() {
		before := p.durable
		p.durable = e
		p.wakeFetches(before)
		p.log.noteMessages()
		p.log.wakeReaders()
	})
}
