package logmode

import (
	"github.com/tandem-mq/tandem/core/store"
)

// appendTime is the time for new messages. Seeks and retention need times that never fall, so
// after the clock has been set back it stays at that of the log's newest message until the clock gets there.
func (l *Log) appendTime(tx *store.Tx) int64 {
	if l.newest == 0 && tx.Now() < tx.HighestTime() {
		for _, p := range l.partitions {
			l.newest = max(l.newest, p.lastTime(tx))
		}
	}
	l.newest = max(l.newest, tx.Now())
	return l.newest
}

// lastTime is the time of the partition's last stored message, or 0. It bisects, as compaction may have left a gap at the end.
func (p *partition) lastTime(tx *store.Tx) (time int64) {
	low, high := p.staged.earliest, p.staged.latest
	for from := high - 1; low < high; from = low + (high-low)/2 {
		var found []byte
		tx.Scan(p.key(tableRefs), p.key(tableRefs, uint64(from)), func(_ string, value []byte) bool {
			found = value
			return false
		})
		// A damaged entry is for readers to report.
		if r, err := decodeRef(found); err == nil && r.last() >= from {
			low, time = r.last()+1, r.runs[len(r.runs)-1].time
		} else {
			high = from
		}
	}
	return time
}
