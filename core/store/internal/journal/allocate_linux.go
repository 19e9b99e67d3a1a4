package journal

import (
	"errors"
	"os"
	"syscall"
)

// Allocate gives the first bytes of a file their blocks without writing them. It may return errors.ErrUnsupported.
func Allocate(path string, bytes int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	for {
		if err := syscall.Fallocate(int(file.Fd()), 0, 0, bytes); !errors.Is(err, syscall.EINTR) {
			return errors.Join(os.NewSyscallError("fallocate", err), file.Close())
		}
	}
}
