package bridge

import (
	"time"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/logmode"
)

// temporary is a log or an exchange with an idle_timeout. Queues keep their own time.
type temporary struct {
	brokermode.Target
	timeout time.Duration
	lastUse *store.LastUse
	// isAttended reports a use that is still going on.
	isAttended func() bool
}

// temporaries orders them by the earliest time at which each can be idle, so that none is looked at before.
type temporaries struct {
	byID map[store.ResourceID]*temporary
	due  store.Deadlines[store.ResourceID, time.Duration]
}

func (all *temporaries) remove(id store.ResourceID) {
	delete(all.byID, id)
	all.due.Remove(id)
}

func (b *Bridge) watchLog(tx *store.Tx, l *logmode.Log) {
	b.watchIdle(tx, l.ID, l.Settings.IdleTimeout, temporary{
		Target: brokermode.Target{Mode: api.LogMode, Name: l.Name}, lastUse: l.LastUse(),
		isAttended: func() bool {
			_, attended := l.Use()
			return attended || b.isFeeding(l)
		},
	})
}

func (b *Bridge) watchExchange(tx *store.Tx, x *brokermode.Exchange) {
	b.watchIdle(tx, x.ID, x.Settings.IdleTimeout, temporary{
		Target: brokermode.Target{Mode: api.ExchangeMode, Name: x.Name}, lastUse: x.LastUse(),
		isAttended: func() bool {
			_, attended := x.Use()
			return attended
		},
	})
}

// watchIdle follows a start or a change of settings. A new timeout counts from now.
func (b *Bridge) watchIdle(tx *store.Tx, id store.ResourceID, timeout *api.Duration, t temporary) {
	if timeout == nil {
		b.temporaries.remove(id)
		return
	}
	t.timeout = time.Duration(*timeout)
	if known := b.temporaries.byID[id]; known != nil && known.timeout == t.timeout {
		return
	}
	t.lastUse.Restart(b.Store.Clock())
	b.temporaries.byID[id] = &t
	b.temporaries.due.Set(id, tx.Uptime()+t.timeout)
}

// noteUse is for the end of a use that the log or the exchange itself does not see.
func (b *Bridge) noteUse(target brokermode.Target) {
	if found, err := b.dedupTargetOf(target); err == nil && b.temporaries.byID[found.id] != nil {
		b.temporaries.byID[found.id].lastUse.Stamp()
	}
}

// DeleteIdle removes the logs and exchanges whose idle_timeout has passed, as many in each turn as it has time for.
func (b *Bridge) DeleteIdle() (err error) {
	for more := true; more && err == nil; {
		_, err = b.Store.Update(func(tx *store.Tx) error {
			for more && tx.HasTime() {
				var id store.ResourceID
				id, more = b.temporaries.due.TakeDue(tx.Uptime())
				if more {
					b.deleteIfIdle(tx, id)
				}
			}
			return nil
		})
	}
	return err
}

func (b *Bridge) deleteIfIdle(tx *store.Tx, id store.ResourceID) {
	// Deleting a log goes through its partitions and groups.
	const keysForEach = 128
	tx.Spend(keysForEach)
	t := b.temporaries.byID[id]
	if t.isAttended() || b.pins[t.Target] > 0 {
		b.temporaries.due.Set(id, tx.Uptime()+max(t.timeout, idleInterval))
		return
	}
	what, remove := api.Destination{Log: t.Name}, b.DeleteLog
	if t.Mode == api.ExchangeMode {
		what, remove = api.Destination{Exchange: t.Name}, b.DeleteExchange
	}
	if end := t.lastUse.At() + t.timeout; end > tx.Uptime() || b.unbindSome(tx, what) {
		b.temporaries.due.Set(id, end)
		return
	}
	if t.Mode == api.ExchangeMode {
		tx.OnDurable(b.CapturesChanged.Send)
	}
	_, err := remove(tx, &api.DeleteRequest{Target: api.Target{Name: t.Name}, Cascade: true})
	tx.Must(err) // it exists and has no pins
}

// isFeeding reports that a feed has yet to move some of the log's messages.
func (b *Bridge) isFeeding(l *logmode.Log) bool {
	for f := range b.feedsFrom[api.Destination{Log: l.Name}] {
		if f.progress.Failure == "" && l.Lag(f.progress.Progress) > 0 {
			return true
		}
	}
	return false
}
