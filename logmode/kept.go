package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// A Kafka client moves its position only past records that it receives, and many programs wait until that position has
// reached the end offset. So a partition should not end in a gap, which takes a control batch that some clients hand to
// their program. Yet compaction may remove its newest message, when that is a tombstone that has expired.
//
// Compaction then keeps a copy of the tombstone in a key of its own, which only Kafka's fetch reads. The copy is in no
// index and no count, and holds no batch. It is valid while its offset is the last before the stable offset, and is
// deleted as soon as it is not. Retention and truncation by time go past it as if it were still a message.
//
// A value that is superseded from another partition is never kept, since it would outlive the tombstone that deletes
// its key. And a store of the first format keeps nothing, since an earlier release would not keep the copy up to date.

// hasKept reports whether the last offset that can be read is that of the kept message.
func (e extent) hasKept() bool { return e.keptEnd == e.stable() && e.keptEnd > e.earliest }

// encodeKept returns the value that keeps a message, or nil if the message is too large for one.
func encodeKept(message run, batch *core.Batch) []byte {
	value := core.AppendUvarints(nil, uint64(message.offset), uint64(message.time))
	if len(value)+batch.Size(message.record) > core.ValueBytes {
		return nil
	}
	return append(value, batch.Slice(message.record, message.record+1)...)
}

// decodeKept returns the message's offset and time, and its record.
func decodeKept(value []byte) (message run, record []byte) {
	d := core.Decode(value)
	message = run{offset: d.Int(), time: d.Int(), count: 1}
	return message, d.Rest()
}

// keep stores the value of encodeKept, unless a newer message can be read by now.
func (p *partition) keep(tx *store.Tx, value []byte) {
	message, _ := decodeKept(value)
	if message.end() == p.staged.stable() && p.log.engine.store.Format() >= store.WideFormat {
		tx.Put(p.key(tableKept), value)
		p.staged.keptEnd = message.end()
		p.staged.keptTime = message.time
		p.touch(tx)
	}
}

// passKept moves the cursor past the kept message, and so past all before it, if that was stored by a time.
func (c *partitionCursor) passKept(storedBy int64) {
	if c.extent.hasKept() && c.extent.keptTime <= storedBy {
		c.next = c.extent.keptEnd
	}
}

// dropStaleKept deletes the kept message once it has been followed by another, or truncated away.
func (p *partition) dropStaleKept(tx *store.Tx) {
	if p.staged.keptEnd != 0 && !p.staged.hasKept() {
		tx.Delete(p.key(tableKept))
		p.staged.keptEnd = 0
	}
}

func (p *partition) loadKept(tx *store.Tx) {
	if value := tx.Get(p.key(tableKept)); value != nil {
		message, _ := decodeKept(value)
		p.staged.keptEnd = message.end()
		p.staged.keptTime = message.time
		p.durable = p.staged
	}
}

// readKept returns the kept message, as the only record of a batch. The batch is nil if there is none. A damaged copy
// counts as none, since nothing is lost with it.
func (c *partitionCursor) readKept(snapshot *store.Snapshot) (run, *core.Batch, error) {
	if !c.extent.hasKept() {
		return run{}, nil, nil
	}
	value, err := snapshot.Get(c.key(tableKept))
	message, record := decodeKept(value)
	batch, intact := core.IndexBatch(record, 1)
	if !intact {
		return run{}, nil, err
	}
	return message, &batch, nil
}
