package store

import (
	"errors"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// Applied is a store's position in its cluster's journal. It is zero for a store that belongs to no cluster.
//
// Cluster identifies the journal. Seq is the sequence number of the last entry's last message, and Epoch that of the
// leader who wrote it. Sum is a checksum of all messages so far.
type Applied schema.Applied

// Replicator sends a leader's entries to the other nodes.
type Replicator interface {
	// Commit returns once a majority has synced the entry. After an error the outcome is unknown, and Commit is not
	// called again.
	Commit(effects []byte) (Applied, error)
	// Admit returns an error if the other nodes have no room for new messages. It is called under the write lock.
	Admit() error
}

// ErrDeposed is in the error of a store that could not replicate an entry. Reopening the store discards what it had
// staged.
var ErrDeposed = errors.New("the entry did not reach a majority in time")

func errNotLeading() error {
	return core.Errorf(core.Unavailable, "the cluster is changing its leader; try again shortly")
}

// Applied returns the position as of the last synced entry.
func (s *Store) Applied() Applied {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Applied(s.synced.Applied)
}

// Apply stages the effects of the next entry that the leader has committed. If encoded is empty, it only advances the
// position. encoded must not change until the ticket completes.
func (s *Store) Apply(encoded []byte, reached Applied) (Ticket, error) {
	f := &effects{}
	if len(encoded) > 0 {
		var err error
		f, err = decodeEffects(encoded)
		if err != nil {
			return Ticket{}, err
		}
	}
	return s.Update(func(tx *Tx) error {
		f.stage(tx)
		s.applied = reached
		s.staging.advances = true
		return nil
	})
}

// Lead makes the store a leader: all further entries are committed through r. All that Apply has staged must be synced
// first.
func (s *Store) Lead(r Replicator) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replicator = r
	s.time.resume(s.stamp)
	s.sweepWanted.Send()
}

// Resign refuses new writers, and waits until what is staged is committed or has failed. Only Close may follow.
func (s *Store) Resign() {
	s.mu.Lock()
	if s.refusal == nil {
		s.refusal = errNotLeading()
	}
	s.room.Broadcast()
	ticket := s.lastTicket()
	s.mu.Unlock()
	_ = ticket.Wait() // the entry's own writers get the error
}

// isFollowing reports that the store is a follower, whose replicated keys only Apply may change.
func (s *Store) isFollowing() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.opts.Member && s.replicator == nil
}

// Mark is a point in a leader's sequence of entries, for [Store.Confirm].
type Mark uint64

// Mark returns the current point.
func (s *Store) Mark() Mark { return Mark(s.proposed.Load()) }

// Confirm checks that this node was still the leader at the mark, as Raft's read index does. It returns once a
// majority has taken an entry that was sealed after the mark. If no writer makes one, the callers share an empty one.
func (s *Store) Confirm(mark Mark) error {
	if s.confirmed.Load() > uint64(mark) {
		return nil
	}
	s.mu.Lock()
	ticket := s.syncing
	if s.proposed.Load() == uint64(mark) && s.refusal == nil && s.replicator != nil {
		s.staging.advances = true
		ticket = s.lastTicket()
	}
	s.mu.Unlock()
	_ = ticket.Wait()
	if s.confirmed.Load() > uint64(mark) {
		return nil
	}
	return errNotLeading()
}

// replicate commits an entry on a majority. It comes before the local write, because the journal may hold only
// committed entries.
func (s *Store) replicate(e *sealedEntry, buffer *[]byte) error {
	*buffer = e.effects.encode((*buffer)[:0])
	applied, err := e.replicator.Commit(*buffer)
	e.reached.Applied = schema.Applied(applied)
	if err != nil {
		return errors.Join(ErrDeposed, err)
	}
	return nil
}
