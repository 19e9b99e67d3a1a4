package store

import (
	"errors"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// Drop deletes the keys in the range [from, to) in the background, and releases their batches. It stages a single
// sweep marker, however many keys there are. The caller must never read or write that range again.
func (tx *Tx) Drop(from, to string) {
	tx.Insert(Key(schema.ShardResource, 0, schema.TableSweep, uint64(tx.NewID())), schema.EncodeRange(from, to))
	tx.OnDurable(tx.store.sweepWanted.Send)
}

// DropResource drops all of a resource's keys.
func (tx *Tx) DropResource(id ResourceID) { tx.Drop(Key(id, 0, 0), Key(id+1, 0, 0)) }

// sweep deletes the ranges of the sweep markers, oldest first, a limited number of keys per entry. It stops after the
// markers that existed when it began, so that a stream of new ones cannot hold up other work.
func (s *Store) sweep() error {
	snapshot := s.Snapshot()
	value, err := snapshot.Get(Key(schema.ShardResource, 0, schema.TableLastID))
	snapshot.Close()
	if err != nil {
		return err
	}
	lastID := core.Decode(value)
	newest := Key(schema.ShardResource, 0, schema.TableSweep, lastID.Uint())

	for {
		step, err := s.planSweep()
		if err != nil || len(step.markers) == 0 {
			return err
		}
		if err := s.Do(step.apply); err != nil {
			return err
		}
		last := step.markers[len(step.markers)-1]
		s.sweepFrom = last
		if step.rest == nil {
			s.sweepFrom = After(last)
		}
		if s.sweepFrom > newest {
			return nil
		}
	}
}

// sweepStep is the deletions of one entry.
type sweepStep struct {
	markers []string
	// rest is the new range of the last marker, if it is not finished.
	rest []byte
	// keys maps each key to the batch that it holds, or to 0. Ranges may overlap; a key goes once.
	keys map[string]BatchID
}

// planSweep reads the next step's keys without the write lock. That is safe because nothing else writes a dropped
// range, and each step is synced before the next is planned.
func (s *Store) planSweep() (*sweepStep, error) {
	snapshot := s.Snapshot()
	defer snapshot.Close()
	step := &sweepStep{keys: map[string]BatchID{}}
	var inner error
	prefix := Key(schema.ShardResource, 0, schema.TableSweep)
	err := snapshot.Scan(prefix, s.sweepFrom, func(marker string, value []byte) bool {
		from, to, ok := schema.DecodeRange(value)
		if !ok {
			inner = Damagef("a sweep marker is damaged")
			return false
		}

		step.markers = append(step.markers, marker)
		inner = snapshot.Scan(schema.CommonPrefix(from, to), from, func(key string, value []byte) bool {
			if key >= to {
				return false
			}
			if len(step.keys) >= core.SweepKeys {
				step.rest = schema.EncodeRange(key, to)
				return false
			}
			step.keys[key] = 0
			if schema.IsHolder(key) {
				step.keys[key] = HeldBatch(value)
			}
			return true
		})
		return inner == nil && step.rest == nil && len(step.markers) < core.SweepKeys
	})
	return step, errors.Join(err, inner)
}

func (step *sweepStep) apply(tx *Tx) error {
	for key, batch := range step.keys {
		tx.Delete(key)
		if batch != 0 {
			tx.Release(batch)
			tx.NoteDeadRecords(batch)
		}
	}
	for i, marker := range step.markers {
		if i == len(step.markers)-1 && step.rest != nil {
			tx.Put(marker, step.rest)
		} else {
			tx.Delete(marker)
		}
	}
	return nil
}
