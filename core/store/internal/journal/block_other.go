//go:build unix && !linux

package journal

import "syscall"

// blockBytes is the unit of a file system's block counts. These systems keep the size of a transfer in another field.
func blockBytes(stat *syscall.Statfs_t) int64 { return int64(stat.Bsize) }
