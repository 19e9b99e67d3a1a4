package journal

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// Space implements FS.
func (Disk) Space(dir string) (total, free int64, err error) {
	var mine, all uint64
	name, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &mine, &all, nil)
	}
	if err != nil {
		return 0, 0, &os.PathError{Op: "GetDiskFreeSpaceEx", Path: dir, Err: err}
	}
	return int64(all), int64(mine), nil
}

// Allocated is the space that a file takes.
func Allocated(info fs.FileInfo) int64 { return info.Size() }

// IsFull reports whether a write failed for lack of space.
func IsFull(err error) bool {
	return errors.Is(err, windows.ERROR_DISK_FULL) || errors.Is(err, windows.ERROR_HANDLE_DISK_FULL)
}

// LockBadger takes the lock that Badger takes on a folder: a file that is deleted when it is closed. It returns
// ErrLocked if Badger has the folder open.
func LockBadger(dir string) (io.Closer, error) { return Lock(dir) }

// Lock locks a folder exclusively. It returns ErrLocked if somebody else has.
func Lock(dir string) (io.Closer, error) {
	path := filepath.Join(dir, "LOCK")
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	handle, err := windows.CreateFile(name, 0, 0, nil, windows.OPEN_ALWAYS, windows.FILE_FLAG_DELETE_ON_CLOSE, 0)
	if errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		return nil, ErrLocked
	} else if err != nil {
		return nil, &os.PathError{Op: "lock", Path: path, Err: err}
	}
	return os.NewFile(uintptr(handle), path), nil
}
