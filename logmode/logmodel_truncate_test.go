package logmode

import (
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// remove takes messages from the start of their partitions.
func (x *logModel) remove(goes func(*stored) bool) (gone []*stored) {
	gone = x.matching(func(m *stored) bool { return goes(m) && x.isVisible(m) })
	x.messages = x.matching(func(m *stored) bool { return !slices.Contains(gone, m) })
	for _, m := range gone {
		x.ranges[m.partition].Earliest = m.offset + 1
	}
	return gone
}

func (x *logModel) retain(*rapid.T) {
	x.must(x.engine.Retain())
	if age := x.settings.MaxAge; age != nil {
		isExpired := func(m *stored) bool { return x.clock.Wall().Sub(m.time) >= time.Duration(*age) }
		x.remove(isExpired)
		for p := range x.ranges {
			if kept := x.kept(p); kept != nil && isExpired(kept) {
				x.ranges[p].Earliest = kept.offset + 1
			}
		}
	}
	if x.settings.MaxBytes == nil {
		return
	}
	// Messages of one time may go in any order, so the model checks the log's choice and then follows it.
	stats, most := x.describe().Stats, int64(*x.settings.MaxBytes)
	gone := x.remove(func(m *stored) bool { return m.offset < stats.Partitions[m.partition].Earliest })
	for p, r := range stats.Partitions {
		if r.Stable != nil && r.Earliest == *r.Stable {
			x.ranges[p].Earliest = r.Earliest // it wanted more, and so may have crossed a gap
		}
	}
	// The last message of a partition stays unless another is newer.
	mayGo := func(m *stored) bool {
		return slices.ContainsFunc(x.messages, func(other *stored) bool {
			return other.time.After(m.time) || other.partition == m.partition && other.offset > m.offset
		})
	}
	if stats.Bytes > most && !x.isHeld() && slices.ContainsFunc(x.messages, mayGo) {
		x.Fatalf("%d bytes are left, and max_bytes is %d", stats.Bytes, most)
	}
	if len(gone) == 0 {
		return
	}
	if i := slices.IndexFunc(gone, func(m *stored) bool { return !mayGo(m) }); i >= 0 {
		x.Fatalf("%v went, although no message is newer", gone[i].address)
	}
	last := gone[len(gone)-1]
	if left := x.matching(x.isVisible); len(left) > 0 && left[0].time.Before(last.time) {
		x.Fatalf("%v went before the older %v", last.address, left[0].address)
	}
	hadToGo := func(m *stored) bool { return m.time.Equal(last.time) && stats.Bytes+int64(m.size) > most }
	if !slices.ContainsFunc(gone, hadToGo) {
		x.Fatalf("%v went, although it fits beside %d bytes", last.address, stats.Bytes)
	}
}

func (x *logModel) truncateSome(t *rapid.T) {
	// Truncating one partition could take a moved key's newest message and leave an older one.
	moved := slices.ContainsFunc(x.messages, func(m *stored) bool {
		return m.Key != nil && m.partition != partitionOf(m.Key, len(x.ranges))
	})
	if moved || rapid.Bool().Draw(t, "by time") {
		x.truncateByTime(x.drawTime(t))
		return
	}
	r := &x.ranges[x.drawPartition(t)]
	before := rapid.Int64Range(max(0, r.Earliest-1), r.Latest+1).Draw(t, "before")
	answer, err := x.truncate(api.AtOffset(before), &r.Partition)
	x.wantKind(err, core.OffsetOutOfRange, before > r.Latest)
	if err == nil {
		x.wantDone(answer, x.remove(func(m *stored) bool { return m.partition == r.Partition && m.offset < before }))
		r.Earliest = max(r.Earliest, min(before, x.stable(r.Partition)))
	}
}

func (x *logModel) truncateByTime(before time.Time) {
	answer, err := x.truncate(api.AtTime(before), nil)
	x.must(err)
	x.wantDone(answer, x.remove(func(m *stored) bool { return m.time.Before(before) }))
	// The new earliest offset may lie anywhere in a gap that compaction left.
	for p, r := range answer.Partitions {
		x.ranges[p].Earliest = max(x.ranges[p].Earliest, r.Earliest)
	}
}

func (x *logModel) wantDone(answer *api.Truncated, gone []*stored) {
	if answer.Done != int64(len(gone)) {
		x.Fatalf("truncate counted %d messages, want %d", answer.Done, len(gone))
	}
}
