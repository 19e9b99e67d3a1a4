package logmode

import (
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// The two parts of a group's keys in tableGroupState. Members sort first, since slots name them.
const (
	partMembers = iota
	partSlots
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

// The seeks that members have seen lie in a table of their own, because builds that do not know them refuse a longer record of
// a member. Such a build leaves them behind when it seeks, which only asks each member for one more poll.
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

func (g *group) saveSlot(tx *store.Tx, s *slot) {
	owner := ""
	if s.owner != nil {
		owner = s.owner.name
	}
	value := core.AppendSized(core.AppendUvarints(nil, uint64(s.committed)), owner)
	for _, h := range s.past {
		value = core.AppendUvarints(core.AppendSized(value, h.member), uint64(h.committed))
	}
	g.put(tx, g.stateKey(partSlots, uint64(s.index)), value)
}

func (g *group) remove(tx *store.Tx) {
	tx.Delete(g.key())
	tx.Drop(g.stateKey(), store.PrefixEnd(g.stateKey()))
	if g.seeks != firstSeek {
		tx.Drop(g.seeksSeenPrefix(), store.PrefixEnd(g.seeksSeenPrefix()))
	}
	g.deleted = true
	g.log.groups.Delete(g.name)
	g.log.noteCounts()
	if len(g.members) > 0 {
		g.log.used.Stamp()
	}
	g.log.engine.attended.Delete(g)
	g.log.wakeReaders()
}

// loadGroups gives each member a fresh session.
func (l *Log) loadGroups(tx *store.Tx) error {
	whole := true
	tx.Scan(l.key(tableGroups), "", func(key string, value []byte) bool {
		d := core.Decode(value)
		g := l.newGroup(store.KeyText(key), store.ResourceID(d.Uint()))
		g.seeks = d.Uint()
		whole = d.OK() && g.load(tx)
		return whole
	})
	if !whole {
		return store.Damagef("the record of one of its groups is damaged")
	}
	for _, g := range l.groups.Values() {
		for _, m := range g.members {
			g.renew(tx, m)
		}
	}
	return nil
}

func (g *group) load(tx *store.Tx) bool {
	whole := true
	tx.Scan(g.stateKey(), "", func(key string, value []byte) bool {
		d := core.Decode(value)
		if store.KeyNumber(key, 1) == partMembers {
			name := key[len(g.stateKey(partMembers)):]
			g.members[name] = &member{name: name, session: time.Duration(d.Int()), seeksSeen: firstSeek}
		} else {
			s := g.slots[store.KeyNumber(key, 2)]
			s.committed, s.owner = d.Int(), g.members[string(d.Sized())]
			for d.More() {
				s.past = append(s.past, handover{member: string(d.Sized()), committed: d.Int()})
			}
		}
		whole = d.OK()
		return whole
	})
	if whole && g.seeks != firstSeek && len(g.members) > 0 {
		g.loadSeeksSeen(tx)
	}
	return whole
}

// loadSeeksSeen takes a record that it cannot read for a missed seek, which the member's next poll mends.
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
