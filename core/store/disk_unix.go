//go:build unix

package store

import (
	"io/fs"
	"os"
	"syscall"
)

// diskSpace leaves out of free what only root may use.
func diskSpace(dir string) (total, free int64, err error) {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(dir, &stat); err != nil {
		return 0, 0, &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	block := int64(stat.Bsize) //nolint:unconvert // its type differs between systems
	return int64(stat.Blocks) * block, int64(stat.Bavail) * block, nil
}

// allocated is less than the size for Badger's sparse files.
func allocated(info fs.FileInfo) int64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Blocks * 512
	}
	return info.Size()
}
