package logmode

import (
	"cmp"
	"math"
	"time"

	"github.com/tidwall/btree"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// The groups that have members are ordered by their due time, before which none of their sessions ends. Renewing a session
// leaves that time as it is, so it costs nothing; the time is made exact when the group comes to the front.

// groupWork bounds the partitions and members that one turn goes through for groups that nobody has asked about.
const groupWork = 8 * core.SweepKeys

func newAttended() *btree.BTreeG[*group] {
	return btree.NewBTreeGOptions(func(a, b *group) bool {
		return cmp.Or(cmp.Compare(a.due, b.due), cmp.Compare(a.id, b.id)) < 0
	}, btree.Options{NoLocks: true})
}

func (g *group) setDue(due time.Duration) {
	attended := g.log.engine.attended
	attended.Delete(g)
	g.due = due
	if len(g.members) > 0 {
		attended.Set(g)
	}
}

func (g *group) hasSessionDue(tx *store.Tx) bool { return len(g.members) > 0 && g.due <= tx.Uptime() }

// work is what it costs to expire or rebalance the group.
func (g *group) work() int { return len(g.log.partitions) + len(g.members) }

func (g *group) renew(tx *store.Tx, m *member) {
	m.deadline = tx.Uptime() + m.session
	if m.deadline < g.due {
		g.setDue(m.deadline)
	}
	if e := g.log.engine; m.deadline < e.armed {
		e.armed = m.deadline
		e.earlier.Send()
	}
}

// notDue is the due time of a group in which no session can end.
const notDue = time.Duration(math.MaxInt64)

// expire dismisses the members whose session has run out, and makes the group's due time exact.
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
		g.dismiss(tx, expired...)
	}
	g.setDue(next)
}

// Tick ends some of the sessions that have run out, and returns the uptime at which to
// call it again. Call it before that when [Engine.Earlier] fires.
func (e *Engine) Tick(tx *store.Tx) time.Duration {
	var exact *group
	first, found := e.attended.Min()
	for work := 0; found && first != exact && work < groupWork; first, found = e.attended.Min() {
		work += first.work()
		first.expire(tx)
		exact = first
	}
	e.armed = tx.Uptime() + time.Hour
	if found {
		e.armed = min(e.armed, first.due)
	}
	return e.armed
}

// Earlier fires when Tick is needed before the time that it last returned.
func (e *Engine) Earlier() store.Signal { return e.earlier }
