package groups

import (
	"cmp"
	"context"

	"github.com/tandem-mq/tandem/core/store"
)

// Promise is the answer to a join or a sync, which may depend on other members. Any number of calls may wait for it.
type Promise[A any] struct {
	store *store.Store
	// The rest is set before done is closed. ticket completes when what the outcome says is on disk.
	done   chan struct{}
	answer *A
	err    error
	ticket store.Ticket
}

func newPromise[A any](s *store.Store) *Promise[A] {
	return &Promise[A]{store: s, done: make(chan struct{})}
}

// kept returns a promise that has its answer already.
func kept[A any](tx *store.Tx, s *store.Store, answer *A) *Promise[A] {
	p := newPromise[A](s)
	p.settle(tx, answer, nil)
	return p
}

func (p *Promise[A]) settle(tx *store.Tx, answer *A, err error) {
	p.answer = answer
	p.err = err
	p.ticket = tx.Ticket()
	close(p.done)
}

// IsSettled reports whether Wait has only the disk left to wait for.
func (p *Promise[A]) IsSettled() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait returns the outcome once it is on disk. The answer must not be changed. Call it outside the write lock.
func (p *Promise[A]) Wait(ctx context.Context) (*A, error) {
	patience := p.store.Patience(store.Forever)
	defer patience.Stop()
	if _, err := patience.Await(ctx, p.done); err != nil {
		return nil, err
	}
	if err := cmp.Or(p.ticket.Wait(), p.err); err != nil {
		return nil, err
	}
	return p.answer, nil
}
