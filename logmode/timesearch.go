package logmode

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// timeSearch finds a message of one partition by its time: the producer's if it has one, and otherwise that of its
// append. All times are in Unix milliseconds. It runs on a snapshot, and holds one batch at a time. timeindex.go says
// how it knows which messages to skip.
type timeSearch struct {
	*partitionCursor
	stored *store.Snapshot
	// useAppendTime disregards the producers' times.
	useAppendTime bool
	// trustedFrom is the offset from which the time index is complete.
	trustedFrom int64
	scans       *memory.Reservation
}

// searchRange is the offsets from one up to another.
type searchRange struct{ from, to int64 }

// timeBounds is what the time index says about a part of a block.
type timeBounds struct {
	searchRange
	// highest bounds the producers' times. It is -1 if there are none.
	highest int64
	// hasAppendTimes is set if some message may lack a producer's time.
	hasAppendTimes bool
}

// searchTime returns the first message whose time is at or after the given one, which may be protoapi.HighestTime.
func (p *partition) searchTime(ctx context.Context, at int64) (found protoapi.FoundOffset, err error) {
	err = p.log.withSnapshot(&p.index, nil, func(s *logSnapshot) error {
		search := timeSearch{partitionCursor: &s.cursors[0], stored: s.stored, scans: memory.HoldOf(ctx).Messages()}
		search.useAppendTime = s.settings.UseAppendTime != nil && *s.settings.UseAppendTime
		found, err = search.run(ctx, at)
		return err
	})
	return found, err
}

func (s *timeSearch) run(ctx context.Context, at int64) (protoapi.FoundOffset, error) {
	value, err := s.stored.Get(s.key(tableTimesFrom))
	if err != nil {
		return noOffset, err
	}
	if value != nil {
		s.trustedFrom = new(core.Decode(value)).Int()
	}
	readable := searchRange{s.extent.earliest, s.extent.stable()}
	if at == protoapi.HighestTime {
		at, err = s.highest(ctx, timeLevels-1, readable, -1)
		if err != nil || at < 0 {
			return noOffset, err
		}
	}

	at = max(at, 0)
	appendedFrom := readable.to
	if at <= math.MaxInt64/int64(time.Millisecond) {
		appendedFrom, err = s.offsetAt(s.stored, at*int64(time.Millisecond))
		if err != nil {
			return noOffset, err
		}
	}
	return s.first(ctx, timeLevels-1, readable, at, appendedFrom)
}

// first finds the first message in a range whose time is at or after at. Those before appendedFrom were appended
// earlier than that. Level -1 is the messages themselves.
func (s *timeSearch) first(
	ctx context.Context, level int, within searchRange, at, appendedFrom int64,
) (protoapi.FoundOffset, error) {
	found := noOffset
	if level < 0 {
		err := s.scan(ctx, within, func(offset, millis int64) bool {
			if millis >= at {
				found = protoapi.FoundOffset{Offset: offset, Time: millis}
			}
			return millis < at
		})
		return found, err
	}

	blocks, err := s.blocks(level, within)
	for i := 0; i < len(blocks) && err == nil && found.Offset < 0; i++ {
		block := blocks[i]
		switch {
		case block.highest >= at:
			found, err = s.first(ctx, level-1, block.searchRange, at, appendedFrom)
		case block.hasAppendTimes && appendedFrom < block.to:
			found, err = s.first(ctx, level-1, searchRange{max(block.from, appendedFrom), block.to}, at, appendedFrom)
		}
	}
	return found, err
}

// highest returns the highest time in a range, or best if that is higher. It begins with the most promising block,
// which usually rules out all the others.
func (s *timeSearch) highest(ctx context.Context, level int, within searchRange, best int64) (int64, error) {
	if level < 0 {
		err := s.scan(ctx, within, func(_, millis int64) bool {
			best = max(best, millis)
			return true
		})
		return best, err
	}

	blocks, err := s.blocks(level, within)
	for i := 0; i < len(blocks) && err == nil; i++ {
		if block := &blocks[i]; block.hasAppendTimes {
			var appended int64
			appended, err = s.appendedBy(block.to)
			block.highest = max(block.highest, appended)
		}
	}
	slices.SortFunc(blocks, func(a, b timeBounds) int { return cmp.Compare(b.highest, a.highest) })
	for i := 0; i < len(blocks) && err == nil && blocks[i].highest > best; i++ {
		best, err = s.highest(ctx, level-1, blocks[i].searchRange, best)
	}
	return best, err
}

// appendedBy returns a time by which all messages before an offset had been appended.
func (s *timeSearch) appendedBy(offset int64) (int64, error) {
	millis := int64(math.MaxInt64)
	err := s.scanIndex(s.stored, offset-1, func(entry indexEntry) bool {
		millis = entry.runs[len(entry.runs)-1].time / int64(time.Millisecond)
		return false
	})
	return millis, err
}

// blocks divides a range among the blocks of a level.
func (s *timeSearch) blocks(level int, within searchRange) ([]timeBounds, error) {
	var blocks []timeBounds
	for from := within.from; from < within.to; {
		block := s.timeBlockAt(level, from)
		bounds, err := s.boundsOf(block)
		if err != nil {
			return nil, err
		}
		bounds.searchRange = searchRange{from, min(block.end(), within.to)}
		blocks = append(blocks, bounds)
		from = block.end()
	}
	return blocks, nil
}

func (s *timeSearch) boundsOf(block timeBlock) (timeBounds, error) {
	noTimestamps := timeBounds{highest: -1, hasAppendTimes: true}
	anything := timeBounds{highest: math.MaxInt64}
	if s.useAppendTime {
		return noTimestamps, nil
	}
	if block.start() < s.trustedFrom {
		return anything, nil
	}
	value, err := s.stored.Get(s.timeKey(block))
	if value == nil {
		return noTimestamps, err
	}
	d := core.Decode(value)
	summary := timeSummary{highest: d.Int(), count: d.Int()}
	if !d.OK() {
		return anything, nil
	}
	return timeBounds{highest: summary.highest, hasAppendTimes: summary.count < block.size}, nil
}

// scan visits the messages in a range, until visit returns false.
func (s *timeSearch) scan(ctx context.Context, within searchRange, visit func(offset, millis int64) bool) error {
	defer s.scans.BeginScan(s.log.engine.limits).Release()
	var batchErr error
	err := s.scanIndex(s.stored, within.from, func(entry indexEntry) bool {
		if entry.runs[0].offset >= within.to || ctx.Err() != nil {
			return false
		}
		var batch *core.Batch
		batch, batchErr = s.stored.Batch(entry.batch)
		if batchErr != nil {
			return false
		}
		for message := range entry.messages {
			if message.offset < within.from {
				continue
			}
			if message.offset >= within.to || !visit(message.offset, s.timeOf(batch, message)) {
				return false
			}
		}
		return true
	})
	if ctx.Err() != nil {
		return store.Interrupted(ctx)
	}
	return cmp.Or(err, batchErr)
}

func (s *timeSearch) timeOf(batch *core.Batch, message run) int64 {
	timestamp, given := batch.Record(message.record).Fields.Number(core.FieldTimestamp)
	if given && !s.useAppendTime {
		return timestamp
	}
	return message.time / int64(time.Millisecond)
}
