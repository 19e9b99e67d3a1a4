package store

import (
	"io/fs"
	"os"

	"golang.org/x/sys/windows"
)

func diskSpace(dir string) (total, free int64, err error) {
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

func allocated(info fs.FileInfo) int64 { return info.Size() }
