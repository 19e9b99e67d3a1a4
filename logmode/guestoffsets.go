package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// This file has the offsets of guests; see guests.go. The offset itself is in the partition's usual record, which a
// lent group lacks where it has no offset. What else a guest commits is in a note beside it.

const (
	// tableNotes is by group id, then partition. The key without a partition marks the group as lent.
	tableNotes store.Table = 0x28
	// tablePending is by group id, partition and transaction.
	tablePending store.Table = 0x29
)

// note is what memory holds of an offset's note. The metadata may be long, so it is read from the store when needed.
// The zero note is not stored.
type note struct {
	// epoch is the leader epoch plus one.
	epoch       uint32
	hasMetadata bool
	// isRewound is set if the offset was removed by a commit of [protoapi.Rewound].
	isRewound bool
}

// rewoundMark is stored in place of the epoch, and is larger than any.
const rewoundMark = 1 << 32

func noteOf(offset protoapi.GroupOffset) note {
	return note{epoch: uint32(max(offset.LeaderEpoch, -1)) + 1, hasMetadata: offset.Metadata != ""}
}

func (g *group) notesPrefix() string { return g.log.key(tableNotes, uint64(g.id)) }

func (g *group) noteKey(gp *groupPartition) string {
	return g.log.key(tableNotes, uint64(g.id), uint64(gp.index))
}

// move sets an offset for a native commit or a seek. What guests have said about the partition no longer holds.
func (g *group) move(tx *store.Tx, gp *groupPartition, offset int64) {
	gp.committed = offset
	gp.unset = false
	g.savePartition(tx, gp)
	g.saveNote(tx, gp, note{}, "")
	g.dropPending(tx, gp.index, len(g.pending[gp.index]))
}

func (g *group) saveNote(tx *store.Tx, gp *groupPartition, n note, metadata string) {
	switch {
	case n == gp.note && !n.hasMetadata:
	case n == note{}:
		tx.Delete(g.noteKey(gp))
	case n.isRewound:
		tx.Put(g.noteKey(gp), core.AppendUvarints(nil, rewoundMark))
	default:
		tx.Put(g.noteKey(gp), append(core.AppendUvarints(nil, uint64(n.epoch)), metadata...))
	}
	gp.note = n
}

// setOffset stores a guest's offset, or removes the offset if the new one is negative.
func (g *group) setOffset(tx *store.Tx, offset protoapi.GroupOffset) {
	gp := g.partitions[offset.Partition]
	gp.formerOwners = nil
	gp.committed = max(offset.Offset, 0)
	gp.unset = offset.Offset < 0
	if gp.unset {
		tx.Delete(g.stateKey(partPartitions, uint64(gp.index)))
		g.saveNote(tx, gp, note{isRewound: offset.Offset == protoapi.Rewound}, "")
		g.log.noteCounts()
		return
	}
	g.savePartition(tx, gp)
	g.saveNote(tx, gp, noteOf(offset), offset.Metadata)
}

// CheckOffset refuses a guest's commit for a partition that does not exist, or that a prepared transaction holds.
func (l *Log) CheckOffset(group string, partition int) error {
	if _, err := l.partitionAt(partition); err != nil {
		return err
	}
	if g, exists := l.groups.Get(group); exists {
		if err := g.checkUnpinned(new(g.partitionAt(partition))); err != nil {
			return core.Errorf(core.Busy, "%v", err)
		}
	}
	return nil
}

// SetOffsets commits offsets that have passed [Log.CheckLendable] and [Log.CheckOffset]. A negative one removes the
// partition's offset. If a transaction is given, they must have passed [Engine.CheckPending] too, and stay pending
// until [Engine.EndPending].
func (l *Log) SetOffsets(tx *store.Tx, group string, offsets []protoapi.GroupOffset, transaction TransactionID) {
	g := l.lend(tx, group)
	for _, offset := range offsets {
		if transaction != 0 {
			g.addPending(tx, transaction, offset)
		} else {
			g.dropPending(tx, offset.Partition, len(g.pending[offset.Partition]))
			g.setOffset(tx, offset)
		}
	}
	g.removeIfUnused(tx)
}

// Offset returns where a group stands in a partition, which need not exist. It fails if stable is set and an open or
// prepared transaction is about to move the offset.
func (l *Log) Offset(tx *store.Tx, group string, partition int, stable bool) (protoapi.GroupOffset, error) {
	found := protoapi.GroupOffset{Log: l.Name, Partition: partition, Offset: -1, LeaderEpoch: -1}
	g, exists := l.groups.Get(group)
	if !exists || partition < 0 || partition >= len(l.partitions) {
		return found, nil
	}
	gp := g.partitionAt(partition)
	if stable && (gp.pins > 0 || len(g.pending[partition]) > 0) {
		return found, reason.UnstableOffset.Errorf(core.Busy,
			"a transaction is about to move this offset of group %q; ask again shortly", group)
	}
	if gp.unset {
		if gp.note.isRewound {
			found.Offset = protoapi.Rewound
		}
		return found, nil
	}

	found.Offset = gp.committed
	found.LeaderEpoch = int32(gp.note.epoch - 1)
	if gp.note.hasMetadata {
		d := core.Decode(tx.Get(g.noteKey(&gp)))
		d.Uint() // the epoch
		found.Metadata = string(d.Rest())
	}
	return found, nil
}

// loadNotes must run before the group's partitions are loaded. It passes over a note that it cannot read, since the
// offset is good without it.
func (g *group) loadNotes(tx *store.Tx) {
	prefix := g.notesPrefix()
	tx.Scan(prefix, "", func(key string, value []byte) bool {
		if key == prefix {
			g.lent = true
		} else if index := store.KeyNumber(key, 1); index < uint64(len(g.partitions)) {
			d := core.Decode(value)
			epoch := d.Uint()
			n := note{epoch: uint32(epoch), hasMetadata: d.More(), isRewound: epoch == rewoundMark}
			g.partitions[index].note = n
		}
		return true
	})
	for _, gp := range g.partitions {
		gp.unset = g.lent
	}
}

// dropNotes removes the notes and pending offsets of a group that is being removed.
func (g *group) dropNotes(tx *store.Tx) {
	for partition, pending := range g.pending {
		g.dropPending(tx, partition, len(pending))
	}
	hasNotes := g.lent
	for _, gp := range g.partitions {
		hasNotes = hasNotes || gp.note != note{}
	}
	if hasNotes {
		tx.Drop(g.notesPrefix(), store.PrefixEnd(g.notesPrefix()))
	}
}
