package brokermode

import (
	"encoding/binary"
	"slices"

	"github.com/tandem-mq/tandem/core/store"
)

// Repack moves the few messages that keep a large batch alive into a new one, so that the others' space comes back.
// It is [store.Store.Repack], which covers logs too, since they share batches with queues.
func (e *Engine) Repack() error { return e.store.Repack() }

// parcelHolders lets the store repack the batches that queues hold. It implements store.Holders.
type parcelHolders struct {
	engine *Engine
	// decoder stands in for the parcel's queue, which cannot be looked up outside the write lock.
	decoder *Queue
}

func newParcelHolders(e *Engine) parcelHolders { return parcelHolders{engine: e, decoder: &Queue{}} }

// Owns reports whether a key is a parcel's.
func (parcelHolders) Owns(key string) bool {
	table := store.KeyTable(key)
	return tableReady <= table && table <= tableBlocked && len(key) >= shortestParcelKey
}

// Records lists the records that a stored parcel needs.
func (h parcelHolders) Records(key string, value []byte, visit func(first, count int)) error {
	p, err := h.decoder.decodeParcel(key, value)
	if err != nil {
		return err
	}
	for _, m := range p.messages {
		visit(int(m.record), 1)
	}
	return nil
}

// Lock has nothing to do: outside the write lock, a queue identifies messages by their seqs, which a repack leaves
// alone.
func (parcelHolders) Lock([]string) (unlock func(), err error) { return func() {}, nil }

// Repoint moves a parcel to the new batch, unless it has changed so that the new batch does not cover it.
func (h parcelHolders) Repoint(tx *store.Tx, key string, move *store.Move) {
	q := h.engine.byID[store.KeyResource(key)]
	if q == nil {
		return
	}
	p := q.parcelAt(tx, key)
	if p == nil {
		// It may have been leased since.
		first := binary.BigEndian.Uint64([]byte(key[len(key)-seqBytes:]))
		p = q.held[int64(first)]
	}
	isMissing := func(m message) bool {
		_, kept := move.Record(int(m.record), 1)
		return !kept
	}
	if p == nil || p.batch != move.From || slices.ContainsFunc(p.messages, isMissing) {
		return
	}

	for i, m := range p.messages {
		record, _ := move.Record(int(m.record), 1)
		p.messages[i].record = uint16(record)
	}
	p.batch = move.To
	q.markChanged(tx, p)
	if p.state == leaseExpired {
		// A filtered receive may be scanning a copy of it, whose batch is about to go.
		addBounded(&q.newlyReady[p.priority], p.first(), p.last())
	}
}
