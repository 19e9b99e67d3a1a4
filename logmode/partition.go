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
	// held is set while a transaction keeps readers from going beyond heldAt; see [extent.stable]. transactional is set
	// for good by the partition's first transaction.
	held, transactional bool
	heldAt              int64
	// bytes is the size as stored, after compression.
	messages, bytes int64
	// The key index still lacks the offsets from unindexedFrom up to unindexedTo.
	unindexedFrom, unindexedTo int64
	// rewrites counts how often compaction, an abort or repacking has changed the partition's index entries since the
	// server started. It invalidates the index cache, and is not stored.
	rewrites int64
}

// isIndexed reports whether the key index covers all of the partition's messages.
func (e extent) isIndexed() bool { return max(e.unindexedFrom, e.earliest) >= e.unindexedTo }

// encode adds the stable offset only for a partition that has had a transaction, since that needs a newer format.
func (e extent) encode() []byte {
	value := core.AppendUvarints(make([]byte, 0, 24), uint64(e.earliest), uint64(e.latest),
		uint64(e.messages), uint64(e.bytes), uint64(e.unindexedFrom), uint64(e.unindexedTo))
	if e.transactional {
		value = core.AppendUvarints(value, uint64(e.stable()))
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
		e.held = e.heldAt < e.latest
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
	if e.held {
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
	p.open.add(offset, slot.Record, time)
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
