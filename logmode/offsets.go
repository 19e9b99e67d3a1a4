package logmode

import (
	"cmp"
	"context"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// noOffset is the result of a search that finds no message.
var noOffset = protoapi.FoundOffset{Offset: -1, Time: -1}

// ListOffsets finds the ends of partitions, and messages by their times. It takes the ends of all at one moment, and
// then searches one partition after the other, outside the write lock.
func (e *Engine) ListOffsets(
	ctx context.Context, caller protoapi.Caller, request *protoapi.ListOffsetsRequest,
) (*protoapi.FoundOffsets, error) {
	results := make([]protoapi.FoundOffset, len(request.Queries))
	toSearch := make([]*partition, len(request.Queries))
	// An error or a new log may rest on a change that is not on disk yet.
	sawStaged := false
	ticket, err := e.store.Inspect(func(*store.Tx) error {
		for i, query := range request.Queries {
			results[i] = noOffset
			p, err := e.partitionToView(caller, query)
			sawStaged = sawStaged || err != nil || !p.log.defined.Done()
			switch {
			case err != nil:
				results[i].Err = core.AsError(err)
			case query.Time == protoapi.EarliestOffset:
				results[i].Offset = p.durable.earliest
			case query.Time == protoapi.LatestOffset && request.Uncommitted:
				results[i].Offset = p.durable.latest
			case query.Time == protoapi.LatestOffset:
				results[i].Offset = p.durable.stable()
			default:
				toSearch[i] = p
			}
		}
		return nil
	})
	if sawStaged {
		err = cmp.Or(ticket.Wait(), err)
	}
	if err != nil {
		return nil, err
	}

	for i, p := range toSearch {
		if p == nil {
			continue
		}
		results[i], err = p.searchTime(ctx, request.Queries[i].Time)
		if ctx.Err() != nil {
			return nil, store.Interrupted(ctx)
		}
		if err != nil {
			results[i] = noOffset
			results[i].Err = core.AsError(err)
		}
	}
	return &protoapi.FoundOffsets{Results: results}, nil
}

func (e *Engine) partitionToView(caller protoapi.Caller, query protoapi.OffsetQuery) (*partition, error) {
	l, err := e.FindRef(query.Log, caller.CheckView)
	if err != nil {
		return nil, err
	}
	return l.partitionAt(query.Partition)
}

// Cut truncates several partitions in one atomic update, and returns the earliest offset that each then has. A cut
// that is refused does not stop the others.
func (l *Log) Cut(cuts []protoapi.PartitionCut) (*protoapi.FoundOffsets, error) {
	results := make([]protoapi.FoundOffset, len(cuts))
	truncated, err := l.truncate(nil, func(s *logSnapshot) error {
		for i, cut := range cuts {
			results[i] = noOffset
			if err := s.chooseCut(cut); err != nil {
				results[i].Err = core.AsError(err)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for i, cut := range cuts {
		if results[i].Err == nil {
			results[i].Offset = truncated.Partitions[cut.Partition].Earliest
		}
	}
	return &protoapi.FoundOffsets{Results: results}, nil
}

func (s *logSnapshot) chooseCut(cut protoapi.PartitionCut) error {
	if cut.Partition < 0 || cut.Partition >= s.partitions {
		return reason.PartitionNotFound.For(s.log.errNoPartition(int64(cut.Partition), s.partitions))
	}
	pc := &s.cursors[cut.Partition]
	if cut.Before == protoapi.LatestOffset {
		cut.Before = pc.extent.latest
	}
	if cut.Before < 0 || cut.Before > pc.extent.latest {
		return pc.checkRange(cut.Before)
	}
	pc.next = max(pc.next, cut.Before)
	return nil
}
