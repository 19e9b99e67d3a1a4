package store

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/damage"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// Repacking gives back the space of dead records in batches that are still held.
//
// A holder is a key in a table that [HoldsBatch]. It uses some of its batch's records, and several holders, of
// any logs and queues, may use the same ones. Nothing stored leads from a batch to its holders, since that would
// cost each publish and each ack another key. Instead a round of [Store.Repack] takes these steps:
//
//  1. It takes the candidates: the batches that have lost messages since the last round (candidates.go).
//     After a start, that is every batch.
//  2. For a bounded number of them at a time, it scans the parts of the key space that may hold
//     them (zones.go), and marks the records that any holder uses (mark.go). This reads a snapshot.
//  3. It copies the marked records of each sparse batch to one new batch, and has the engines point
//     the holders at that, in small transactions. The old batch goes with its last reference.
//
// Only step 3 changes anything, and an engine checks each holder again under the write lock. One that has changed
// meanwhile may stay with the old batch, which is then a candidate for the next round.

const (
	// maxRepointed is the most holders that one transaction points at new batches.
	maxRepointed = 1024
	// repackReadBytes is how much is read through one snapshot, which keeps segments from being unlinked.
	repackReadBytes = 64 << 20
)

// Holders is what repacking needs from an engine, which alone knows the format of its keys' values.
type Holders interface {
	// Owns reports whether a key that holds a batch belongs to this engine. It is called without the write lock.
	Owns(key string) bool
	// Records visits the ranges of records that a key's value uses in its batch. It is called without the write lock.
	Records(key string, value []byte, visit func(first, count int)) error
	// Lock keeps the engine's own background work, such as compaction, away from these keys. It is called without the
	// write lock.
	Lock(keys []string) (unlock func(), err error)
	// Repoint makes a key hold the move's new batch, if it still holds the old one and the new one has all its
	// records.
	Repoint(tx *Tx, key string, move *Move)
}

// AddHolders registers an engine for repacking. A batch is never repacked while a key of no registered engine holds
// it.
func (tx *Tx) AddHolders(h Holders) { tx.store.holders = append(tx.store.holders, h) }

// Move is the copy of a batch's live records to a new batch.
type Move struct {
	From, To BatchID
	kept     recordSet
	pack     Packed
}

// Record maps a record's index in the old batch to its index in the new one. It also reports whether all count records
// from there on were copied.
func (m *Move) Record(first, count int) (int, bool) {
	at := m.kept.countBelow(first)
	return at, m.kept.countBelow(first+count)-at == count
}

// Repack writes the live messages of sparse batches to new ones, once for all logs and queues that share them.
// It does nothing while the most that it could gain is small beside what is stored.
func (s *Store) Repack() error {
	s.repackMu.Lock()
	defer s.repackMu.Unlock()
	// What is about to be swept must not be copied.
	s.reclaimMu.Lock()
	err := s.writeError()
	if err == nil {
		err = s.sweep()
	}
	s.reclaimMu.Unlock()
	if err != nil {
		return err
	}

	r := repackRound{store: s}
	var taken candidates
	err = s.Do(func(*Tx) error {
		if s.isWorthRepacking() {
			taken = s.candidates
			s.candidates = candidates{}
			r.holders = s.holders
		}
		return nil
	})
	for left := taken.list(); err == nil && !left.isEmpty(); {
		err = r.repackSome(&left)
	}
	if err != nil {
		s.mu.Lock()
		s.candidates.addAll(taken)
		s.mu.Unlock()
	}
	return errors.Join(err, r.unreadable)
}

// repackRound is the state of one call of Repack.
type repackRound struct {
	store   *Store
	holders []Holders
	// unreadable is the error of the first batch that had to be skipped.
	unreadable error
}

// ownerOf returns the index in holders of the engine that owns a key, or -1.
func (r *repackRound) ownerOf(key string) int {
	return slices.IndexFunc(r.holders, func(h Holders) bool { return h.Owns(key) })
}

// repackSome takes as many candidates from left as can be marked at once, and repacks the sparse ones.
func (r *repackRound) repackSome(left *candidateList) error {
	if err := r.store.AdmitRewrite(); err != nil {
		return err
	}
	marked, err := r.mark(left)
	marked = slices.DeleteFunc(marked, func(b *markedBatch) bool { return !b.hasDeadRecords() })
	for len(marked) > 0 && err == nil {
		var planned []repointing
		planned, marked = r.plan(marked)
		for some := range slices.Chunk(planned, maxRepointed) {
			err = r.repoint(some)
			if err != nil {
				break
			}
		}
		if err == nil {
			err = r.store.writeError()
		}
	}
	return err
}

// repointing is a holder that is to be pointed at a move's new batch.
type repointing struct {
	key  string
	move *Move
}

// plan makes a bounded amount of new batches, and returns the batches that are left for the next call.
func (r *repackRound) plan(batches []*markedBatch) (planned []repointing, rest []*markedBatch) {
	snapshot := r.store.Snapshot()
	defer snapshot.Close()
	read := 0
	written := 0
	for len(batches) > 0 && read < repackReadBytes && written < moveBytes && len(planned) < maxRepointed {
		b := batches[0]
		batches = batches[1:]
		read += b.Bytes
		move, err := r.store.planMove(snapshot, b)
		if err != nil {
			r.skip(b.id, err)
		}
		if move == nil {
			continue
		}
		written += cap(move.pack.data)
		for _, key := range b.holders {
			planned = append(planned, repointing{key, move})
		}
	}
	return planned, batches
}

// skip handles a batch that cannot be read. A damaged one is left alone until it next loses a message. Any other
// fault may be temporary, so the next round tries again.
func (r *repackRound) skip(id BatchID, cause error) {
	s := r.store
	if r.unreadable == nil {
		r.unreadable = fmt.Errorf("batch %d keeps its space, because it cannot be read: %w", id, cause)
	}
	if IsDamage(damage.MarkLostBytes(cause)) {
		s.noteDamage()
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.candidates.add(id)
}

// planMove copies a batch's live records. It returns nil if the batch is gone or not sparse. It bypasses the cache, so
// as not to evict what consumers need.
func (s *Store) planMove(snapshot *Snapshot, b *markedBatch) (*Move, error) {
	l, err := snapshot.view.Locate(uint64(b.id))
	if err != nil || l.Refs == 0 {
		return nil, err
	}
	batch, err := s.readBatch(b.id, l)
	if err != nil {
		return nil, err
	}

	live := 0
	for record := range b.live.all {
		live += batch.Size(record)
	}
	// For a compressed batch, assume that all records compress equally well.
	liveStored := int64(live) * int64(l.Bytes) / int64(len(batch.Data))
	if !isSparseWith(b.Location, int(liveStored)) {
		return nil, nil
	}

	records := make([]byte, 0, live)
	for record := range b.live.all {
		records = append(records, batch.Slice(record, record+1)...)
	}
	pack := s.Pack(records, b.live.countBelow(b.Records), l.Encoding == schema.Zstandard)
	return &Move{From: b.id, kept: b.live, pack: pack}, nil
}

// repoint moves some holders in one entry.
func (r *repackRound) repoint(planned []repointing) error {
	if err := r.store.AdmitRewrite(); err != nil {
		return err
	}

	keys := make([][]string, len(r.holders))
	for _, p := range planned {
		owner := r.ownerOf(p.key)
		keys[owner] = append(keys[owner], p.key)
	}
	for owner, h := range r.holders {
		unlock, err := h.Lock(keys[owner])
		if err != nil {
			return err
		}
		defer unlock()
	}

	return r.store.Do(func(tx *Tx) error {
		var move *Move
		for _, p := range planned {
			if p.move != move {
				move = p.move
				move.stage(tx)
			}
			r.holders[r.ownerOf(p.key)].Repoint(tx, p.key, move)
		}
		return nil
	})
}

// stage adds the new batch, unless an earlier transaction has added it and it is still held.
func (m *Move) stage(tx *Tx) {
	if m.To == 0 || !tx.Holds(m.To) {
		m.To = tx.Add(m.pack)
	}
	// Holders may have changed since they were marked, which leaves dead records in either.
	tx.NoteDeadRecords(m.From)
	tx.NoteDeadRecords(m.To)
}

// isWorthRepacking reports whether the candidates could waste more space than is tolerated. The caller holds mu.
func (s *Store) isWorthRepacking() bool {
	if s.candidates.count() == 0 {
		return false
	}
	stored := int64(0)
	for _, usage := range s.usage {
		stored += usage.Bytes
	}
	mostWasted := min(stored, s.candidates.count()*core.BatchBytes)
	tolerated := stored/unexaminedShare + s.opts.SegmentBytes/4
	return mostWasted > tolerated
}
