package memory

import "github.com/tandem-mq/tandem/core"

// An account may always have this fraction of its pool's ceiling. The pool has no floor, which would take memory from
// the others even on a server without coordinators' clients.
const accountFloorDivisor = 48

var errAccountFull = core.Errorf(core.Busy, "the server's memory has no room for more members of groups, sessions "+
	"or transactions; try again shortly, stop some clients, or raise --max-memory")

// Account is what one coordinator keeps for its clients between their requests, in the pool [Coordination]. Its owner
// holds the store's write lock, so it cannot wait. It checks before it takes on more, and then sets what it holds.
//
// A nil Account works and counts nothing.
type Account struct {
	// The budget's lock guards both.
	reserved Reservation
	closed   bool
}

// Account returns an empty account. Close must follow.
func (b *Budget) Account() *Account {
	if b == nil {
		return nil
	}
	return &Account{reserved: Reservation{budget: b, pool: Coordination}}
}

// Check returns a busy error if there is no room for that many more bytes. It reserves nothing.
func (a *Account) Check(bytes int) error {
	if a == nil || bytes <= 0 {
		return nil
	}
	b := a.reserved.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	p := &b.pools[Coordination]
	more := int64(bytes)
	room := min(p.ceiling, p.used+b.shared)
	if bytes > SmallBytes {
		room -= room / 8
	}
	if p.used+more > room && a.reserved.bytes+more > p.ceiling/accountFloorDivisor {
		return errAccountFull
	}
	return nil
}

// Set gives the account that size whether or not there is room, since what has been stored must always load.
func (a *Account) Set(bytes int) { a.update(bytes, false) }

// Close gives it all back for good. Its owner may still be running, and then counts nothing more.
func (a *Account) Close() { a.update(0, true) }

func (a *Account) update(bytes int, closes bool) {
	if a == nil {
		return
	}
	b := a.reserved.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if !a.closed {
		b.resize(&a.reserved, int64(bytes))
		a.closed = closes
	}
}
