package store

import (
	"fmt"

	"github.com/tandem-mq/tandem/core/store/internal/damage"
)

// Damagef is fmt.Errorf for stored data that is not as it was written. See [IsDamage].
//
// A cluster replaces a damaged store, so use it only where the damage is found, and never for an error that may be a
// fault of the machine or of this program.
func Damagef(format string, args ...any) error { return damage.Errorf(format, args...) }

// IsDamage reports that an error was marked, where it was found, as a fault in the store's files.
func IsDamage(err error) bool { return damage.Is(err) }

// panicError turns a panic under the write lock into the store's failure. It counts as damage only if the panic's
// value is an error that does, as from [Tx.Must].
func panicError(cause any) error {
	if err, ok := cause.(error); ok && IsDamage(err) {
		return Damagef("%v", cause)
	}
	return fmt.Errorf("%v", cause)
}

// errMiscounted is the error for an impossible change of a batch's reference count. On a follower it is damage: the
// leader has already made the same change, so the stores differ. Elsewhere it may be a bug. The caller holds mu.
func (s *Store) errMiscounted(id BatchID, refs, delta int) error {
	err := fmt.Errorf("batch %d has %d references and cannot change by %d", id, refs, delta)
	if s.opts.Member && s.replicator == nil {
		return damage.Mark(err)
	}
	return err
}
