package logmode

import (
	"cmp"
	"math"
	"time"

	"github.com/tidwall/btree"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// Engine.activeGroups orders the groups that have members by their due time, before which none of their sessions ends.
// Renewing a session does not move that time, which keeps renewals cheap. The time is recomputed when the group reaches
// the front of the order.

// groupWork bounds the partitions and members that Tick or a listing of groups goes through under the write lock.
const groupWork = 8 * core.SweepKeys

func newActiveGroups() *btree.BTreeG[*group] {
	return btree.NewBTreeGOptions(func(a, b *group) bool {
		return cmp.Or(cmp.Compare(a.due, b.due), cmp.Compare(a.id, b.id)) < 0
	}, btree.Options{NoLocks: true})
}

func (g *group) setDue(due time.Duration) {
	active := g.log.engine.activeGroups
	active.Delete(g)
	g.due = due
	if len(g.members) > 0 {
		active.Set(g)
	}
}

func (g *group) hasSessionDue(tx *store.Tx) bool { return len(g.members) > 0 && g.due <= tx.Uptime() }

// cost estimates the work of expiring or rebalancing the group, in the unit of groupWork.
func (g *group) cost() int { return len(g.log.partitions) + len(g.members) }

// renew begins a new session for a member.
func (g *group) renew(tx *store.Tx, m *member) {
	m.deadline = tx.Uptime() + m.session
	if m.deadline < g.due {
		g.setDue(m.deadline)
	}
	if e := g.log.engine; m.deadline < e.nextTick {
		e.nextTick = m.deadline
		e.earlier.Send()
	}
}

// notDue is the due time of a group in which no session can end.
const notDue = time.Duration(math.MaxInt64)

// expire removes the members whose session has run out, and makes the group's due time exact.
func (g *group) expire(tx *store.Tx) {
	var expired []*member
	next := notDue
	for _, m := range g.members {
		switch {
		case m.polling > 0:
		case m.deadline <= tx.Uptime():
			expired = append(expired, m)
		default:
			next = min(next, m.deadline)
		}
	}
	if len(expired) > 0 {
		g.removeMembers(tx, expired...)
	}
	g.setDue(next)
}

// Tick ends some of the sessions that have run out, and returns the uptime at which to call it again. Call it sooner
// if [Engine.Earlier] fires.
func (e *Engine) Tick(tx *store.Tx) time.Duration {
	var exact *group
	work := 0
	first, found := e.activeGroups.Min()
	// If the group that was just made exact is still the first, no other session has ended.
	for found && first != exact && work < groupWork {
		work += first.cost()
		first.expire(tx)
		exact = first
		first, found = e.activeGroups.Min()
	}
	e.nextTick = tx.Uptime() + time.Hour
	if found {
		e.nextTick = min(e.nextTick, first.due)
	}
	return e.nextTick
}

// Earlier fires when Tick is needed before the time that it last returned.
func (e *Engine) Earlier() store.Signal { return e.earlier }
