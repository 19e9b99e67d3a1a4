// Package groups coordinates the consumer groups of Kafka's clients. STUB(groups)
package groups

import (
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/logmode"
)

// Coordinator is all the groups of one store. The store's write lock guards it.
type Coordinator struct {
	// IsTaken reports whether a share group has that id.
	IsTaken func(id string) bool
	// Config returns one of a group's configs, or "" if it is not set.
	Config func(id, name string) string
}

// Open loads the groups.
func Open(*store.Tx, *store.Store, *logmode.Engine, *core.Limits) (*Coordinator, error) {
	return &Coordinator{}, nil
}

// Has reports whether there is a group with that id.
func (c *Coordinator) Has(string) bool { return false }

// Tick ends the sessions and rebalances that are due, and returns the uptime at which to call it again.
func (c *Coordinator) Tick(tx *store.Tx) time.Duration { return tx.Uptime() + time.Hour }

// Earlier fires when Tick must be called sooner than it asked.
func (c *Coordinator) Earlier() store.Signal { return nil }

// EndTransaction commits or drops the offsets that are pending in a transaction. It cannot fail.
func (c *Coordinator) EndTransaction(*store.Tx, logmode.TransactionID, bool) {}

// OpenTransactions lists the transactions that have pending offsets.
func (c *Coordinator) OpenTransactions() []logmode.TransactionID { return nil }

// StageOffsets checks a commit as a plain one is checked, and keeps its offsets pending until the transaction ends.
func (c *Coordinator) StageOffsets(
	_ *store.Tx, _ protoapi.Caller, _ logmode.TransactionID, request *protoapi.CommitOffsetsRequest,
) (*protoapi.Outcomes, error) {
	return &protoapi.Outcomes{Errs: make([]*core.Error, len(request.Offsets))}, nil
}
