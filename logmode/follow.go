package logmode

import (
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Span is the offsets of one partition from From up to, but not including, To.
type Span struct {
	Partition int
	From, To  int64
	// Since, if it is not 0, replaces From with the first message that was stored at or after that time.
	Since int64
}

// Readable returns a partition's earliest offset, and the offset up to which it may be read now. Call it under the
// write lock.
func (l *Log) Readable(partition int) (earliest, end int64) {
	p := l.partitions[partition]
	return p.staged.earliest, max(p.staged.earliest, p.durable.stable())
}

// Follow reads on from the start of each span, and sets the span to all that it has gone through. Unlike [Log.Pull],
// it skips what the log has deleted. Only the Runs and Slots of the result are set. If there is no memory for them,
// the error is a memory.Shortage.
func (l *Log) Follow(spans []Span, budget api.Budget, reserved *memory.Reservation) (*Haul, error) {
	l.beginRead()
	defer l.endRead()

	h := &Haul{}
	err := l.withSnapshot(nil, nil, func(s *logSnapshot) (err error) {
		cursors := make([]partitionCursor, len(spans))
		for i := range spans {
			span := &spans[i]
			c := s.cursors[span.Partition]
			if span.Since != 0 {
				span.From, err = c.offsetAt(s.stored, span.Since)
				if err != nil {
					return err
				}
			}
			span.From = max(span.From, c.extent.earliest)
			c.next = span.From
			cursors[i] = c
		}

		merge := mergingIter{snapshot: s.stored, budget: budget, memory: reserved}
		_, err = merge.fill(cursors, 0)
		for i := range spans {
			spans[i].To = cursors[i].next
		}
		h.Runs = merge.runs
		h.Slots = merge.slots
		return err
	})
	return h, err
}
