package monitor

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// kindHistory is the history of all logs, or of all queues. A sample reads only those that have changed,
// since a point holds until the next.
type kindHistory struct {
	byID map[store.ResourceID]*series
	sum  series
	// total is the sum of all resources' last counts, and points the number of points in all their series.
	total  api.Counts
	points int
	// revisits has the step at which a series must be updated even if its resource does not change:
	// first to set its rates to zero, and later to drop its old points.
	revisits store.Deadlines[store.ResourceID, int32]
}

// record gives the steps from first to last the same values, since a late sample cannot tell them apart.
// perSecond turns a count since the last sample into a rate.
func (k *kindHistory) record(readings []reading, first, last int32, perSecond float64) {
	overLimit := k.points > core.HistoryPoints
	oldest := last - historySteps
	var in, out float64
	put := func(id store.ResourceID, s *series, v values) {
		k.points -= len(s.points)
		s.record(first, v, oldest)
		if overLimit {
			s.downsample(core.HistoryPoints / len(k.byID))
		}
		k.points += len(s.points)
		switch {
		case v[columnIn] != 0 || v[columnOut] != 0:
			k.revisits.Set(id, last+1)
		case len(s.points) > 1:
			k.revisits.Set(id, max(last+1, s.points[len(s.points)-1].step+historySteps))
		default:
			k.revisits.Remove(id)
		}
	}

	for _, r := range readings {
		if r.deleted {
			k.forget(r.id)
			continue
		}
		s := k.byID[r.id]
		if s == nil {
			s = &series{}
			k.byID[r.id] = s
		}
		inRate := float64(r.flow.In-s.flow.In) * perSecond
		outRate := float64(r.flow.Out-s.flow.Out) * perSecond
		in += inRate
		out += outRate
		addCounts(&k.total, s.counts, -1)
		addCounts(&k.total, r.Counts, 1)
		s.flow = r.flow
		s.counts = r.Counts
		put(r.id, s, valuesOf(r.Counts, inRate, outRate))
	}

	for {
		id, ok := k.revisits.TakeDue(last)
		if !ok {
			break
		}
		s := k.byID[id]
		put(id, s, valuesOf(s.counts, 0, 0))
	}

	k.sum.record(first, valuesOf(k.total, in, out), oldest)
}

func (k *kindHistory) forget(id store.ResourceID) {
	if s := k.byID[id]; s != nil {
		addCounts(&k.total, s.counts, -1)
		k.points -= len(s.points)
		k.revisits.Remove(id)
		delete(k.byID, id)
	}
}

// readChanged reads the logs and the queues that have changed since the last sample, or all for the first.
func (m *Monitor) readChanged() (logs, queues []reading, err error) {
	// Taken first, so that what changes during the reading is read again next time.
	changedLogs := m.bridge.Logs.TakeChanged()
	changedQueues := m.bridge.Queues.TakeChanged()
	if m.step < 0 {
		logs, err = m.readAll(api.KindLogs)
		if err == nil {
			queues, err = m.readAll(api.KindQueues)
		}
		return logs, queues, err
	}

	logs, err = readEach(m, changedLogs, readLog)
	if err == nil {
		queues, err = readEach(m, changedQueues, readQueue)
	}
	return logs, queues, err
}

// readEach reads the given resources, in short holds of the write lock.
func readEach[R any](m *Monitor, resources []R, read func(R) reading) (readings []reading, err error) {
	readings = slices.Grow(readings, len(resources))
	for len(readings) < len(resources) && err == nil {
		_, err = m.bridge.Store.Inspect(func(*store.Tx) error {
			for work := int64(0); work < countsPerLock && len(readings) < len(resources); {
				r := read(resources[len(readings)])
				readings = append(readings, r)
				work += r.work()
			}
			return nil
		})
	}
	return readings, err
}
