package journal

import (
	"errors"
	"os"
	"syscall"
)

// Sync skips the file's times, which would cost a file system commit for each entry.
func (f diskFile) Sync() error {
	for {
		if err := syscall.Fdatasync(int(f.Fd())); !errors.Is(err, syscall.EINTR) {
			return os.NewSyscallError("fdatasync", err)
		}
	}
}
