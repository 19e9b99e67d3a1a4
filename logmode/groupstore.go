package logmode

import (
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// The two parts of a group's keys in tableGroupState. Members sort first, so they are loaded before the partitions
// that name them as owners.
const (
	partMembers = iota
	partPartitions
)

func (g *group) key() string { return g.log.key(tableGroups) + g.name }

func (g *group) stateKey(numbers ...uint64) string {
	return g.log.key(tableGroupState, append([]uint64{uint64(g.id)}, numbers...)...)
}

func (g *group) put(tx *store.Tx, key string, value []byte) {
	tx.Put(key, value)
	g.log.noteCounts()
	g.changed = tx.Ticket()
}

func (g *group) save(tx *store.Tx) {
	g.put(tx, g.key(), core.AppendUvarints(nil, uint64(g.id), g.seeks))
}

func (g *group) saveMember(tx *store.Tx, m *member) {
	g.put(tx, g.stateKey(partMembers)+m.name, core.AppendUvarints(nil, uint64(m.session)))
}

// seeksSeenPrefix begins the keys of member.seeksSeen. That has a table of its own, because earlier releases refuse a
// member's record if it is longer. Such a release leaves these keys out of date when it seeks, which only costs each
// member one more poll before it may commit by offsets.
func (g *group) seeksSeenPrefix() string { return g.log.key(tableSeeksSeen, uint64(g.id)) }

func (g *group) saveSeeksSeen(tx *store.Tx, m *member) {
	g.put(tx, g.seeksSeenPrefix()+m.name, core.AppendUvarints(nil, m.seeksSeen))
}

func (g *group) forgetMember(tx *store.Tx, m *member) {
	g.log.used.Stamp()
	tx.Delete(g.stateKey(partMembers) + m.name)
	if m.seeksSeen != firstSeek {
		tx.Delete(g.seeksSeenPrefix() + m.name)
	}
	g.changed = tx.Ticket()
}

func (g *group) savePartition(tx *store.Tx, gp *groupPartition) {
	owner := ""
	if gp.owner != nil {
		owner = gp.owner.name
	}
	value := core.AppendUvarints(nil, uint64(gp.committed))
	value = core.AppendSized(value, owner)
	for _, h := range gp.formerOwners {
		value = core.AppendSized(value, h.member)
		value = core.AppendUvarints(value, uint64(h.committed))
	}
	g.put(tx, g.stateKey(partPartitions, uint64(gp.index)), value)
}

func (g *group) remove(tx *store.Tx) {
	tx.Delete(g.key())
	tx.Drop(g.stateKey(), store.PrefixEnd(g.stateKey()))
	if g.seeks != firstSeek {
		tx.Drop(g.seeksSeenPrefix(), store.PrefixEnd(g.seeksSeenPrefix()))
	}
	g.dropNotes(tx)
	g.deleted = true
	g.log.groups.Delete(g.name)
	g.log.noteCounts()
	if len(g.members) > 0 {
		g.log.used.Stamp()
	}
	g.unlist()
	g.log.wakeReaders()
}

// loadGroups loads the log's groups, and gives each member a fresh session.
func (l *Log) loadGroups(tx *store.Tx) error {
	intact := true
	tx.Scan(l.key(tableGroups), "", func(key string, value []byte) bool {
		d := core.Decode(value)
		g := l.newGroup(store.KeyText(key), store.ResourceID(d.Uint()))
		g.seeks = d.Uint()
		intact = d.OK()
		if intact {
			intact = g.load(tx)
		}
		return intact
	})
	if !intact {
		return store.Damagef("the record of one of its groups is damaged")
	}
	for _, g := range l.groups.Values() {
		for _, m := range g.members {
			g.renew(tx, m)
		}
	}
	return nil
}

// load reads the group's members and partitions, and reports whether all their records are intact.
func (g *group) load(tx *store.Tx) bool {
	g.loadNotes(tx)
	if g.lent {
		g.loadPending(tx)
	}
	intact := true
	tx.Scan(g.stateKey(), "", func(key string, value []byte) bool {
		d := core.Decode(value)
		if store.KeyNumber(key, 1) == partMembers {
			name := key[len(g.stateKey(partMembers)):]
			g.members[name] = &member{name: name, session: time.Duration(d.Int()), seeksSeen: firstSeek}
		} else {
			gp := g.partitions[store.KeyNumber(key, 2)]
			gp.committed = d.Int()
			gp.unset = false
			gp.owner = g.members[string(d.Sized())]
			for d.More() {
				gp.formerOwners = append(gp.formerOwners, handover{member: string(d.Sized()), committed: d.Int()})
			}
		}
		intact = d.OK()
		return intact
	})
	if intact && g.seeks != firstSeek && len(g.members) > 0 {
		g.loadSeeksSeen(tx)
	}
	return intact
}

// loadSeeksSeen treats a record that it cannot read as a missed seek, which the member's next poll puts right.
func (g *group) loadSeeksSeen(tx *store.Tx) {
	prefix := g.seeksSeenPrefix()
	tx.Scan(prefix, "", func(key string, value []byte) bool {
		if m := g.members[key[len(prefix):]]; m != nil {
			d := core.Decode(value)
			m.seeksSeen = d.Uint()
		}
		return true
	})
}
