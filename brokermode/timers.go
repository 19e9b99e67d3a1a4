package brokermode

import (
	"cmp"
	"time"

	"github.com/tidwall/btree"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// wallRecheck bounds the sleep until a time of day, since that clock may jump.
const wallRecheck = 10 * time.Second

func newTimers() *btree.BTreeG[*Queue] {
	return btree.NewBTreeGOptions(func(a, b *Queue) bool {
		return cmp.Or(cmp.Compare(*a.wake, *b.wake), cmp.Compare(a.ID, b.ID)) < 0
	}, btree.Options{NoLocks: true})
}

// advance does what the passing of time asks for, a bounded amount of it.
// Every operation starts with it, so none depends on when Tick last ran.
func (q *Queue) advance(tx *store.Tx) {
	q.closeArrivals(tx)
	for range core.TimerParcels {
		p, ok := q.leases.Min()
		if !ok || p.until > tx.Uptime() {
			break
		}
		q.lapse(tx, p, detailExpired)
	}
	for _, p := range q.takeDue(tx, &q.delayed, tx.Now()) {
		q.attach(tx, q.detachAll(tx, p), ready)
	}
}

// schedule tells the engine when the queue next needs advance.
func (q *Queue) schedule(tx *store.Tx) {
	var wake *time.Duration
	sooner := func(at time.Duration) {
		if wake == nil || at < *wake {
			wake = &at
		}
	}
	if p, ok := q.leases.Min(); ok {
		sooner(p.until)
	}
	if !q.delayed.isEmpty() {
		sooner(tx.Uptime() + min(time.Duration(q.delayed.time-tx.Now()), wallRecheck))
	}
	q.engine.setTimer(q, wake)
}

func (e *Engine) setTimer(q *Queue, wake *time.Duration) {
	if q.wake != nil {
		e.timers.Delete(q)
	}
	if q.wake = wake; wake == nil {
		return
	}
	e.timers.Set(q)
	if *wake < e.armed {
		e.armed = *wake
		e.earlier.Send()
	}
}

// Tick advances some of the queues whose time has come, and returns the uptime
// at which to call it again. Call it before that when [Engine.Earlier] fires.
func (e *Engine) Tick(tx *store.Tx) time.Duration {
	const queuesInOneTurn = 16
	e.armed = 0
	for range queuesInOneTurn {
		q, ok := e.timers.Min()
		if !ok || *q.wake > tx.Uptime() {
			break
		}
		q.advance(tx)
		q.schedule(tx)
	}
	e.armed = tx.Uptime() + time.Hour
	if q, ok := e.timers.Min(); ok {
		e.armed = min(e.armed, *q.wake)
	}
	return e.armed
}

// Earlier fires when Tick is needed before the time that it last returned.
func (e *Engine) Earlier() store.Signal { return e.earlier }
