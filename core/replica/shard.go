package replica

import (
	"context"
	"errors"
	"sync"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// shard is the node's store, which is closed and opened again after each term and for each snapshot.
type shard struct {
	// mu guards store and life. Only the goroutine of run changes them, so it may read them without mu.
	mu    sync.Mutex
	store *store.Store
	// life ends when the store is about to close, which tells its borrowers to return.
	life     context.Context
	endLife  context.CancelCauseFunc
	borrowed sync.WaitGroup
}

func (s *shard) set(opened *store.Store) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store = opened
	s.life, s.endLife = context.WithCancelCause(context.Background())
}

func errStoreClosed() error {
	return core.Errorf(core.Unavailable, "the node is reopening its store; try again shortly")
}

// borrow keeps the store open while use runs. use must return soon after its context has ended.
func (s *shard) borrow(use func(context.Context, *store.Store) error) error {
	s.mu.Lock()
	opened, life := s.store, s.life
	if opened == nil {
		s.mu.Unlock()
		return errStoreClosed()
	}
	s.borrowed.Add(1)
	s.mu.Unlock()
	defer s.borrowed.Done()
	return use(life, opened)
}

// close does nothing if the store is closed.
func (s *shard) close() error {
	s.mu.Lock()
	opened := s.store
	s.store = nil
	s.mu.Unlock()
	if opened == nil {
		return nil
	}
	s.endLife(errStoreClosed())
	s.borrowed.Wait()
	err := opened.Close()
	if !errors.Is(err, store.ErrDeposed) {
		return err
	}
	return nil
}

var errLeftOpen = errors.New("the disk had no room to close the store, so this process cannot open it again; " +
	"free space and restart the node")

// noteDamage marks the store for replacement if the error shows that it is damaged. Only a new store clears the mark.
func (n *Node) noteDamage(err error) {
	if store.IsDamage(err) {
		n.damaged.Store(true)
	}
}

// openStore opens the store. If that is too damaged to open, the node starts with an empty one.
func (n *Node) openStore() error {
	opened, err := store.Open(n.opts.Store)
	if errors.Is(err, store.ErrReplaceable) {
		n.logger.Error("this node's store is damaged; it is set aside, and a peer's will be copied",
			"error", err, "kept_in", n.opts.Home.Aside())
		opened, err = n.openEmptyStore()
	}
	if errors.Is(err, core.Conflict) && n.shard.life != nil {
		return errLeftOpen // this process has had the store open before, and still holds its lock
	}
	if err != nil {
		return err
	}

	n.shard.set(opened)
	blank, err := opened.IsBlank()
	n.updateStatus(func(s *Status) { s.HasData = !blank })
	return err
}

// openEmptyStore sets the store's files aside, and opens a new store in their place.
func (n *Node) openEmptyStore() (*store.Store, error) {
	if err := n.opts.Home.SetAside(); err != nil {
		return nil, err
	}
	n.damaged.Store(false)
	opened, err := store.Open(n.opts.Store)
	if errors.Is(err, store.ErrReplaceable) {
		// So the fault is not in the files. Put them back, or the next try would set the empty store aside over them.
		n.logger.Error("an empty store cannot be opened either; the old one is put back")
		err = errors.Join(err, n.opts.Home.TakeBack())
	}
	return opened, err
}

// updateStatus brings the node's status up to date with its store, and then applies change.
func (n *Node) updateStatus(change func(*Status)) {
	applied := n.shard.store.Applied()
	space := n.shard.store.Space()
	n.peers.update(func(s *Status) {
		s.Applied = applied
		s.DiskFull = space.Full
		s.Damaged = n.damaged.Load()
		s.HasData = s.HasData || applied.Seq > 0
		change(s)
	})
}

func (n *Node) setRole(role Role) { n.updateStatus(func(s *Status) { s.Role = role }) }

// Use lends out the node's store. use must return soon after its context has ended.
func (n *Node) Use(use func(context.Context, *store.Store) error) error { return n.shard.borrow(use) }
