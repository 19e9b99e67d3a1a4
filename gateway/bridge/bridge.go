// Package bridge owns what needs both engines: publishing with deduplication,
// deleting, and the background work that drives the engines' timers.
package bridge

import (
	"errors"
	"time"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/logmode"
)

// How often the background looks for work.
const (
	retentionInterval  = time.Second
	compactionInterval = 5 * time.Second
	dedupSweepInterval = 10 * time.Second
)

// Bridge is both engines on one store. It stops when the store closes.
type Bridge struct {
	Store  *store.Store
	Logs   *logmode.Engine
	Queues *brokermode.Engine
	Limits *core.Limits

	// oldestID holds, for each target that remembers ids, a time that none of them is older than.
	oldestID map[store.ResourceID]int64
}

// Open loads the engines and starts their background work.
func Open(s *store.Store, limits core.Limits) (*Bridge, error) {
	b := &Bridge{Store: s, Limits: &limits, oldestID: map[store.ResourceID]int64{}}
	err := s.Do(func(tx *store.Tx) (err error) {
		if b.Logs, err = logmode.Open(tx, s, b.Limits); err != nil {
			return err
		}
		if b.Queues, err = brokermode.Open(tx, s, b.Limits); err != nil {
			return err
		}
		for target := range b.dedupTargets {
			b.oldestID[target.id] = 0
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	b.drive(b.Queues.Tick, b.Queues.Earlier())
	b.drive(b.Logs.Tick, b.Logs.Earlier())
	s.Every(retentionInterval, nil, b.Logs.Retain)
	s.Every(compactionInterval, b.Logs.CompactWanted(), b.Logs.Compact)
	s.Every(dedupSweepInterval, nil, b.ForgetOldIDs)
	return b, nil
}

// drive gives an engine a turn whenever it has asked for one.
func (b *Bridge) drive(tick func(*store.Tx) time.Duration, earlier store.Signal) {
	b.Store.Schedule(0, earlier, func() (next time.Duration, err error) {
		_, err = b.Store.Update(func(tx *store.Tx) error {
			next = tick(tx)
			return nil
		})
		return next, err
	})
}

// Tidy does now all that the background would get to.
func (b *Bridge) Tidy() error {
	return errors.Join(b.Logs.Retain(), b.Logs.Compact(), b.ForgetOldIDs(), b.Store.Reclaim())
}

// DeleteLog removes a log.
func (b *Bridge) DeleteLog(tx *store.Tx, request *api.DeleteRequest) (*api.Deleted, error) {
	l, err := b.Logs.Find(request.Name)
	if err != nil {
		return nil, err
	}
	l.Delete(tx)
	delete(b.oldestID, l.ID)
	return &api.Deleted{Deleted: l.Name}, nil
}

// DeleteQueue removes a queue.
func (b *Bridge) DeleteQueue(tx *store.Tx, request *api.DeleteRequest) (*api.Deleted, error) {
	q, err := b.Queues.Find(request.Name)
	if err != nil {
		return nil, err
	}
	q.Delete(tx)
	delete(b.oldestID, q.ID)
	return &api.Deleted{Deleted: q.Name}, nil
}
