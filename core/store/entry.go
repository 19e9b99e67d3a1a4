package store

import (
	"fmt"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// Ticket completes when an entry is on disk. The zero Ticket is complete.
type Ticket struct{ outcome *outcome }

type outcome struct {
	done chan struct{}
	err  error
}

// Wait blocks until the entry is synced. Its only error is outcome_unknown.
func (t Ticket) Wait() error {
	if t.outcome == nil {
		return nil
	}
	<-t.outcome.done
	return t.outcome.err
}

// Done reports whether Wait would return at once.
func (t Ticket) Done() bool {
	if t.outcome == nil {
		return true
	}
	select {
	case <-t.outcome.done:
		return true
	default:
		return false
	}
}

func (t Ticket) complete(err error) {
	t.outcome.err = err
	close(t.outcome.done)
}

// entry collects all that is staged between two syncs. It becomes one journal entry.
type entry struct {
	ticket Ticket
	// changes is the key changes, encoded as they will be in the journal.
	changes []byte
	batches []*stagedBatch
	// moves are existing batches that are being copied out of a sparse segment.
	moves []*stagedBatch
	// refs holds the net change of each batch's reference count.
	refs       map[BatchID]int
	batchBytes int
	flushers   []Flusher
	onDurable  []func()
	// awaited is set once a writer has taken the ticket, so the entry must be committed even if it is empty.
	awaited bool
	// advances is set if the entry changes the store's position in the cluster's journal, which must be recorded even
	// if the entry is otherwise empty.
	advances bool
	// format is the version to which the entry raises the store, or 0.
	format int
	// spare caches the free disk space that was read for this entry's first messages. 0 means not read. Reading it
	// for each publish slows pipelined WebSocket publishes to about 0.9x.
	spare int64
}

func newEntry() *entry {
	return &entry{ticket: Ticket{&outcome{done: make(chan struct{})}}}
}

func (e *entry) bytes() int { return e.batchBytes + len(e.changes) }

func (e *entry) isEmpty() bool {
	items := len(e.changes) + len(e.batches) + len(e.moves) + len(e.refs) + len(e.flushers) + len(e.onDurable)
	return items == 0 && !e.awaited && !e.advances
}

// logChange adds a key change to the entry. A nil value is a deletion. It panics, which stops the store, on a change
// that Badger would refuse: once in the journal, that would fail every later start too.
func (e *entry) logChange(key string, value []byte) {
	if !schema.IsWithinBounds(key, value) {
		panic(fmt.Sprintf("key %.64q has %d bytes and its value %d, which is out of bounds", key, len(key), len(value)))
	}
	if value == nil {
		e.changes = core.AppendSized(append(e.changes, schema.OpDelete), key)
	} else {
		e.changes = core.AppendSized(append(e.changes, schema.OpPut), key)
		e.changes = core.AppendSized(e.changes, value)
	}
}
