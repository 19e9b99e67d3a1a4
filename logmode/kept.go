package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// A Kafka client moves its position only past records that it receives, and many programs wait until that position has
// reached the end offset. So a partition must not end in a gap. Yet compaction may remove its newest message: a
// tombstone that has expired, or a message that is superseded from another partition.
//
// Compaction then keeps a copy of that message in a key of its own, which only Kafka's fetch reads. The copy is in no
// index and no count, and holds no batch, so nothing else needs to know of it, and earlier releases ignore it. It is
// valid while its offset is the last before the stable offset, and is deleted as soon as it is not.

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

// keep stores the value of encodeKept, unless a newer message can be read by now.
func (p *partition) keep(tx *store.Tx, value []byte) {
	d := core.Decode(value)
	if end := d.Int() + 1; end == p.staged.stable() {
		tx.Put(p.key(tableKept), value)
		p.staged.keptEnd = end
		p.touch(tx)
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
		d := core.Decode(value)
		p.staged.keptEnd = d.Int() + 1
		p.durable.keptEnd = p.staged.keptEnd
	}
}

// readKept returns the kept message, as the only record of a batch. The batch is nil if there is none. A damaged copy
// counts as none, since nothing is lost with it.
func (c *partitionCursor) readKept(snapshot *store.Snapshot) (run, *core.Batch, error) {
	if !c.extent.hasKept() {
		return run{}, nil, nil
	}
	value, err := snapshot.Get(c.key(tableKept))
	d := core.Decode(value)
	message := run{offset: d.Int(), time: d.Int(), count: 1}
	batch, intact := core.IndexBatch(d.Rest(), 1)
	if !intact {
		return run{}, nil, err
	}
	return message, &batch, nil
}
