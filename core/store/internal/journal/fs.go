// Package journal owns the segment files of the store's write-ahead log: their format, appending and syncing entries,
// reading batches back, and telling an entry that a crash tore from real damage.
//
// Start with format.go. writer.go appends, recover.go replays at start-up, and salvage.go reads past damage.
package journal

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// FS is all that the journal needs from a file system. Tests replace it to inject faults.
type FS interface {
	// Open opens a file for reading and writing; with create, one that must not exist yet.
	Open(path string, create bool) (File, error)
	Remove(path string) error
	// Sizes returns the size of each file in a folder, by name.
	Sizes(dir string) (map[string]int64, error)
	SyncDir(dir string) error
	// Space returns the size of the file system that holds a folder, and how much of it is free.
	Space(dir string) (total, free int64, err error)
}

// File is an open segment.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// Sync makes the file's data and size durable.
	Sync() error
	Truncate(size int64) error
}

// Disk is the real file system.
type Disk struct{}

type diskFile struct{ *os.File }

// Open implements FS.
func (Disk) Open(path string, create bool) (File, error) {
	flags := os.O_RDWR
	if create {
		flags |= os.O_CREATE | os.O_EXCL
	}
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return nil, err
	}
	return diskFile{file}, nil
}

// Remove implements FS.
func (Disk) Remove(path string) error { return os.Remove(path) }

// Sizes implements FS.
func (Disk) Sizes(dir string) (map[string]int64, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	sizes := make(map[string]int64, len(entries))
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		sizes[entry.Name()] = info.Size()
	}
	return sizes, nil
}

// SyncDir implements FS.
func (Disk) SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // it has no call for this
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// ReadOnlyDisk is the real file system, for a folder that must not change.
type ReadOnlyDisk struct{ Disk }

// Open implements FS.
func (ReadOnlyDisk) Open(path string, _ bool) (File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return diskFile{file}, nil
}

// Remove implements FS.
func (ReadOnlyDisk) Remove(string) error { return errors.ErrUnsupported }

// ErrLocked says that a server has the folder open.
var ErrLocked = errors.New("a server is using it")

// FolderSize returns the disk space that the files under dir take, and their number. It skips files that are deleted
// meanwhile.
func FolderSize(dir string) (bytes int64, files int) {
	_ = filepath.WalkDir(dir+string(filepath.Separator), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				bytes += Allocated(info)
				files++
			}
		}
		return nil
	})
	return bytes, files
}
