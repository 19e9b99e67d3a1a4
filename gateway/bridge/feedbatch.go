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

func (fb *feedBatch) bytes() int {
	const perRecord = 64
	return cap(fb.batch.Data) + perRecord*fb.batch.Len() + core.MaxReasonBytes*len(fb.failures) + 8*len(fb.next)
}

// buildBatch filters and transforms fetched messages. After an error, the batch has those before the one that failed.
func (w *feedWorker) buildBatch(fetched *logmode.Haul) (*feedBatch, error) {
	fb := &feedBatch{batch: core.Batch{Uses: feedFields}, failures: map[int]string{}}
	fb.next = w.progressOver(len(fetched.Next))
	// The work on expressions is limited, since other feeds may be waiting for the memory that this one holds.
	workLimit := w.input.Work() + core.ScanWork
	for i := range fetched.Runs {
		run := &fetched.Runs[i]
		for offset, record := range run.All {
			if fb.bytes() >= feedBatchBytes || w.input.Work() >= workLimit {
				return fb, nil
			}
			w.input.Reset(record)
			if w.filter != nil {
				matches, _ := w.filter.Match(&w.input) // a filter that fails does not match
				if !matches && w.ctx.Err() == nil {
					fb.next[run.Partition] = offset + 1
					continue
				}
			}

			slot := fetched.Slots[i]
			slot.Record += int(offset - run.First)
			if w.transform != nil && record.Kind != core.Tombstone {
				kind, body, err := w.transform.Apply(&w.input)
				switch {
				case err == nil:
					record.Kind, record.Body = kind, body
					slot = store.Slot{}
				case w.to.Mode == api.QueueMode:
					reason := "feed " + w.feed.Name + ": transform: " + err.Error()
					fb.failures[fb.batch.Len()] = core.Shorten(reason, core.MaxReasonBytes)
				default:
					return fb, core.Errorf(core.TransformFailed,
						"the transform failed at offset %d of partition %d: %v; "+
							"change it, or filter that message out, and the feed goes on from there",
						offset, run.Partition, err)
				}
			}
			if err := w.ctx.Err(); err != nil {
				return fb, err
			}

			fb.batch.Append(record)
			fb.slots = append(fb.slots, slot)
			fb.origins = append(fb.origins, run.Partition)
			fb.offsets = append(fb.offsets, offset)
			fb.next[run.Partition] = offset + 1
		}
	}
	fb.next = fetched.Next
	return fb, nil
}
