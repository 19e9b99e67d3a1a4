package bridge

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/logmode"
)

// feedBatch is the messages of one fetch that pass the filter, transformed and ready to be stored.
type feedBatch struct {
	batch core.Batch
	// These three have an entry for each record of batch. slots says where the record is stored already, so that the
	// destination can refer to that copy; a transformed record has the zero Slot. origins and offsets are its partition
	// and offset in the source log.
	slots   []store.Slot
	origins []int
	offsets []int64
	// failures has the errors of failed transforms, by record. A queue dead-letters those records.
	failures map[int]string
	// next is the progress once all of it is stored.
	next []int64
}

// feedBatchBytes limits a feedBatch that transforms have made large. The remaining messages are fetched again.
const feedBatchBytes = 2 * core.DeliveryBytes

func (l *feedBatch) bytes() int {
	const perRecord = 64
	return cap(l.batch.Data) + perRecord*l.batch.Len() + core.MaxReasonBytes*len(l.failures) + 8*len(l.next)
}

// buildBatch filters and transforms fetched messages. After an error, the batch has those before the one that failed.
func (m *feedWorker) buildBatch(fetched *logmode.Haul) (*feedBatch, error) {
	l := &feedBatch{batch: core.Batch{Uses: feedFields}, failures: map[int]string{}}
	l.next = m.progressOver(len(fetched.Next))
	// The work on expressions is limited, since other feeds may be waiting for the memory that this one holds.
	workLimit := m.input.Work() + core.ScanWork
	for i := range fetched.Runs {
		run := &fetched.Runs[i]
		for offset, record := range run.All {
			if l.bytes() >= feedBatchBytes || m.input.Work() >= workLimit {
				return l, nil
			}
			m.input.Reset(record)
			if m.filter != nil {
				matches, _ := m.filter.Match(&m.input) // a filter that fails does not match
				if !matches && m.ctx.Err() == nil {
					l.next[run.Partition] = offset + 1
					continue
				}
			}

			slot := store.Slot{Batch: fetched.Slots[i].Batch, Record: fetched.Slots[i].Record + int(offset-run.First)}
			if m.transform != nil && record.Kind != core.Tombstone {
				kind, body, err := m.transform.Apply(&m.input)
				switch {
				case err == nil:
					record.Kind, record.Body = kind, body
					slot = store.Slot{}
				case m.to.Mode == api.QueueMode:
					reason := "feed " + m.feed.Name + ": transform: " + err.Error()
					l.failures[l.batch.Len()] = core.Shorten(reason, core.MaxReasonBytes)
				default:
					return l, core.Errorf(core.TransformFailed,
						"the transform failed at offset %d of partition %d: %v; "+
							"change it, or filter that message out, and the feed goes on from there",
						offset, run.Partition, err)
				}
			}
			if err := m.ctx.Err(); err != nil {
				return l, err
			}

			l.batch.Append(record)
			l.slots = append(l.slots, slot)
			l.origins = append(l.origins, run.Partition)
			l.offsets = append(l.offsets, offset)
			l.next[run.Partition] = offset + 1
		}
	}
	l.next = fetched.Next
	return l, nil
}
