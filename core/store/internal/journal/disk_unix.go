//go:build unix

package journal

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// Space implements FS. It leaves out of free what only root may use.
func (Disk) Space(dir string) (total, free int64, err error) {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(dir, &stat); err != nil {
		return 0, 0, &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	total, free = spaceOf(&stat)
	return total, free, nil
}

func spaceOf(stat *syscall.Statfs_t) (total, free int64) {
	return int64(stat.Blocks) * blockBytes(stat), int64(stat.Bavail) * blockBytes(stat)
}

// Allocated is the space that a file takes, which is less than its size if it is sparse.
func Allocated(info fs.FileInfo) int64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Blocks * 512
	}
	return info.Size()
}

// IsFull reports whether a write failed for lack of space.
func IsFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// LockBadger takes the lock that Badger takes on a folder, without writing to it. It returns ErrLocked if Badger has
// the folder open.
func LockBadger(dir string) (io.Closer, error) { return lock(dir, syscall.LOCK_SH) }

// Lock locks a folder exclusively. It returns ErrLocked if somebody else has.
func Lock(dir string) (io.Closer, error) { return lock(dir, syscall.LOCK_EX) }

func lock(dir string, how int) (io.Closer, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(folder.Fd()), how|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = ErrLocked
	}
	if err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}
