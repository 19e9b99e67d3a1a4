package brokermode

import (
	"cmp"
	"time"

	"github.com/tidwall/btree"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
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
	q.detachDue(tx, &q.delayed, tx.Now(), func(p *parcel) { q.attach(tx, p, ready) })
	q.takeDue(tx, &q.expiry, tx.Now(), func(key string, _ []byte) { q.expireByIndex(tx, key) })
	if keep := q.Settings.DeadTTL; keep != nil {
		q.detachDue(tx, &q.dead, tx.Now()-int64(*keep), func(p *parcel) { q.discard(tx, p, dropped) })
	}
	// What has yet to expire may make the room.
	if !q.expiry.isDue(tx.Now()) {
		q.trim(tx, core.TimerParcels)
	}
	if q.active != nil && (!q.active.isPresent(tx) || !*q.Settings.Exclusive) {
		q.active = nil
		q.markDirty(tx)
	}
}

func (p *parcel) hasExpired(tx *store.Tx) bool { return p.canExpire() && p.expires <= tx.Now() }

func (q *Queue) expireByIndex(tx *store.Tx, expiryKey string) {
	// Expiring one parcel can move another, and then its entry has a new value or key.
	q.save(tx)
	parcelKey := tx.Get(expiryKey)
	if parcelKey == nil {
		return
	}
	if p := q.fetch(tx, string(parcelKey)); p != nil {
		q.expire(tx, p)
	} else {
		tx.Delete(expiryKey) // its table was purged whole
	}
}

func (q *Queue) expire(tx *store.Tx, p *parcel) {
	if p = q.detachAll(tx, p); *q.Settings.OnExpiry == api.Drop {
		q.discard(tx, p, dropped)
	} else {
		q.kill(tx, p, reasonExpired, "its ttl of "+core.FormatDuration(time.Duration(p.ttl))+" passed")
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
	soonerFor := func(s *schedule, after api.Duration) {
		if s.isEmpty() {
			return
		}
		wait := time.Duration(s.time-tx.Now()) + time.Duration(after)
		sooner(tx.Uptime() + min(wait, wallRecheck))
	}
	if p, ok := q.leases.Min(); ok {
		sooner(p.until)
	}
	soonerFor(&q.delayed, 0)
	soonerFor(&q.expiry, 0)
	if keep := q.Settings.DeadTTL; keep != nil {
		soonerFor(&q.dead, *keep)
	}
	if q.canTrim() {
		sooner(tx.Uptime())
	}
	if c := q.active; c != nil && !c.isBusy() {
		sooner(c.lingers)
	}
	if timeout := q.Settings.IdleTimeout; timeout != nil {
		sooner(q.attended + time.Duration(*timeout))
	}
	q.engine.setTimer(q, wake)
}

// isIdle reports that a temporary queue's time is up.
func (q *Queue) isIdle(tx *store.Tx) bool {
	timeout := q.Settings.IdleTimeout
	if timeout == nil || tx.Uptime() < q.attended+time.Duration(*timeout) {
		return false
	}
	q.attended = tx.Uptime()
	return q.countConsumers(tx) == 0 && q.inState(api.Leased).messages == 0 && q.pins == 0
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
		if q.advance(tx); q.isIdle(tx) {
			e.DeleteIdle(tx, q)
		}
		if !q.deleted {
			q.schedule(tx)
		}
	}
	e.armed = tx.Uptime() + time.Hour
	if q, ok := e.timers.Min(); ok {
		e.armed = min(e.armed, *q.wake)
	}
	return e.armed
}

// Earlier fires when Tick is needed before the time that it last returned.
func (e *Engine) Earlier() store.Signal { return e.earlier }
