package logmode

import (
	"sync/atomic"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// extent is what a partition holds. latest is the next offset.
type extent struct {
	earliest, latest, messages, bytes int64
	// The key index still lacks the offsets from unindexedFrom up to unindexedTo.
	unindexedFrom, unindexedTo int64
	// rewrites counts the compactions of its refs since the start. It is not stored.
	rewrites int64
}

func (e extent) isIndexed() bool { return max(e.unindexedFrom, e.earliest) >= e.unindexedTo }

func (e extent) encode() []byte {
	return core.AppendUvarints(make([]byte, 0, 24), uint64(e.earliest), uint64(e.latest), uint64(e.messages), uint64(e.bytes),
		uint64(e.unindexedFrom), uint64(e.unindexedTo))
}

func decodeExtent(value []byte) (extent, bool) {
	d := core.Decode(value)
	return extent{earliest: d.Int(), latest: d.Int(), messages: d.Int(), bytes: d.Int(), unindexedFrom: d.Int(), unindexedTo: d.Int()}, d.OK()
}

type partition struct {
	log   *Log
	index int
	// Writers decide by staged; readers see durable.
	staged, durable extent
	packer          store.Packer
	// open takes appends until its batch is full or the entry is sealed.
	open  ref
	dirty bool
	// oldest is a time that no message is older than, so that retention need not look each time.
	oldest atomic.Int64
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
	return nil
}

// add gives the record in slot the next offset.
func (p *partition) add(tx *store.Tx, slot store.Slot, size int, time int64) int64 {
	if slot.Batch != p.open.batch {
		p.closeRef(tx)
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

func (p *partition) closeRef(tx *store.Tx) {
	if len(p.open.runs) > 0 {
		tx.Insert(p.key(tableRefs, uint64(p.open.last())), p.open.encode())
		tx.Retain(p.open.batch)
	}
	p.open = ref{runs: p.open.runs[:0]}
}

// joinCrumbs lets partitions that got little in this entry share a batch.
// Not in a compacted log, where one message that stays would keep the space of all the others.
func (p *partition) joinCrumbs(tx *store.Tx) {
	if *p.log.Settings.Compact {
		return
	}
	first := p.log.crumbs.Join(tx, &p.packer, p.open.batch)
	p.open.batch = first.Batch
	for i := range p.open.runs {
		p.open.runs[i].record += first.Record
	}
}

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
	p.joinCrumbs(tx)
	p.closeRef(tx)
	p.log.noteCounts()
	e := p.staged
	tx.Put(p.key(tableExtent), e.encode())
	tx.OnDurable(func() {
		p.durable = e
		p.log.noteMessages()
		p.log.wakeReaders()
	})
}
