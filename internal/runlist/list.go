// Package runlist collects the messages of an answer, and keeps track of the memory that they keep alive.
package runlist

import (
	"unsafe"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

const (
	runBytes = int(unsafe.Sizeof(api.Run{}))
	// While a list grows, it may keep alive this much more than twice its records.
	slackBytes = 1 << 20
	// A finished list keeps alive at most this many times its records.
	finalFactor = 8
)

// List collects runs, which are sequences of messages that point into stored batches. Pointing saves a copy, but keeps
// a whole batch alive however little of it is used. So when its runs use too little, the list copies their records.
// The zero List is empty.
type List struct {
	runs []api.Run
	// runs[:copied] have memory of their own. ownBytes is its size, plus that of all runs' notes.
	copied, ownBytes int
	// The other runs point into last, the newest batch, and the earlier ones in pinned. Those batches take pinnedBytes,
	// of which the runs use usedBytes.
	pinned                 map[*core.Batch]struct{}
	last                   *core.Batch
	pinnedBytes, usedBytes int
}

// Len is the number of runs.
func (l *List) Len() int { return len(l.runs) }

// Bytes is all the memory that the list keeps alive.
func (l *List) Bytes() int { return l.ownBytes + l.pinnedBytes + cap(l.runs)*runBytes }

// Pins reports whether the list keeps that batch alive already, so that another run of it costs no more memory.
func (l *List) Pins(batch *core.Batch) bool {
	if batch == l.last {
		return true
	}
	_, pinned := l.pinned[batch]
	return pinned
}

// Add appends a run whose records lie in batch.
func (l *List) Add(batch *core.Batch, run api.Run) {
	if !l.Pins(batch) {
		if l.pinnedBytes > 2*l.usedBytes+slackBytes {
			l.Copy()
		}
		l.pin(batch)
	}
	l.runs = api.AppendRun(l.runs, run)
	l.usedBytes += len(run.Records)
	l.ownBytes += len(run.Notes)
}

func (l *List) pin(batch *core.Batch) {
	// Most answers have one batch, and need no map.
	if l.last != nil {
		if l.pinned == nil {
			l.pinned = map[*core.Batch]struct{}{}
		}
		l.pinned[l.last] = struct{}{}
	}
	l.last = batch
	l.pinnedBytes += cap(batch.Data)
}

// Copy gives the records memory of their own, so that the list keeps no batch alive.
func (l *List) Copy() {
	own := make([]byte, 0, l.usedBytes)
	for i := l.copied; i < len(l.runs); i++ {
		start := len(own)
		own = append(own, l.runs[i].Records...)
		l.runs[i].Records = own[start:len(own):len(own)]
	}
	*l = List{runs: l.runs, copied: len(l.runs), ownBytes: l.ownBytes + len(own)}
}

// Finish returns the runs. Bytes then says what they keep alive.
func (l *List) Finish() []api.Run {
	if l.pinnedBytes > finalFactor*l.usedBytes {
		l.Copy()
	}
	return l.runs
}

// BytesFor estimates the memory of a list with that many runs and bytes of records, once they are copied.
func BytesFor(runs, recordBytes int) int { return recordBytes + 2*runs*runBytes }
