package brokermode

import (
	"errors"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/runlist"
)

// bytesToRead is the memory that readPicks needs.
func bytesToRead(picks []pick) int {
	bytes := 0
	for i := range picks {
		bytes += picks[i].bytes + len(picks[i].Notes)
	}
	return runlist.BytesFor(len(picks), bytes)
}

// readPicks reads the records into a reservation of at least bytesToRead. Messages that were removed
// meanwhile are left out. So are damaged ones, whose error it returns only if it has nothing else.
// goOn is given the index of each pick that cannot be read, and says whether to read those after it.
func (e *Engine) readPicks(snapshot *store.Snapshot, picks []pick, reserved *memory.Reservation, goOn func(int) bool) (api.Messages, error) {
	if len(picks) == 0 {
		return api.Messages{}, nil
	}
	defer reserved.BeginScan(e.limits).Release()
	var list runlist.List
	var damage error
	for i, p := range picks {
		batch, err := snapshot.Batch(p.batch)
		if errors.Is(err, store.ErrGone) {
			continue
		}
		if err != nil {
			damage = core.AsError(err).In("seqs %d to %d of queue %q", p.First, p.First+int64(p.Count)-1, p.Source)
			if !goOn(i) {
				break
			}
			continue
		}
		p.Records = batch.Slice(p.record, p.record+p.Count)
		list.Add(batch, p.Run)
		if !reserved.Cover(list.Bytes()) {
			list.Copy()
		}
	}
	runs := list.Finish()
	reserved.Set(list.Bytes())
	if len(runs) > 0 {
		damage = nil
	}
	return api.Messages{Runs: runs}, damage
}
