package brokermode

import (
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// recentPatterns bounds Engine.patternUses.
const recentPatterns = 256

// patternUse is the last call by one pattern. It counts as a use of every temporary queue that the pattern matches,
// even one that had no message for it. The call does not go through those queues. Instead each queue looks at the
// recent uses when its own time is up.
type patternUse struct {
	pattern *core.Pattern
	at      time.Duration // uptime
	// logicalTime tells which queues were temporary by then.
	logicalTime uint64
}

// patternUser tells receives from subscriptions, since a receive's consumer stays present for one more lease.
type patternUser struct {
	pattern   string
	isReceive bool
}

// notePatternUse records a call by a pattern. It does nothing for a call by name.
func (e *Engine) notePatternUse(tx *store.Tx, req *receiveRequest) {
	pattern := req.selector.pattern
	if pattern == nil {
		return
	}
	who := patternUser{pattern.String(), req.consumer.subscription == nil}
	if _, known := e.patternUses[who]; !known && len(e.patternUses) >= recentPatterns {
		e.forgetOldestPatternUse()
	}
	e.logicalTime++
	e.patternUses[who] = patternUse{pattern, tx.Uptime(), e.logicalTime}
}

// forgetOldestPatternUse first credits that use to the queues that it covers.
func (e *Engine) forgetOldestPatternUse() {
	var who patternUser
	var oldest patternUse
	for each, use := range e.patternUses {
		if oldest.pattern == nil || use.logicalTime < oldest.logicalTime {
			who, oldest = each, use
		}
	}

	search := e.temporary.search(oldest.pattern, 0)
	for q := search.next(); q != nil; q = search.next() {
		q.countPatternUse(who, oldest)
	}
	delete(e.patternUses, who)
}

// countPatternUse puts off the queue's idle_timeout, unless the use came before that was set.
func (q *Queue) countPatternUse(who patternUser, use patternUse) {
	if use.logicalTime <= q.temporarySince {
		return
	}
	if who.isReceive {
		use.at += time.Duration(*q.Settings.Lease)
	}
	q.usedUntil = max(q.usedUntil, use.at)
}

// followIdleTimeout is called when the queue is loaded, and when its idle_timeout is set, changed or removed.
func (q *Queue) followIdleTimeout(tx *store.Tx) {
	q.usedUntil = max(q.usedUntil, tx.Uptime())
	q.temporarySince = q.engine.logicalTime
	if q.Settings.IdleTimeout != nil {
		q.engine.temporary.add(q, 0)
	} else {
		q.engine.temporary.remove(q, 0)
	}
}

// isIdle reports whether the queue's idle_timeout has passed. If the queue turns out to be in use, the timeout
// restarts.
func (q *Queue) isIdle(tx *store.Tx) bool {
	timeout := q.Settings.IdleTimeout
	isOver := func() bool { return tx.Uptime() >= q.usedUntil+time.Duration(*timeout) }
	if timeout == nil || !isOver() {
		return false
	}

	for who, use := range q.engine.patternUses {
		if use.pattern.Match(q.Name) {
			q.countPatternUse(who, use)
		}
	}
	if !isOver() {
		return false
	}

	if q.countConsumers(tx) > 0 || q.inState(api.Leased).messages > 0 || q.pins > 0 {
		q.usedUntil = tx.Uptime()
		return false
	}
	return true
}
