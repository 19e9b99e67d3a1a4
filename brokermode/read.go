package brokermode

import (
	"errors"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/runlist"
)

// bytesToRead is the memory that readDeliveries needs.
func bytesToRead(deliveries []delivery) int {
	bytes := 0
	for i := range deliveries {
		bytes += deliveries[i].bytes + len(deliveries[i].Notes)
	}
	return runlist.BytesFor(len(deliveries), bytes)
}

// readDeliveries reads the records into a reservation of at least bytesToRead. It leaves out messages that were
// removed meanwhile. It also leaves out damaged ones, and returns their error only if it has nothing else. goOn is
// given the index of each delivery that cannot be read, and says whether to read those after it.
func (e *Engine) readDeliveries(
	snapshot *store.Snapshot, deliveries []delivery, reserved *memory.Reservation, goOn func(int) bool,
) (api.Messages, error) {
	if len(deliveries) == 0 {
		return api.Messages{}, nil
	}
	scan := reserved.BeginScan(e.limits)
	defer scan.Release()

	var list runlist.List
	var damage error
	for i, d := range deliveries {
		batch, err := snapshot.Batch(d.batch)
		if errors.Is(err, store.ErrGone) {
			continue
		}
		if err != nil {
			damage = core.AsError(err).In("seqs %d to %d of queue %q", d.First, d.First+int64(d.Count)-1, d.Source)
			if !goOn(i) {
				break
			}
			continue
		}
		d.Records = batch.Slice(d.record, d.record+d.Count)
		list.Add(batch, d.Run)
		if !reserved.Cover(list.Bytes()) {
			list.Copy()
		}
	}

	runs := list.Finish()
	reserved.Set(list.Bytes())
	if len(runs) > 0 {
		damage = nil
	}
	return api.Messages{Runs: runs}, damage
}

// readLeased is readDeliveries for leased messages, whose batch may have been repacked since the write lock was
// released.
func (e *Engine) readLeased(deliveries []delivery, reserved *memory.Reservation) (api.Messages, error) {
	for {
		snapshot := e.store.Snapshot()
		messages, err := e.readDeliveries(snapshot, deliveries, reserved, func(int) bool { return true })
		snapshot.Close()
		if messages.Len() == messagesIn(deliveries) {
			return messages, err
		}

		moved, failure := e.followMoves(deliveries)
		if failure != nil {
			return api.Messages{}, failure
		}
		if moved == nil {
			return messages, err
		}
		deliveries = moved
		// The read has given back the part of the reservation that it did not use.
		reserved.Set(bytesToRead(deliveries))
	}
}

// followMoves looks leased messages up again, in case their batch has been repacked. It returns nil if none has
// moved. Messages that have been settled meanwhile are left out.
func (e *Engine) followMoves(deliveries []delivery) (current []delivery, err error) {
	moved := false
	ticket, err := e.store.Inspect(func(*store.Tx) error {
		for _, old := range deliveries {
			q := e.byID[store.ResourceID(old.Queue)]
			run := old.Run
			run.Count = 0
			end := old.First + int64(old.Count)
			for seq := old.First; q != nil && seq < end; {
				p := q.held[seq]
				if p == nil || p.deliveryCount != old.Delivery {
					seq++
					continue
				}
				first, _ := p.find(seq)
				last := first
				for last < len(p.messages) && p.messages[last].seq == seq && seq < end {
					last++
					seq++
				}
				current = appendDeliveries(current, p, p.messages[first:last], run)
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
