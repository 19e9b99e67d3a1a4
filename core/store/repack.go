package store

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tandem-mq/tandem/core"
)

// Repacking gives back the space of dead records in batches that are still held.
//
// A holder is a key in a table that [HoldsBatch]. It uses some of its batch's records, and several holders, of
// any logs and queues, may use the same ones. Nothing stored leads from a batch to its holders, since that would
// cost each publish and each ack another key. Instead a round of [Store.Repack] takes these steps:
//
//  1. It takes the suspects: the batches that have lost messages since the last round (suspects.go).
//     After a start, that is every batch.
//  2. For a bounded number of them at a time, it scans the parts of the key space that may hold
//     them (zones.go), and marks the records that any holder uses (mark.go). This reads a snapshot.
//  3. It copies the marked records of each sparse batch to one new batch, and has the engines point
//     the holders at that, in bounded turns. The old batch goes with its last reference.
//
// Only step 3 changes anything, and an engine checks each holder again in the turn. One that has changed
// meanwhile may stay with the old batch, which is then a suspect of the next round.

const (
	// One turn points at most this many holders at new batches.
	repointedHolders = 1024
	// repackReadBytes is how much is read through one snapshot, which keeps segments from being unlinked.
	repackReadBytes = 64 << 20
)

// Holders is what repacking needs of an engine.
type Holders interface {
	// Owns reports whether a key that holds a batch is one of this engine's. It needs no turn.
	Owns(key string) bool
	// Records visits the stretches of its batch that a key's value uses. It needs no turn.
	Records(key string, value []byte, visit func(first, count int)) error
	// Lock keeps work that is planned outside the turn away from these keys. It is called outside the turn.
	Lock(keys []string) (unlock func(), err error)
	// Repoint has a key hold the move's new batch, if it still holds the old one and the new one has all its records.
	Repoint(tx *Tx, key string, move *Move)
}

// AddHolders has an engine's batches repacked. A batch that any other key holds stays as it is.
func (tx *Tx) AddHolders(h Holders) { tx.store.holders = append(tx.store.holders, h) }

// Move is the copy of a batch's live records to a new batch.
type Move struct {
	From, To BatchID
	kept     recordSet
	pack     Packed
}

// Record returns the place in the new batch of a record of the old, and whether it and the count-1 behind it are there.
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
	err := s.refused()
	if err == nil {
		err = s.sweep()
	}
	s.reclaimMu.Unlock()
	if err != nil {
		return err
	}
	r := repacking{store: s}
	var taken suspects
	err = s.Do(func(*Tx) error {
		if s.isWorthRepacking() {
			taken, s.suspects, r.holders = s.suspects, suspects{}, s.holders
		}
		return nil
	})
	for left := taken.list(); err == nil && !left.isEmpty(); {
		err = r.repackSome(&left)
	}
	if err != nil {
		s.mu.Lock()
		s.suspects.addAll(taken)
		s.mu.Unlock()
	}
	return errors.Join(err, r.unreadable)
}

// repacking is one round.
type repacking struct {
	store   *Store
	holders []Holders
	// unreadable is the error of the first batch that had to be passed over.
	unreadable error
}

// ownerOf returns the place in holders of a key's engine, or -1.
func (r *repacking) ownerOf(key string) int {
	return slices.IndexFunc(r.holders, func(h Holders) bool { return h.Owns(key) })
}

func (r *repacking) repackSome(left *suspectList) error {
	if err := r.store.AdmitRewrite(); err != nil {
		return err
	}
	marked, err := r.mark(left)
	marked = slices.DeleteFunc(marked, func(b *markedBatch) bool { return !b.hasDeadRecords() })
	for len(marked) > 0 && err == nil {
		var planned []repointing
		planned, marked = r.plan(marked)
		for some := range slices.Chunk(planned, repointedHolders) {
			if err = r.repoint(some); err != nil {
				break
			}
		}
		if err == nil {
			err = r.store.refused()
		}
	}
	return err
}

// repointing is one holder that is to follow a move.
type repointing struct {
	key  string
	move *Move
}

// plan makes a bounded amount of new batches, and returns the batches that it has not got to.
func (r *repacking) plan(batches []*markedBatch) (planned []repointing, rest []*markedBatch) {
	snapshot := r.store.Snapshot()
	defer snapshot.Close()
	read, written := 0, 0
	for len(batches) > 0 && read < repackReadBytes && written < moveBytes && len(planned) < repointedHolders {
		b := batches[0]
		batches, read = batches[1:], read+b.bytes
		move, err := r.store.planMove(snapshot, b)
		if err != nil {
			r.passOver(b.id, err)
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

// passOver leaves a damaged batch alone until it next loses a message. Any other fault may pass, so the next round tries again.
func (r *repacking) passOver(id BatchID, cause error) {
	s := r.store
	if r.unreadable == nil {
		r.unreadable = fmt.Errorf("batch %d keeps its space, because it cannot be read: %w", id, cause)
	}
	if IsDamage(markLostBytes(cause)) {
		s.noteDamage()
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.suspects.add(id)
}

// planMove returns nil for a batch that is gone or not sparse. It reads past the cache, which is for consumers.
func (s *Store) planMove(snapshot *Snapshot, b *markedBatch) (*Move, error) {
	l, err := snapshot.view.locate(b.id)
	if err != nil || l.refs == 0 {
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
	// Compressed records are taken to have their share of the stored bytes.
	if !b.isSparseWith(int(int64(live) * int64(l.bytes) / int64(len(batch.Data)))) {
		return nil, nil
	}
	records := make([]byte, 0, live)
	for record := range b.live.all {
		records = append(records, batch.Slice(record, record+1)...)
	}
	return &Move{From: b.id, kept: b.live, pack: s.Pack(records, b.live.countBelow(b.records), l.encoding == zstandard)}, nil
}

// repoint moves some holders in one entry.
func (r *repacking) repoint(planned []repointing) error {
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

// stage adds the new batch, unless an earlier turn has and it is still held.
func (m *Move) stage(tx *Tx) {
	if m.To == 0 || !tx.Holds(m.To) {
		m.To = tx.Add(m.pack)
	}
	// Holders may have changed since they were marked, which leaves dead records in either.
	tx.NoteDeadRecords(m.From)
	tx.NoteDeadRecords(m.To)
}

// isWorthRepacking compares the most that the suspects can waste with what is let pass. The caller holds mu.
func (s *Store) isWorthRepacking() bool {
	if s.suspects.count() == 0 {
		return false
	}
	stored := int64(0)
	for _, usage := range s.usage {
		stored += usage.bytes
	}
	return min(stored, s.suspects.count()*core.BatchBytes) > stored/unexaminedShare+s.opts.SegmentBytes/4
}
