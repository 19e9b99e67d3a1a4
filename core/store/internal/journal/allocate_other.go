//go:build !linux

package journal

import "errors"

// Allocate returns errors.ErrUnsupported, because only Linux has a system call for it.
func Allocate(string, int64) error { return errors.ErrUnsupported }
