//go:build !linux

package journal

import "errors"

// Allocate has a system call only on Linux.
func Allocate(string, int64) error { return errors.ErrUnsupported }
