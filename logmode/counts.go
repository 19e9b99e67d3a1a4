package logmode

import (
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// Counts returns the log's staged contents and its traffic. Messages read are counted since the server started.
func (l *Log) Counts() (api.Counts, api.Flow) {
	counts := api.Counts{Groups: int64(l.groups.Len()), Partitions: int64(len(l.partitions))}
	flow := api.Flow{Out: l.served.Load()}
	for _, p := range l.partitions {
		counts.Messages += p.staged.messages
		counts.Bytes += p.staged.bytes
		flow.In += p.staged.latest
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
		for _, gp := range g.partitions {
			lag += g.lagOf(gp)
		}
		for index := len(g.partitions); index < len(l.partitions); index++ {
			lag += g.lagOf(&groupPartition{index: index})
		}
		return yield(name, lag)
	})
}

func (g *group) lagOf(gp *groupPartition) int64 {
	e := &g.log.partitions[gp.index].staged
	return max(0, e.stable()-max(gp.committed, e.earliest))
}

// Members counts the members of all the log's groups.
func (l *Log) Members() (count int) {
	l.groups.Scan(func(_ string, g *group) bool {
		count += len(g.members)
		if g.lent {
			count += l.countGuests(g.name)
		}
		return true
	})
	return count
}

// Use tells whether the log is idle. uses grows with each publish and read, and attended is set while somebody is
// reading or is a member of one of its groups.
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

// noteCounts must be called after anything that may change [Log.Counts].
func (l *Log) noteCounts() { l.engine.changes.Note(l, &l.changeMark) }

// TakeChanged returns the logs that have been created, changed, read or deleted since the last call. The first call
// only starts the tracking. It does not need the write lock.
func (e *Engine) TakeChanged() []*Log { return e.changes.Take() }

// IsDeleted reports whether the log has been deleted since it was found. Call it under the write lock.
func (l *Log) IsDeleted() bool { return l.deleted }
