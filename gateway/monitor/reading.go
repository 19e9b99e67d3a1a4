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

// These limit one hold of the write lock: how many resources are counted, or how many queues are described in full.
const (
	countsPerLock  = 512
	detailsPerLock = 32
)

// reading is the counts of one log or queue at one moment.
type reading struct {
	name string
	id   store.ResourceID
	api.Counts
	flow api.Flow
	// members counts the members of a log's groups. A queue's consumers cost more to count, and are left to describe.
	members            int
	temporary, deleted bool
}

func readLog(l *logmode.Log) reading {
	counts, flow := l.Counts()
	return reading{
		name: l.Name, id: l.ID, Counts: counts, flow: flow, members: l.Members(),
		temporary: l.Settings.IdleTimeout != nil, deleted: l.IsDeleted(),
	}
}

func readQueue(q *brokermode.Queue) reading {
	counts, flow := q.Counts()
	return reading{
		name: q.Name, id: q.ID, Counts: counts, flow: flow,
		temporary: q.Settings.IdleTimeout != nil, deleted: q.IsDeleted(),
	}
}

// work is the cost of taking the reading, in the unit of countsPerLock.
func (r *reading) work() int64 { return 1 + r.Partitions*(1+r.Groups)/16 }

// readAll reads every resource of a kind, in name order, in short holds of the write lock.
func (m *Monitor) readAll(kind string) (readings []reading, err error) {
	for more := true; more && err == nil; {
		from := ""
		work := int64(0)
		more = false
		if len(readings) > 0 {
			from = readings[len(readings)-1].name + "\x00"
		}
		take := func(r reading) bool {
			readings = append(readings, r)
			work += r.work()
			more = work >= countsPerLock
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

// describe calls use, under the write lock, with the full description of each named queue that still exists.
func (m *Monitor) describe(names []string, use func(api.Queue)) error {
	for some := range slices.Chunk(names, detailsPerLock) {
		// Describing a queue runs its timers, which may change it, so this needs Update.
		_, err := m.bridge.Store.Update(func(tx *store.Tx) error {
			for _, name := range some {
				if q, err := m.bridge.Queues.Find(name); err == nil {
					use(q.Describe(tx))
				}
			}
			return nil
		})
		if errors.Is(err, core.DiskFull) {
			return nil // the other numbers are needed most when the disk is full
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *Monitor) find(kind, name string) (id store.ResourceID, err error) {
	if err := core.CheckQueueName(name); err != nil {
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
