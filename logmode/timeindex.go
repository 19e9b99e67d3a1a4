package logmode

import (
	"cmp"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// This file keeps the time index, by which a message is found from the time that its producer gave it (timesearch.go).
//
// Append times never fall, so the partition's own index finds them by bisection. Producers' times come in any order.
// For those, the offsets are divided into blocks of a fixed size, and the time index has a summary of each block: the
// highest producer's time in it, and how many of its messages have such a time. A search reads only the blocks whose
// summaries allow a match. A second level sums up much larger blocks, so that few summaries are read too.
//
// A summary is an upper bound, and so stays true when compaction, truncation or an abort removes messages. Because it
// is of one block and not of all so far, a single time far in the future slows no search beyond the blocks
// of its own batch.
//
// Appends store two keys for a block, however many journal entries fill it:
//
//   - The block's first timestamp stores an empty value, which says that anything may be in the block.
//   - The first timestamp after the block replaces that with the summary, which was kept in memory.
//
// A block without a key therefore has no timestamps, and a log that never sees one stores nothing. A restart loses the
// summaries in memory. Their blocks keep the empty value for good, which costs a search one small block's messages.

// The tables of the time index, for each partition.
const (
	tableTimes store.Table = 0x25 // by level, then block
	// tableTimesFrom has one key, which only a repair stores: the offset before which summaries may be missing.
	tableTimesFrom store.Table = 0x26
)

const timeLevels = 2

// timeBlockBits is the base-2 logarithm of the offsets in a block of the first level, and of the blocks in one of the
// next. It is part of the format.
const timeBlockBits = 10

// timeBlock is a block of offsets. Level 0 has the smallest.
type timeBlock struct {
	level        int
	number, size int64
}

func (p *partition) timeBlockAt(level int, offset int64) timeBlock {
	bits := cmp.Or(p.log.engine.smallTimeBlockBits, timeBlockBits) * (level + 1)
	return timeBlock{level: level, number: offset >> bits, size: 1 << bits}
}

func (b timeBlock) start() int64 { return b.number * b.size }
func (b timeBlock) end() int64   { return b.start() + b.size }

func (p *partition) timeKey(b timeBlock) string {
	return p.key(tableTimes, uint64(b.level), uint64(b.number))
}

// timeSummary sums up the timestamps that were appended to a block.
type timeSummary struct {
	// highest is in Unix milliseconds.
	highest, count int64
}

// openTimeBlock is the block of a level that got the partition's last timestamp.
type openTimeBlock struct {
	timeSummary
	// end is the offset after the block, or 0 if there has been no timestamp since the server started.
	end int64
	// isPartial is set if the summary lacks timestamps from before the server started.
	isPartial bool
}

// timeIndex is the part of a partition's time index that is in memory.
type timeIndex struct{ open [timeLevels]openTimeBlock }

// noteTimestamp is called for each appended record of a batch that uses core.FieldTimestamp.
func (p *partition) noteTimestamp(tx *store.Tx, record core.Record, offset int64) {
	timestamp, given := record.Fields.Number(core.FieldTimestamp)
	if given {
		p.noteTimestamps(tx, timestamp, offset, offset+1)
	}
}

// noteTimestamps records that each offset from first up to end has a timestamp, and that none is above highest.
func (p *partition) noteTimestamps(tx *store.Tx, highest, first, end int64) {
	for level := range p.times.open {
		open := &p.times.open[level]
		for offset := first; offset < end; offset = open.end {
			if offset >= open.end {
				p.beginTimeBlock(tx, p.timeBlockAt(level, offset))
			}
			open.highest = max(open.highest, highest)
			open.count += min(end, open.end) - offset
		}
	}
}

// beginTimeBlock stores the summary of the level's open block, and opens another.
func (p *partition) beginTimeBlock(tx *store.Tx, block timeBlock) {
	open := &p.times.open[block.level]
	// The key of a block that has been truncated is being dropped, and must not be written again.
	if open.end > p.staged.earliest && !open.isPartial {
		summary := core.AppendUvarints(nil, uint64(open.highest), uint64(open.count))
		tx.Put(p.timeKey(p.timeBlockAt(block.level, open.end-1)), summary)
	}
	isPartial := open.end == 0 && tx.Get(p.timeKey(block)) != nil
	*open = openTimeBlock{end: block.end(), isPartial: isPartial}
	tx.Put(p.timeKey(block), []byte{})
}

// staleTimeKeys returns the ranges of keys whose blocks end by the cursor's next offset. It leaves out a range that
// has no keys, so that truncating a log without timestamps stores nothing for them.
func (pc *partitionCursor) staleTimeKeys(snapshot *store.Snapshot) (ranges [][2]string, err error) {
	for level := 0; level < timeLevels && err == nil; level++ {
		from := pc.timeKey(pc.timeBlockAt(level, pc.extent.earliest))
		to := pc.timeKey(pc.timeBlockAt(level, pc.next))
		if from == to {
			break
		}
		err = snapshot.Scan(pc.key(tableTimes, uint64(level)), from, func(key string, _ []byte) bool {
			if key < to {
				ranges = append(ranges, [2]string{from, to})
			}
			return false
		})
	}
	return ranges, err
}

// distrustTimes is a step of a repair, after which any key may be missing or stale. Searches then read all the
// messages that the partition has now, until retention removes them.
func (p *partition) distrustTimes(v *store.Survey) error {
	if v.Format() < store.WideFormat {
		return nil // no message has a timestamp
	}
	v.Set(p.key(tableTimesFrom), core.AppendUvarints(nil, uint64(p.staged.latest)))
	return v.Clear(p.key(tableTimes))
}
