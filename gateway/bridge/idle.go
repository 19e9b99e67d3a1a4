package bridge

import (
	"time"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/logmode"
)

// temporary is a log or an exchange with an idle_timeout. The queue engine tracks idle queues itself.
type temporary struct {
	brokermode.Target
	timeout time.Duration
	lastUse *store.LastUse
	// isInUse reports a use that is still going on, such as a subscription.
	isInUse func() bool
}

// temporaries orders the temporary resources by the earliest time at which each can expire, so none needs polling.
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
		isInUse: func() bool {
			_, inUse := l.Use()
			return inUse || b.isFeeding(l) || b.isShared(l)
		},
	})
}

func (b *Bridge) watchExchange(tx *store.Tx, x *brokermode.Exchange) {
	b.watchIdle(tx, x.ID, x.Settings.IdleTimeout, temporary{
		Target: brokermode.Target{Mode: api.ExchangeMode, Name: x.Name}, lastUse: x.LastUse(),
		isInUse: func() bool {
			_, inUse := x.Use()
			return inUse
		},
	})
}

// watchIdle starts, changes or ends the watch on a resource, at startup or when its settings change.
// A new timeout counts from now.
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

// noteUse records the end of a use that the log or exchange does not see itself, such as a transaction's pin.
func (b *Bridge) noteUse(target brokermode.Target) {
	if found, err := b.dedupTargetOf(target); err == nil && b.temporaries.byID[found.id] != nil {
		b.temporaries.byID[found.id].lastUse.Stamp()
	}
}

// DeleteIdle removes the logs and exchanges whose idle_timeout has passed, in short holds of the write lock.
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
	const keysPerResource = 128
	tx.Spend(keysPerResource)

	t := b.temporaries.byID[id]
	if t.isInUse() || b.pins[t.Target] > 0 {
		b.temporaries.due.Set(id, tx.Uptime()+max(t.timeout, idleInterval))
		return
	}

	what := api.Destination{Log: t.Name}
	remove := b.DeleteLog
	if t.Mode == api.ExchangeMode {
		what = api.Destination{Exchange: t.Name}
		remove = b.DeleteExchange
	}
	end := t.lastUse.At() + t.timeout
	if end > tx.Uptime() {
		b.temporaries.due.Set(id, end)
		return
	}
	if b.unbindSome(tx, what) {
		b.temporaries.due.Set(id, end) // it is due again at once
		return
	}

	if t.Mode == api.ExchangeMode {
		tx.OnDurable(b.CapturesChanged.Send)
	}
	_, err := remove(tx, &api.DeleteRequest{Target: api.Target{Name: t.Name}, Cascade: true})
	tx.Must(err) // it exists and has no pins
}

// isFeeding reports whether a feed has yet to move some of the log's messages.
func (b *Bridge) isFeeding(l *logmode.Log) bool {
	for f := range b.feedsFrom[api.Destination{Log: l.Name}] {
		if f.progress.Failure == "" && l.Lag(f.progress.Progress) > 0 {
			return true
		}
	}
	return false
}
