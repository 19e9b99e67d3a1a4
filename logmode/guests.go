package logmode

import (
	"strings"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/reason"
)

// Guests are the members of a group that another protocol's coordinator runs, across any number of logs. The engine
// gives them no partitions and keeps no sessions for them. It only holds their offsets, in the group of the same name
// in each log, so that lag, seeks and listings treat them like any others.
//
// Their offsets follow looser rules than a native member's: one may be missing, go back, or lie beyond the end, and it
// may carry a note (guestoffsets.go). A group in which that can be so is called lent. It is so from the first guest or
// guest's commit until the next native poll, which reclaims it: every partition then gets an offset within the log. So
// native members never meet the looser rules, and a group has guests or members, never both.

// Guests tells the engine about the members that another coordinator has. Both methods run under the write lock.
type Guests interface {
	// CountGuests counts the members of a group that read a log.
	CountGuests(log, group string) int
	// ShowGuests fills in those members, and the owner of each partition.
	ShowGuests(*Log, *api.Group)
}

// LayoutVersion is never 0, and grows whenever a log is created, configured or deleted. Call it under the write lock.
func (e *Engine) LayoutVersion() uint64 { return e.layoutChanges + 1 }

// nameKey orders Engine.groupsByName. No name has a byte as low as the separator.
func (g *group) nameKey() string { return g.name + "\x00" + g.log.Name }

// LogsOfGroup returns the logs that have a group of that name, sorted by name. Call it under the write lock.
func (e *Engine) LogsOfGroup(name string) (logs []*Log) {
	e.groupsByName.Ascend(name, func(_ string, g *group) bool {
		if g.name == name {
			logs = append(logs, g.log)
		}
		return g.name == name
	})
	return logs
}

// IsLent reports whether the log has a group of that name that is lent. Call it under the write lock.
func (l *Log) IsLent(group string) bool {
	g, exists := l.groups.Get(group)
	return exists && g.lent
}

// NextGroup returns the first name after the given one that a group of any log has, or "".
func (e *Engine) NextGroup(after string) (name string) {
	e.groupsByName.Ascend(after+"\x01", func(_ string, g *group) bool {
		name = g.name
		return false
	})
	return name
}

func (l *Log) countGuests(group string) int {
	if l.engine.Guests == nil {
		return 0
	}
	return l.engine.Guests.CountGuests(l.Name, group)
}

// checkNoGuests refuses what would be at odds with running guests, who would go on from their own positions.
func (l *Log) checkNoGuests(group string) error {
	if l.countGuests(group) > 0 {
		return core.Errorf(core.Conflict, "Kafka's consumers are reading log %q as group %q; "+
			"stop them first, or use another group", l.Name, group)
	}
	return nil
}

// CheckLendable refuses guests, and their commits, for a group that has native members or cannot be created.
func (l *Log) CheckLendable(tx *store.Tx, group string) error {
	g, exists := l.groups.Get(group)
	if !exists && l.groups.Len() >= core.Groups {
		return reason.GroupFull.Errorf(core.Conflict,
			"log %q has %d groups, which is the limit; delete those that are not used", l.Name, core.Groups)
	}
	if !exists {
		return nil
	}
	if g.hasSessionDue(tx) {
		g.expire(tx)
	}
	if len(g.members) > 0 {
		return reason.GroupNotEmpty.Errorf(core.Conflict, "Tandem's own consumers are reading log %q as group %q; "+
			"stop them first, or use another group", l.Name, group)
	}
	return nil
}

// NoteGuests must follow each change in the number of a group's guests. The group exists while it has guests or
// offsets.
func (l *Log) NoteGuests(tx *store.Tx, group string) {
	l.used.Stamp()
	l.noteCounts()
	if l.countGuests(group) > 0 && l.CheckLendable(tx, group) == nil {
		l.lend(tx, group)
	} else if g, exists := l.groups.Get(group); exists {
		g.removeIfUnused(tx)
	}
}

// lend returns a group that is lent and has all its partitions. A new one has no offsets.
func (l *Log) lend(tx *store.Tx, name string) *group {
	g, exists := l.groups.Get(name)
	if !exists {
		g = l.newGroup(strings.Clone(name), tx.NewID())
		for _, gp := range g.partitions {
			gp.unset = true
		}
	}
	g.addPartitions()
	if g.lent {
		return g
	}

	g.lent = true
	g.put(tx, g.notesPrefix(), nil)
	g.seeks++ // guests move the offsets at will, so the cursors of former members are void
	g.save(tx)
	for _, gp := range g.partitions {
		// A partition that was added later may stand at 0 without a record, which from now on would mean no offset.
		if !gp.unset && gp.committed == 0 {
			g.savePartition(tx, gp)
		}
	}
	return g
}

// checkReclaimable refuses a native member while guests, or a transaction of theirs, may still move the offsets.
func (l *Log) checkReclaimable(group string) error {
	if g, exists := l.groups.Get(group); exists && len(g.pending) > 0 {
		return core.Errorf(core.Conflict, "a Kafka producer's open transaction holds offsets of group %q; "+
			"try again when it has ended or timed out", group)
	}
	return l.checkNoGuests(group)
}

// lacksOffsets reports whether the group has no offset in some partition.
func (g *group) lacksOffsets() bool {
	for index := 0; g.lent && index < len(g.log.partitions); index++ {
		if g.partitionAt(index).unset {
			return true
		}
	}
	return false
}

// reclaim ends the loan of a group. start has an address for each partition, which is used if that has no offset.
func (g *group) reclaim(tx *store.Tx, start []address) {
	g.addPartitions()
	for _, gp := range g.partitions {
		ends := g.log.partitions[gp.index].durable
		switch {
		case gp.note.isRewound:
			g.move(tx, gp, ends.earliest)
		case gp.unset:
			g.move(tx, gp, start[gp.index].offset)
		case gp.committed > ends.latest:
			g.move(tx, gp, ends.latest)
		}
	}
	g.lent = false
	tx.Delete(g.notesPrefix())
}

// removeIfUnused removes a lent group that has nothing left to remember.
func (g *group) removeIfUnused(tx *store.Tx) {
	if !g.lent || len(g.pending) > 0 || g.log.countGuests(g.name) > 0 {
		return
	}
	for _, gp := range g.partitions {
		if !gp.unset || gp.note.isRewound {
			return
		}
	}
	g.remove(tx)
}
