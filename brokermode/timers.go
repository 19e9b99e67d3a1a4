package brokermode

import (
	"math"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// wallRecheck bounds a sleep until a time on the wall clock, since that clock may jump.
const wallRecheck = 10 * time.Second

// advance makes the moves whose time has come, a bounded number of them. A receive, a peek or a purge starts with
// it, so that none depends on when Tick last ran.
func (q *Queue) advance(tx *store.Tx) {
	q.closeArrivals(tx)
	for range core.TimerParcels {
		p, ok := q.leases.Min()
		if !ok || p.until > tx.Uptime() || !tx.HasTime() {
			break
		}
		tx.Spend(1)
		q.reviewLease(tx, p)
	}

	q.detachDue(tx, &q.delayed, tx.Now(), func(p *parcel) { q.attach(tx, p, ready) })
	q.takeDue(tx, &q.expiry, tx.Now(), func(key string, _ []byte) { q.expireByIndex(tx, key) })
	if keep := q.Settings.DeadTTL; keep != nil {
		q.detachDue(tx, &q.dead, tx.Now()-int64(*keep), func(p *parcel) { q.discard(tx, p, dropped) })
	}
	// Wait with trimming while expiries are outstanding, since they may make enough room.
	if !q.expiry.isDue(tx.Now()) {
		q.trim(tx, core.TimerParcels)
	}
	if q.active != nil && (!q.active.isPresent(tx) || !*q.Settings.Exclusive) {
		q.active = nil
		q.markDirty(tx)
	}
}

func (p *parcel) isPastTTL(tx *store.Tx) bool { return p.canExpire() && p.expires <= tx.Now() }

// expireByIndex expires the parcel that a key of the expiry table points to.
func (q *Queue) expireByIndex(tx *store.Tx, expiryKey string) {
	// Expiring one parcel can move another, and then its entry has a new value or key.
	q.save(tx)
	parcelKey := tx.Get(expiryKey)
	if parcelKey == nil {
		return
	}
	if p := q.parcelAt(tx, string(parcelKey)); p != nil {
		q.expireByTTL(tx, p)
	} else {
		tx.Delete(expiryKey) // its table was purged whole
	}
}

// expireByTTL detaches a parcel whose TTL has passed, and drops or dead-letters it as on_expiry says.
func (q *Queue) expireByTTL(tx *store.Tx, p *parcel) {
	p = q.detachAll(tx, p)
	if *q.Settings.OnExpiry == api.Drop {
		q.discard(tx, p, dropped)
	} else {
		q.deadLetter(tx, p, reasonExpired, "its ttl of "+core.FormatDuration(time.Duration(p.ttl))+" passed")
	}
}

// setTimers tells the engine when the queue next needs advance.
func (q *Queue) setTimers(tx *store.Tx) {
	e := q.engine
	if at := q.nextUptime(tx); at == never {
		e.uptimeTimers.Remove(q)
	} else {
		e.uptimeTimers.Set(q, at)
		e.armBy(at)
	}
	if at := q.nextWallTime(); at == never {
		e.wallTimers.Remove(q)
	} else {
		e.wallTimers.Set(q, at)
		e.armBy(e.uptimeFor(tx, at))
	}
}

const never = math.MaxInt64

func (q *Queue) nextUptime(tx *store.Tx) time.Duration {
	next := time.Duration(never)
	if p, ok := q.leases.Min(); ok {
		next = p.until
	}
	if q.needsTrim() || q.needsDispatch {
		next = min(next, tx.Uptime())
	}
	if c := q.active; c != nil && !c.isBusy() {
		next = min(next, c.presentUntil)
	}
	if timeout := q.Settings.IdleTimeout; timeout != nil {
		next = min(next, q.usedUntil+time.Duration(*timeout))
	}
	return next
}

func (q *Queue) nextWallTime() int64 {
	next := int64(never)
	if !q.delayed.isEmpty() {
		next = q.delayed.time
	}
	if !q.expiry.isEmpty() {
		next = min(next, q.expiry.time)
	}
	if keep := q.Settings.DeadTTL; keep != nil && !q.dead.isEmpty() {
		next = min(next, q.dead.time+int64(*keep))
	}
	return next
}

// uptimeFor returns the uptime at which to look whether a wall-clock time has come.
func (e *Engine) uptimeFor(tx *store.Tx, at int64) time.Duration {
	return tx.Uptime() + min(time.Duration(at-tx.Now()), wallRecheck)
}

// armBy has Tick called no later than an uptime.
func (e *Engine) armBy(at time.Duration) {
	if at < e.armed {
		e.armed = at
		e.earlier.Send()
	}
}

// dueQueues returns some of the queues whose time has come. One may be there twice.
func (e *Engine) dueQueues(tx *store.Tx) []*Queue {
	const most = 64
	return append(e.uptimeTimers.Due(tx.Uptime(), most), e.wallTimers.Due(tx.Now(), most)...)
}

// Tick advances some of the queues whose time has come, and returns the uptime
// at which to call it again. Call it before that when [Engine.Earlier] fires.
func (e *Engine) Tick(tx *store.Tx) time.Duration {
	const queuesInOneTick = 16
	e.armed = 0
	// The two kinds of timer alternate, so that neither starves the other.
	for i := 0; i < queuesInOneTick/2 && tx.HasTime(); i++ {
		q, ok := e.wallTimers.TakeDue(tx.Now())
		if ok {
			q.tick(tx)
		}
		q, ok = e.uptimeTimers.TakeDue(tx.Uptime())
		if ok {
			q.tick(tx)
		}
	}
	for len(e.closing) > 0 {
		finished := e.closing[0].endLeases(tx)
		if !finished {
			break
		}
		e.closing = slices.Delete(e.closing, 0, 1)
	}
	e.saveIfBehind(tx)

	next := tx.Uptime() + time.Hour
	if _, at, ok := e.uptimeTimers.First(); ok {
		next = min(next, at)
	}
	if _, at, ok := e.wallTimers.First(); ok {
		next = min(next, e.uptimeFor(tx, at))
	}
	if len(e.closing) > 0 {
		next = tx.Uptime()
	}
	e.armed = next
	return next
}

func (q *Queue) tick(tx *store.Tx) {
	q.advance(tx)
	if q.needsDispatch {
		q.needsDispatch = false
		q.markDirty(tx)
	}
	if q.isIdle(tx) {
		q.engine.DeleteIdle(tx, q)
	}
	if !q.deleted {
		q.setTimers(tx)
	}
}

// Earlier fires when Tick is needed before the time that it last returned.
func (e *Engine) Earlier() store.Signal { return e.earlier }
