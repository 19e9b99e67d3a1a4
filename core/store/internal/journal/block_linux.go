package journal

import "syscall"

// blockBytes is the unit of a file system's block counts. Bsize is only the best size for a
// transfer, which on a bind mount of Docker Desktop is 256 times as large.
func blockBytes(stat *syscall.Statfs_t) int64 {
	return int64(stat.Frsize) //nolint:unconvert // its type differs between processors
}
