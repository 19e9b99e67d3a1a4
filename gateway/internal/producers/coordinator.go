// Package producers coordinates idempotent producers and their transactions. STUB(producers)
package producers

import (
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/internal/groups"
	"github.com/tandem-mq/tandem/logmode"
)

// Coordinator is all the transactional ids of one store. The store's write lock guards it.
type Coordinator struct{}

// Open loads the transactional ids.
func Open(*store.Tx, *store.Store, *logmode.Engine, *groups.Coordinator, *core.Limits) (*Coordinator, error) {
	return &Coordinator{}, nil
}

// Tick aborts the transactions that have timed out, and returns the uptime at which to call it again.
func (c *Coordinator) Tick(tx *store.Tx) time.Duration { return tx.Uptime() + time.Hour }

// Earlier fires when Tick must be called sooner than it asked.
func (c *Coordinator) Earlier() store.Signal { return nil }
