package store

import (
	"cmp"
	"runtime/debug"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// Tx is a transaction: one function's access to the store under the write lock. It is valid only inside the function
// that received it.
//
// There is no rollback, so validate first and change afterwards. Changes return no errors. If the state cannot be
// read, the whole store fails.
type Tx struct {
	store *Store
	// Each clock is read once per transaction, on first use. These flags say whether now and uptime are set.
	stamped, timed bool
	now            int64
	uptime         time.Duration
	// spent is what [Tx.Spend] has charged to this transaction.
	spent int
}

// Flusher delays its key changes until the entry is sealed, so that many transactions cost one write.
type Flusher interface{ Flush(*Tx) }

// Update runs decide under the write lock and returns its error. It blocks while too much is staged. The caller must
// wait for the ticket before it reveals anything that decide saw, including that error.
func (s *Store) Update(decide func(*Tx) error) (Ticket, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.awaitRoom(); err != nil {
		return Ticket{}, err
	}
	return s.runLocked(decide)
}

// Eventually is Update for a clean-up that nobody would retry, such as releasing what a departed client held. If the
// disk has no room for any change, cleanUp is put off, and runs before the next change for which there is room.
func (s *Store) Eventually(cleanUp func(*Tx)) Ticket {
	decide := func(tx *Tx) error {
		cleanUp(tx)
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.awaitRoom(); err != nil {
		s.deferred = append(s.deferred, decide)
		return Ticket{}
	}
	ticket, _ := s.runLocked(decide) // it fails only if the store has stopped, and then nothing is held
	return ticket
}

// awaitRoom blocks until more may be staged, and runs the transactions that Eventually has put off. Its only error is
// disk_full. The caller holds mu.
func (s *Store) awaitRoom() error {
	for s.refusal == nil {
		if err := s.checkExhausted(); err != nil {
			return err
		}
		switch {
		case s.overlayBytes >= core.OverlayBytes && s.monitor.contested.Load():
			return errContested()
		case s.isBacklogged():
			s.room.Wait()
		case len(s.deferred) == 0:
			return nil
		default:
			_, _ = s.runLocked(s.deferred[0]) // the loop sees a failure
			s.deferred[0] = nil
			s.deferred = s.deferred[1:]
		}
	}
	return nil
}

// Load is Do for the transactions that run at start-up, which change almost nothing. They run even on a full disk, so
// that the server can start and serve reads.
func (s *Store) Load(load func(*Tx) error) error {
	ticket, err := s.Inspect(load)
	return cmp.Or(ticket.Wait(), err)
}

// Inspect is Update for a caller that changes no key and no batch, and so need not wait for room.
func (s *Store) Inspect(inspect func(*Tx) error) (Ticket, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runLocked(inspect)
}

// Do is Update followed by the wait for its ticket.
func (s *Store) Do(decide func(*Tx) error) error {
	ticket, err := s.Update(decide)
	return cmp.Or(ticket.Wait(), err)
}

// isBacklogged reports whether so much is staged that writers must wait for a sync or a checkpoint.
func (s *Store) isBacklogged() bool {
	return s.staging.bytes() >= core.StagedBytes || s.overlayBytes >= core.OverlayBytes
}

// runLocked runs one transaction, and returns the ticket that covers all that it could see. The caller holds mu.
func (s *Store) runLocked(decide func(*Tx) error) (Ticket, error) {
	if s.refusal != nil {
		return Ticket{}, s.refusal
	}
	err := s.runGuarded(decide)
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

// runGuarded runs decide, and fails the store if it panics, because it may have made half a change.
func (s *Store) runGuarded(decide func(*Tx) error) error {
	defer func() {
		if cause := recover(); cause != nil {
			s.opts.Logger.Error("the writer panicked", "stack", string(debug.Stack()))
			s.fail(panicError(cause))
		}
	}()
	s.tx.stamped = false
	s.tx.timed = false
	s.tx.spent = 0
	return decide(&s.tx)
}

// Must stops the store if err is not nil. It is for errors that a transaction cannot recover from.
func (tx *Tx) Must(err error) {
	if err != nil {
		panic(err)
	}
}

// Uptime is the monotonic clock, for leases and sessions.
func (tx *Tx) Uptime() time.Duration {
	if !tx.timed {
		tx.uptime = tx.store.opts.Clock.Uptime()
		tx.timed = true
	}
	return tx.uptime
}

// NewID returns an id that was never used. It starts from the time, so that a
// wiped or restored folder does not repeat the ids in old cursors and receipts.
func (tx *Tx) NewID() ResourceID {
	key := Key(schema.ShardResource, 0, schema.TableLastID)
	last := core.Decode(tx.Get(key))
	fromClock := ResourceID(tx.Now() / int64(time.Microsecond))
	id := max(ResourceID(last.Uint()+1), fromClock, schema.FirstResource)
	tx.Put(key, core.AppendUvarints(nil, uint64(id)))
	return id
}

// Ticket returns the ticket of the entry being staged. It completes even if nothing else is staged.
func (tx *Tx) Ticket() Ticket {
	tx.store.staging.awaited = true
	return tx.store.staging.ticket
}

// BeforeSeal registers f to be flushed just before the entry being staged is sealed.
func (tx *Tx) BeforeSeal(f Flusher) {
	tx.store.staging.flushers = append(tx.store.staging.flushers, f)
}

// OnDurable runs f under the write lock, at the moment when snapshots start to show the entry being staged.
func (tx *Tx) OnDurable(f func()) {
	tx.store.staging.onDurable = append(tx.store.staging.onDurable, f)
}

// Get returns a key's staged value, or nil. The value must not be changed.
func (tx *Tx) Get(key string) []byte {
	value, err := tx.store.staged.Get(key)
	tx.Must(err)
	return value
}

// Scan visits in order the staged keys that have the prefix and are not
// before from, until visit returns false. visit must not change keys.
func (tx *Tx) Scan(prefix, from string, visit func(key string, value []byte) bool) {
	tx.Must(tx.store.staged.Scan(prefix, from, visit))
}

// Put sets a key. The store keeps value.
func (tx *Tx) Put(key string, value []byte) { tx.put(key, value, false) }

// Insert is Put for a key that is known not to exist. If the key is deleted before the next checkpoint, it is never
// written to Badger.
func (tx *Tx) Insert(key string, value []byte) { tx.put(key, value, true) }

func (tx *Tx) put(key string, value []byte, isNew bool) {
	if value == nil {
		value = []byte{}
	}
	tx.store.staging.logChange(key, value)
	tx.store.setKey(key, value, isNew)
	if schema.IsHolder(key) {
		tx.store.zones.notePut(key, HeldBatch(value))
	} else if key == formatKey {
		tx.store.noteFormat(value)
	}
}

// Delete removes a key.
func (tx *Tx) Delete(key string) {
	tx.store.staging.logChange(key, nil)
	tx.store.setKey(key, nil, false)
}

// setKey changes a staged key without journaling it. A nil value deletes the key.
func (s *Store) setKey(key string, value []byte, isNew bool) {
	s.overlayBytes += s.staged.Set(key, value, isNew)
}

// Spend charges this transaction for work that a later one could do just as well, such as firing due timers. The unit
// is about one key that is read or changed.
func (tx *Tx) Spend(keys int) { tx.spent += keys }

// HasTime reports whether this transaction may take on more such work. It bounds how long the write lock is held,
// however many resources one request touches.
func (tx *Tx) HasTime() bool { return tx.spent < core.TurnKeys }
