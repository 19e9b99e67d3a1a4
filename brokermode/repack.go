package brokermode

import (
	"encoding/binary"
	"slices"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Repack moves the few messages that keep a large batch alive into a new one, so that the others' space comes back.
// It is [store.Store.Repack], which covers logs too, since they share batches with queues.
func (e *Engine) Repack() error { return e.store.Repack() }

// parcelHolders lets the store repack the batches that queues hold. It implements store.Holders.
type parcelHolders struct {
	engine *Engine
	// decoder stands in for the parcel's queue, which cannot be looked up outside the turn.
	decoder *Queue
}

func newParcelHolders(e *Engine) parcelHolders { return parcelHolders{engine: e, decoder: &Queue{}} }

// shortestParcelKey has an epoch and a seq. A log has a table with the number of tableReady, whose keys are shorter.
var shortestParcelKey = len(store.Key(0, 0, tableHeld, 0, 0))

func (parcelHolders) Owns(key string) bool {
	table := store.KeyTable(key)
	return tableReady <= table && table <= tableBlocked && len(key) >= shortestParcelKey
}

func (h parcelHolders) Records(key string, value []byte, visit func(first, count int)) error {
	p, err := h.decoder.decodeParcel(key, value)
	if err != nil {
		return err
	}
	for _, m := range p.members {
		visit(int(m.record), 1)
	}
	return nil
}

// Lock has nothing to do: what a queue plans outside the turn names messages by their seqs.
func (parcelHolders) Lock([]string) (unlock func(), err error) { return func() {}, nil }

func (h parcelHolders) Repoint(tx *store.Tx, key string, move *store.Move) {
	q := h.engine.byID[store.KeyResource(key)]
	if q == nil {
		return
	}
	p := q.fetch(tx, key)
	if p == nil {
		// It may have been leased since.
		p = q.held[int64(binary.BigEndian.Uint64([]byte(key[len(key)-seqBytes:])))]
	}
	isMissing := func(m member) bool {
		_, kept := move.Record(int(m.record), 1)
		return !kept
	}
	if p == nil || p.batch != move.From || slices.ContainsFunc(p.members, isMissing) {
		return
	}
	for i, m := range p.members {
		record, _ := move.Record(int(m.record), 1)
		p.members[i].record = uint16(record)
	}
	p.batch = move.To
	q.touch(tx, p)
	if p.state == lapsed {
		// A filtered receive may be scanning a copy of it, whose batch is about to go.
		q.fresh[p.priority].add(p.first(), p.last())
	}
}

// readLeased is readPicks for messages that were leased in an earlier turn, and may have been repacked since.
func (e *Engine) readLeased(picks []pick, reserved *memory.Reservation) (api.Messages, error) {
	for {
		snapshot := e.store.Snapshot()
		messages, err := e.readPicks(snapshot, picks, reserved, func(int) bool { return true })
		snapshot.Close()
		if messages.Len() == messagesIn(picks) {
			return messages, err
		}
		moved, fault := e.followMoves(picks)
		if fault != nil {
			return api.Messages{}, fault
		}
		if moved == nil {
			return messages, err
		}
		picks = moved
		// The read has given back the part of the reservation that it did not use.
		reserved.Set(bytesToRead(picks))
	}
}

// followMoves finds leased messages again whose batch may have been repacked since they were picked.
// It returns nil if none has moved. Messages that have been settled meanwhile are left out.
func (e *Engine) followMoves(picks []pick) (current []pick, err error) {
	moved := false
	ticket, err := e.store.Inspect(func(*store.Tx) error {
		for _, old := range picks {
			q := e.byID[store.ResourceID(old.Queue)]
			run := old.Run
			run.Count = 0
			for seq, end := old.First, old.First+int64(old.Count); q != nil && seq < end; {
				p := q.held[seq]
				if p == nil || p.deliveries != old.Delivery {
					seq++
					continue
				}
				first, _ := p.find(seq)
				last := first
				for ; last < len(p.members) && p.members[last].seq == seq && seq < end; last++ {
					seq++
				}
				current = appendPicks(current, p, p.members[first:last], run)
				moved = moved || p.batch != old.batch
			}
		}
		return nil
	})
	if err != nil || !moved {
		return nil, err
	}
	return current, ticket.Wait()
}
