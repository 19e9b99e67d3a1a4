// Package damage tells errors that mean damaged files from all others.
//
// A cluster replaces a damaged store with a peer's copy, so only the code that finds the damage may mark an error: for
// a checksum that fails, a file that is missing, or a stored value that cannot be decoded. Any other error, and any
// panic, may be a fault of the machine or of this program, which a peer's copy would not repair.
package damage

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/journal"
)

// damageError marks its cause as damage, and adds nothing to the text.
type damageError struct{ error }

func (e damageError) Unwrap() error { return e.error }

// Mark returns err, marked as damage.
func Mark(err error) error { return damageError{err} }

// Errorf is fmt.Errorf for an error that is marked as damage.
func Errorf(format string, args ...any) error { return damageError{fmt.Errorf(format, args...)} }

// Is reports that an error was marked, where it was found, as a fault in the store's files.
func Is(err error) bool {
	_, marked := errors.AsType[damageError](err)
	_, inJournal := errors.AsType[*journal.DamageError](err)
	return marked || inJournal || errors.Is(err, journal.ErrMissing) || errors.Is(err, core.Damaged)
}

// MarkLostBytes marks the error of reading a file that must exist, if the file is gone or the disk cannot return its
// bytes.
func MarkLostBytes(err error) error {
	failed, ok := errors.AsType[*fs.PathError](err)
	if ok && (errors.Is(err, fs.ErrNotExist) || failed.Op == "read" && errors.Is(err, syscall.EIO)) {
		return damageError{err}
	}
	return err
}
