package store

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/journal"
)

// A cluster replaces a store that is damaged, so only the code that finds the damage may say so: a checksum
// that fails, a file that is missing, a stored value that cannot be decoded. Any other error, and any panic,
// may be a fault of the machine or of this program, which a peer's copy would not mend.

// damageError marks its cause as damage, and adds nothing to the text.
type damageError struct{ error }

func (e damageError) Unwrap() error { return e.error }

// Damagef is fmt.Errorf for stored data that is not as it was written. See [IsDamage].
func Damagef(format string, args ...any) error { return damageError{fmt.Errorf(format, args...)} }

// IsDamage reports that an error was marked, where it was found, as a fault in the store's files.
func IsDamage(err error) bool {
	_, marked := errors.AsType[damageError](err)
	_, inJournal := errors.AsType[*journal.DamageError](err)
	return marked || inJournal || errors.Is(err, journal.ErrMissing) || errors.Is(err, core.Damaged)
}

// markLostBytes marks the error of reading a file that must exist, if the file is gone or the disk cannot return its bytes.
func markLostBytes(err error) error {
	failed, ok := errors.AsType[*fs.PathError](err)
	if ok && (errors.Is(err, fs.ErrNotExist) || failed.Op == "read" && errors.Is(err, syscall.EIO)) {
		return damageError{err}
	}
	return err
}

// markTableFault marks the error of checking one of Badger's files, unless the system refused the access.
func markTableFault(err error) error {
	if _, fromSystem := errors.AsType[*fs.PathError](err); fromSystem {
		return markLostBytes(err)
	}
	return damageError{err}
}

// isBadgerDamage reports whether Badger failed to open dir because of damage. It matches the error's text, which is
// all that Badger keeps of a cause.
func isBadgerDamage(dir string, err error) bool {
	text := strings.ReplaceAll(err.Error(), dir, "")
	return slices.ContainsFunc([]string{
		// The tables.
		"failed to verify checksum", "failed to initialize table", "file does not exist for table", "Level validation",
		// The manifest.
		"manifest has", "Manifest file might be corrupted", "MANIFEST invalid", "external magic number",
		// The key registry, and the header of a log, which names a key in it.
		"Encryption key mismatch", "key registry. err: EOF", "sanity text. err: EOF", "checksum for data key",
		"Invalid datakey id",
	}, func(words string) bool { return strings.Contains(text, words) })
}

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
		return damageError{err}
	}
	return err
}
