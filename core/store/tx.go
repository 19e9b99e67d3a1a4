package store

import (
	"cmp"
	"runtime/debug"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// Tx is one turn of the writer. It is valid only inside the function that got it.
//
// There is no rollback: check first, then change. Changes cannot fail; if the
// state cannot even be read, the whole store does.
type Tx struct {
	store *Store
	// The clocks are read once a turn, on first use.
	stamped, timed bool
	now            int64
	uptime         time.Duration
	// spent is what [Tx.Spend] has charged this turn.
	spent int
}

// Flusher puts off its key changes until its entry is sealed, so that many turns cost one write.
type Flusher interface{ Flush(*Tx) }

// Update runs decide as the only writer and returns its error. It waits while
// too much is staged. The caller must wait for the ticket before it passes on
// anything that decide saw, that error too.
func (s *Store) Update(decide func(*Tx) error) (Ticket, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.awaitRoom(); err != nil {
		return Ticket{}, err
	}
	return s.turn(decide)
}

// Eventually is Update for letting go of what a departed caller held, which nobody would try again.
// If the disk has no room for any change, letGo runs before the next change that it has room for.
func (s *Store) Eventually(letGo func(*Tx)) Ticket {
	decide := func(tx *Tx) error { letGo(tx); return nil }
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.awaitRoom() != nil {
		s.owed = append(s.owed, decide)
		return Ticket{}
	}
	ticket, _ := s.turn(decide) // a store that has stopped holds nothing for anybody
	return ticket
}

// awaitRoom also gives the turns that are owed. Its only error is disk_full. The caller holds mu.
func (s *Store) awaitRoom() error {
	for s.refusal == nil {
		if err := s.checkExhausted(); err != nil {
			return err
		}
		switch {
		case s.overlayBytes >= core.OverlayBytes && s.gauge.contested.Load():
			return errContested()
		case s.isFull():
			s.room.Wait()
		case len(s.owed) == 0:
			return nil
		default:
			_, _ = s.turn(s.owed[0]) // the loop sees a failure
			s.owed[0], s.owed = nil, s.owed[1:]
		}
	}
	return nil
}

// Load is Do for the turns of a start, which change next to nothing. A disk without room does not refuse them, so that reads go on.
func (s *Store) Load(load func(*Tx) error) error {
	ticket, err := s.Inspect(load)
	return cmp.Or(ticket.Wait(), err)
}

// Inspect is Update for a caller that changes no key and no batch, and so need not wait for room.
func (s *Store) Inspect(look func(*Tx) error) (Ticket, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.turn(look)
}

// Do is Update followed by the wait for its ticket.
func (s *Store) Do(decide func(*Tx) error) error {
	ticket, err := s.Update(decide)
	return cmp.Or(ticket.Wait(), err)
}

func (s *Store) isFull() bool {
	return s.staging.bytes() >= core.StagedBytes || s.overlayBytes >= core.OverlayBytes
}

func (s *Store) turn(decide func(*Tx) error) (Ticket, error) {
	if s.refusal != nil {
		return Ticket{}, s.refusal
	}
	err := s.guarded(decide)
	if s.failure != nil {
		return Ticket{}, s.refusal
	}
	return s.lastTicket(), err
}

// lastTicket completes when all that has been staged is on disk. The caller holds mu.
func (s *Store) lastTicket() Ticket {
	if s.staging.isEmpty() {
		return s.syncing
	}
	s.commitWanted.Send()
	return s.staging.ticket
}

// guarded turns a panic into a failed store, since it may have left half a change.
func (s *Store) guarded(decide func(*Tx) error) error {
	defer func() {
		if cause := recover(); cause != nil {
			s.opts.Logger.Error("the writer panicked", "stack", string(debug.Stack()))
			s.fail(panicError(cause))
		}
	}()
	s.tx.stamped, s.tx.timed = false, false
	s.tx.spent = 0
	return decide(&s.tx)
}

// Must stops the store on an error that a change cannot get around.
func (tx *Tx) Must(err error) {
	if err != nil {
		panic(err)
	}
}

// Uptime is the monotonic clock, for leases and sessions.
func (tx *Tx) Uptime() time.Duration {
	if !tx.timed {
		tx.uptime, tx.timed = tx.store.opts.Clock.Uptime(), true
	}
	return tx.uptime
}

// NewID returns an id that was never used. It starts from the time, so that a
// wiped or restored folder does not repeat the ids in old cursors and receipts.
func (tx *Tx) NewID() ResourceID {
	key := Key(shardResource, 0, tableLastID)
	last := core.Decode(tx.Get(key))
	id := max(ResourceID(last.Uint()+1), ResourceID(tx.Now()/int64(time.Microsecond)), firstResource)
	tx.Put(key, core.AppendUvarints(nil, uint64(id)))
	return id
}

// Ticket is that of the entry being staged.
func (tx *Tx) Ticket() Ticket {
	tx.store.staging.awaited = true
	return tx.store.staging.ticket
}

// BeforeSeal has f flushed into the entry being staged.
func (tx *Tx) BeforeSeal(f Flusher) {
	tx.store.staging.flushers = append(tx.store.staging.flushers, f)
}

// OnDurable runs f in the writer's turn, at the moment that snapshots start to show the entry being staged.
func (tx *Tx) OnDurable(f func()) {
	tx.store.staging.onDurable = append(tx.store.staging.onDurable, f)
}

// Get returns a key's staged value, or nil. The value must not be changed.
func (tx *Tx) Get(key string) []byte {
	value, err := tx.store.staged.get(key)
	tx.Must(err)
	return value
}

// Scan visits in order the staged keys that have the prefix and are not
// before from, until visit returns false. visit must not change keys.
func (tx *Tx) Scan(prefix, from string, visit func(key string, value []byte) bool) {
	tx.Must(tx.store.staged.scan(prefix, from, visit))
}

// Put sets a key. The store keeps value.
func (tx *Tx) Put(key string, value []byte) { tx.put(key, value, false) }

// Insert is Put for a key that is known not to exist. If it is deleted before
// the next checkpoint, Badger never hears of it.
func (tx *Tx) Insert(key string, value []byte) { tx.put(key, value, true) }

func (tx *Tx) put(key string, value []byte, isNew bool) {
	if value == nil {
		value = []byte{}
	}
	tx.store.staging.logChange(key, value)
	tx.store.setKey(key, value, isNew)
	if holdsBatch(key) {
		tx.store.zones.notePut(key, HeldBatch(value))
	}
}

// Delete removes a key.
func (tx *Tx) Delete(key string) {
	tx.store.staging.logChange(key, nil)
	tx.store.setKey(key, nil, false)
}

// setKey changes the overlay and keeps its size.
func (s *Store) setKey(key string, value []byte, isNew bool) {
	// An item takes 48 bytes, and the tree's nodes are about half full.
	const itemOverhead = 112
	top := s.staged.top
	old, had := top.Get(key)
	if had {
		s.overlayBytes -= len(key) + cap(old.value) + itemOverhead
		isNew = old.fresh
	}
	if value == nil && isNew {
		top.Delete(key)
		return
	}
	top.Set(key, change{value: value, fresh: isNew})
	s.overlayBytes += len(key) + cap(value) + itemOverhead
}
