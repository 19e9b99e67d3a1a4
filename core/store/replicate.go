package store

import (
	"errors"

	"github.com/tandem-mq/tandem/core"
)

// Applied is how far a store has got in its cluster's journal. It is zero for a store that belongs to none.
type Applied struct {
	// Cluster tells one journal from another.
	Cluster uint64 `json:"Cluster"`
	// Seq is the last message of the last entry, and Epoch that of the claim under which it was written.
	Seq   uint64 `json:"Seq"`
	Epoch uint64 `json:"Epoch"`
	// Sum is a checksum of all messages so far.
	Sum uint32 `json:"Sum"`
}

func (a Applied) appendTo(dst []byte) []byte {
	return core.AppendUvarints(dst, a.Cluster, a.Seq, a.Epoch, uint64(a.Sum))
}

func decodeApplied(d *core.Decoder) Applied {
	return Applied{Cluster: d.Uint(), Seq: d.Uint(), Epoch: d.Uint(), Sum: uint32(d.Uint())}
}

// Replicator takes a leader's entries to the other nodes.
type Replicator interface {
	// Commit returns once a majority has synced the entry. After an error it may or may not have, and Commit is not called again.
	Commit(effects []byte) (Applied, error)
	// Admit says why the other nodes have no room for new messages, if so. It is called in the writer's turn.
	Admit() error
}

// ErrDeposed is in the error of a store whose entry could not be replicated. Opening it again drops what it had staged.
var ErrDeposed = errors.New("the entry did not reach a majority in time")

func errNotLeading() error {
	return core.Errorf(core.Unavailable, "the cluster is changing its leader; try again shortly")
}

// Applied is as of the last synced entry.
func (s *Store) Applied() Applied {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.synced.applied
}

// Apply stages the next entry that a leader has committed. Without effects it only moves on. They must not change until the sync.
func (s *Store) Apply(encoded []byte, reached Applied) (Ticket, error) {
	f := &effects{}
	if len(encoded) > 0 {
		var err error
		if f, err = decodeEffects(encoded); err != nil {
			return Ticket{}, err
		}
	}
	return s.Update(func(tx *Tx) error {
		f.stage(tx)
		s.applied, s.staging.advances = reached, true
		return nil
	})
}

// Lead has all further entries committed through r. All that Apply has staged must be synced.
func (s *Store) Lead(r Replicator) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replicator = r
	s.time.resume(s.stamp)
	s.sweepWanted.Send()
}

// Resign refuses new writers and waits for the fate of what is staged. Only Close may follow.
func (s *Store) Resign() {
	s.mu.Lock()
	if s.refusal == nil {
		s.refusal = errNotLeading()
	}
	s.room.Broadcast()
	ticket := s.lastTicket()
	s.mu.Unlock()
	_ = ticket.Wait() // its writers are told
}

// isFollowing reports that only Apply may change what nodes share.
func (s *Store) isFollowing() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.opts.Member && s.replicator == nil
}

// Mark is a moment in a leader's life, for [Store.Confirm].
type Mark uint64

// Mark returns the present one.
func (s *Store) Mark() Mark { return Mark(s.proposed.Load()) }

// Confirm returns once a majority has taken an entry that was sealed after the mark, which
// shows that no other node led before then. If no writer makes one, callers share an empty one.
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

// replicate comes before the local write, since only what a majority has may enter a journal.
func (s *Store) replicate(e *sealed, buffer *[]byte) (err error) {
	*buffer = e.shared.encode((*buffer)[:0])
	e.reached.applied, err = e.replicator.Commit(*buffer)
	if err != nil {
		return errors.Join(ErrDeposed, err)
	}
	return nil
}
