package store

import (
	"errors"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/damage"
	"github.com/tandem-mq/tandem/core/store/internal/kv"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
	"github.com/tandem-mq/tandem/internal/remedy"
)

// ErrGone is returned for a batch that has no references in the snapshot.
var ErrGone = errors.New("the batch has been released")

// Snapshot is the store as of one synced entry. It pins segments until it is
// closed, so do not hold one while waiting for a client.
type Snapshot struct {
	store *Store
	view  kv.View
}

// Snapshot returns a view of all that is synced now. The caller must close it.
func (s *Store) Snapshot() *Snapshot {
	s.durableMu.Lock()
	defer s.durableMu.Unlock()
	s.durable.Base.Snapshots.Add(1)
	return &Snapshot{store: s, view: s.durable}
}

// Snapshot returns all that is on disk now, which matches what OnDurable has reported so far.
func (tx *Tx) Snapshot() *Snapshot { return tx.store.Snapshot() }

// Close releases the snapshot. It must be called exactly once.
func (s *Snapshot) Close() { s.view.Base.Snapshots.Add(-1) }

// Get returns a key's value, or nil. The value must not be changed.
func (s *Snapshot) Get(key string) ([]byte, error) { return s.view.Get(key) }

// Scan visits in order the keys that have the prefix and are not before from, until visit returns false.
func (s *Snapshot) Scan(prefix, from string, visit func(key string, value []byte) bool) error {
	return s.view.Scan(prefix, from, visit)
}

// Batch returns a batch, verified. Its memory is shared, and stays valid after Close.
func (s *Snapshot) Batch(id BatchID) (*core.Batch, error) {
	batch, live := s.store.cache.get(id, s.view.Index)
	if live {
		return batch, nil
	}

	l, err := s.view.Locate(uint64(id))
	if err == nil && l.Refs == 0 {
		return nil, ErrGone
	}
	if err == nil && batch == nil {
		batch, err = s.store.readBatch(id, l)
	}
	if err != nil {
		return nil, s.store.errUnreadable(err)
	}
	s.store.cache.put(id, s.view.Index, batch)
	return batch, nil
}

func (s *Store) noteDamage() {
	if s.opts.OnDamage != nil {
		s.opts.OnDamage()
	}
}

// errUnreadable logs why a batch cannot be read, and returns the error for the client.
func (s *Store) errUnreadable(cause error) error {
	s.opts.Logger.Error("stored messages cannot be read", "error", cause)
	if !IsDamage(damage.MarkLostBytes(cause)) {
		return core.Errorf(core.Internal, "stored messages cannot be read at present: %v; "+
			"mend the cause on the server, and try again", cause)
	}
	s.noteDamage()
	return core.Errorf(core.Damaged, "stored messages cannot be read, so they are not served: %v; "+
		"check the disk, stop the server, and %v", cause, remedy.Check{}).Suggest(remedy.Check{})
}

// readBatch reads a batch from its segment, bypassing the cache.
func (s *Store) readBatch(id BatchID, l schema.Location) (*core.Batch, error) {
	data, err := s.segments.ReadBatch(uint64(id), l.Segment, l.Offset, l.Bytes)
	if err != nil {
		return nil, err
	}
	return s.codec.Open(data, l)
}

// BatchUse is a stored batch's size and reference count.
type BatchUse struct {
	// Bytes is the size as stored.
	Bytes int
	// References is 0 for a batch that is gone.
	References int
}

// Use returns a batch's size and reference count, so that a holder can tell how much space it keeps alive.
func (s *Snapshot) Use(id BatchID) (BatchUse, error) {
	l, err := s.view.Locate(uint64(id))
	return BatchUse{Bytes: l.Bytes, References: l.Refs}, err
}
