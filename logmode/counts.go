package logmode

import (
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// Counts is the log's staged contents and its traffic. Reads count since the server started.
func (l *Log) Counts() (api.Counts, api.Flow) {
	counts, flow := api.Counts{Groups: int64(l.groups.Len()), Partitions: int64(len(l.partitions))}, api.Flow{Out: l.served.Load()}
	for _, p := range l.partitions {
		counts.Messages, counts.Bytes, flow.In = counts.Messages+p.staged.messages, counts.Bytes+p.staged.bytes, flow.In+p.staged.latest
	}
	for _, lag := range l.Lags {
		counts.Backlog += lag
	}
	return counts, flow
}

// Lags yields each group's name and lag.
func (l *Log) Lags(yield func(group string, lag int64) bool) {
	l.groups.Scan(func(name string, g *group) bool {
		var lag int64
		for _, s := range g.slots {
			lag += g.lagOf(s)
		}
		for index := len(g.slots); index < len(l.partitions); index++ {
			lag += g.lagOf(&slot{index: index})
		}
		return yield(name, lag)
	})
}

func (g *group) lagOf(s *slot) int64 {
	e := &g.log.partitions[s.index].staged
	return e.latest - max(s.committed, e.earliest)
}

// Members counts the members of all the log's groups.
func (l *Log) Members() (count int) {
	l.groups.Scan(func(_ string, g *group) bool {
		count += len(g.members)
		return true
	})
	return count
}

// Use returns a number that grows with each publish and read, and whether somebody reads now or is a member of a group.
func (l *Log) Use() (uses int64, attended bool) {
	uses = l.reads.Load()
	for _, p := range l.partitions {
		uses += p.staged.latest
	}
	return uses, l.reading.Load() > 0 || l.Members() > 0
}

func (l *Log) beginRead() {
	l.reads.Add(1)
	l.reading.Add(1)
}

func (l *Log) endRead() {
	l.used.Stamp()
	l.reading.Add(-1)
	l.noteCounts()
}

// LastUse is when the log last had a publish, a reader or a member of a group.
func (l *Log) LastUse() *store.LastUse { return &l.used }

// noteCounts follows anything that may change [Log.Counts].
func (l *Log) noteCounts() { l.engine.changes.Note(l, &l.changeMark) }

// TakeChanged returns the logs that have been made, changed, read or deleted since the last call. It needs no turn.
// The first call only starts the count.
func (e *Engine) TakeChanged() []*Log { return e.changes.Take() }

// IsDeleted is for a log that was found in an earlier turn.
func (l *Log) IsDeleted() bool { return l.deleted }
