package monitor

import (
	"cmp"
	"errors"
	"slices"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/logmode"
)

// What one turn of the writer is held for: resources counted, or queues described in full.
const (
	countsInOneTurn  = 512
	detailsInOneTurn = 32
)

// reading is one log or queue as a survey found it.
type reading struct {
	name string
	id   store.ResourceID
	api.Counts
	flow api.Flow
	// members is a log's. A queue's consumers cost more, and are left to describe.
	members            int
	temporary, deleted bool
}

func readLog(l *logmode.Log) reading {
	counts, flow := l.Counts()
	return reading{l.Name, l.ID, counts, flow, l.Members(), l.Settings.IdleTimeout != nil, l.IsDeleted()}
}

func readQueue(q *brokermode.Queue) reading {
	counts, flow := q.Counts()
	return reading{q.Name, q.ID, counts, flow, 0, q.Settings.IdleTimeout != nil, q.IsDeleted()}
}

// work is what the reading took, in the unit of countsInOneTurn.
func (r *reading) work() int64 { return 1 + r.Partitions*(1+r.Groups)/16 }

// survey counts every resource of a kind, by name, in short turns.
func (m *Monitor) survey(kind string) (readings []reading, err error) {
	for more := true; more && err == nil; {
		from, work := "", int64(0)
		more = false
		if len(readings) > 0 {
			from = readings[len(readings)-1].name + "\x00"
		}
		take := func(r reading) bool {
			readings, work = append(readings, r), work+r.work()
			more = work >= countsInOneTurn
			return !more
		}
		_, err = m.bridge.Store.Inspect(func(*store.Tx) error {
			if kind == api.KindLogs {
				m.bridge.Logs.Ascend(from, func(_ string, l *logmode.Log) bool { return take(readLog(l)) })
			} else {
				m.bridge.Queues.Ascend(from, func(_ string, q *brokermode.Queue) bool { return take(readQueue(q)) })
			}
			return nil
		})
	}
	return readings, err
}

// describe passes on the full description of each of the named queues that still exists.
func (m *Monitor) describe(names []string, use func(api.Queue)) error {
	for some := range slices.Chunk(names, detailsInOneTurn) {
		if _, err := m.bridge.Store.Update(func(tx *store.Tx) error {
			for _, name := range some {
				if q, err := m.bridge.Queues.Find(name); err == nil {
					use(q.Describe(tx))
				}
			}
			return nil
		}); errors.Is(err, core.DiskFull) {
			return nil // describing runs a queue's timers, and the other numbers matter most now
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (m *Monitor) find(kind, name string) (id store.ResourceID, err error) {
	if err := core.CheckName(name); err != nil {
		return 0, err
	}
	ticket, err := m.bridge.Store.Inspect(func(*store.Tx) error {
		if kind == api.KindLogs {
			l, err := m.bridge.Logs.Find(name)
			if err == nil {
				id = l.ID
			}
			return err
		}
		q, err := m.bridge.Queues.Find(name)
		if err == nil {
			id = q.ID
		}
		return err
	})
	return id, cmp.Or(ticket.Wait(), err)
}
