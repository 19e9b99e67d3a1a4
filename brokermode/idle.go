package brokermode

import (
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// recentPatterns bounds Engine.visits.
const recentPatterns = 256

// visit is the last call by one pattern. It keeps the temporary queues that the pattern covers, whether or
// not they had a message for it. Each of them looks at the visits when its own time is up, so a call walks none.
type visit struct {
	pattern *core.Pattern
	at      time.Duration
	// turn tells which queues existed by then.
	turn uint64
}

// visitor tells receives, whose consumers linger for a lease, from subscriptions.
type visitor struct {
	pattern string
	lingers bool
}

// attend notes a call by a pattern.
func (e *Engine) attend(tx *store.Tx, o *order) {
	pattern := o.selector.pattern
	if pattern == nil {
		return
	}
	who := visitor{pattern.String(), o.consumer.subscription == nil}
	if _, known := e.visits[who]; !known && len(e.visits) >= recentPatterns {
		e.forgetOldestVisit()
	}
	e.turns++
	e.visits[who] = visit{pattern, tx.Uptime(), e.turns}
}

// forgetOldestVisit first tells the queues that it covers.
func (e *Engine) forgetOldestVisit() {
	var who visitor
	var oldest visit
	for each, v := range e.visits {
		if oldest.pattern == nil || v.turn < oldest.turn {
			who, oldest = each, v
		}
	}
	search := e.temporary.search(oldest.pattern, 0)
	for q := search.next(); q != nil; q = search.next() {
		q.countVisit(who, oldest)
	}
	delete(e.visits, who)
}

func (q *Queue) countVisit(who visitor, v visit) {
	if v.turn <= q.temporarySince {
		return
	}
	if who.lingers {
		v.at += time.Duration(*q.Settings.Lease)
	}
	q.attended = max(q.attended, v.at)
}

// followIdleTimeout is called when the queue is loaded, and when its idle_timeout is set, changed or removed.
func (q *Queue) followIdleTimeout(tx *store.Tx) {
	q.attended = max(q.attended, tx.Uptime())
	q.temporarySince = q.engine.turns
	if q.Settings.IdleTimeout != nil {
		q.engine.temporary.add(q, 0)
	} else {
		q.engine.temporary.remove(q, 0)
	}
}

// isIdle reports that a temporary queue's time is up.
func (q *Queue) isIdle(tx *store.Tx) bool {
	timeout := q.Settings.IdleTimeout
	isOver := func() bool { return tx.Uptime() >= q.attended+time.Duration(*timeout) }
	if timeout == nil || !isOver() {
		return false
	}
	for who, v := range q.engine.visits {
		if v.pattern.Match(q.Name) {
			q.countVisit(who, v)
		}
	}
	if !isOver() {
		return false
	}
	if q.countConsumers(tx) > 0 || q.inState(api.Leased).messages > 0 || q.pins > 0 {
		q.attended = tx.Uptime()
		return false
	}
	return true
}
