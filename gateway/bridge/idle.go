package bridge

import (
	"time"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/logmode"
)

// idleDeletes bounds the logs and exchanges that one turn deletes.
const idleDeletes = 64

// lull is a stretch in which a temporary log or exchange has not been used.
type lull struct {
	uses    int64
	timeout api.Duration
	since   time.Duration
}

// DeleteIdle removes the logs and exchanges whose idle_timeout has passed. It compares
// counts from call to call, so that publishing and reading need not look at the clock.
func (b *Bridge) DeleteIdle() error {
	_, err := b.Store.Update(func(tx *store.Tx) error {
		lulls := map[store.ResourceID]lull{}
		var idle []brokermode.Target
		watch := func(target brokermode.Target, id store.ResourceID, timeout api.Duration, uses int64, attended bool) {
			l := b.lulls[id]
			if attended || b.pins[target] > 0 || l.uses != uses || l.timeout != timeout {
				l = lull{uses: uses, timeout: timeout, since: tx.Uptime()}
			}
			if lulls[id] = l; tx.Uptime()-l.since >= time.Duration(timeout) && len(idle) < idleDeletes {
				idle = append(idle, target)
			}
		}
		for name, l := range b.Logs.All {
			if timeout := l.Settings.IdleTimeout; timeout != nil {
				uses, attended := l.Use()
				watch(brokermode.Target{Mode: api.LogMode, Name: name}, l.ID, *timeout, uses, attended || b.isFeeding(l))
			}
		}
		for name, x := range b.Router.All {
			if timeout := x.Settings.IdleTimeout; timeout != nil {
				uses, attended := x.Use()
				watch(brokermode.Target{Mode: api.ExchangeMode, Name: name}, x.ID, *timeout, uses, attended)
			}
		}
		b.lulls = lulls
		for _, target := range idle {
			remove := b.DeleteLog
			if target.Mode == api.ExchangeMode {
				remove = b.DeleteExchange
				tx.OnDurable(b.CapturesChanged.Send)
			}
			_, err := remove(tx, &api.DeleteRequest{Target: api.Target{Name: target.Name}, Cascade: true})
			tx.Must(err) // it exists and has no pins
		}
		return nil
	})
	return err
}

// isFeeding reports that a feed has yet to move some of the log's messages.
func (b *Bridge) isFeeding(l *logmode.Log) bool {
	for _, f := range b.allFeeds {
		if f.log == l && f.progress.Failure == "" && l.Lag(f.progress.Progress) > 0 {
			return true
		}
	}
	return false
}
