package store

import (
	"cmp"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"github.com/tandem-mq/tandem/core"
)

const (
	spaceInterval = time.Second
	// filesPerInterval spreads the cost of sizing a folder of very many files.
	filesPerInterval = 1000
)

// Space is the disk as of about a second ago, in bytes.
type Space struct {
	// Total and Free are those of the file system, and Used is what the data folder takes of it.
	Total, Free, Used int64
	// MinFree is the free space below which new messages are refused, and Full says that they are.
	MinFree int64
	Full    bool
}

// gauge keeps the last reading of the disk. Its lock is taken last, and never held across IO.
type gauge struct {
	mu   sync.Mutex
	last Space
	// skip counts the intervals until the folder is sized again.
	skip int
}

// Space costs no system call.
func (s *Store) Space() Space {
	s.gauge.mu.Lock()
	defer s.gauge.mu.Unlock()
	return s.gauge.last
}

func (s *Store) watchSpace() error {
	total, free, err := diskSpace(s.opts.Dir)
	if err != nil {
		return err
	}
	used := s.Space().Used
	if s.gauge.skip--; s.gauge.skip < 0 {
		var files int
		used, files = folderSize(s.opts.Dir)
		s.gauge.skip = files / filesPerInterval
	}
	minFree := cmp.Or(s.opts.MinFreeBytes, min(total/10, core.MinFreeBytes))
	s.gauge.mu.Lock()
	defer s.gauge.mu.Unlock()
	s.gauge.last = Space{Total: total, Free: free, Used: used, MinFree: minFree, Full: free < minFree}
	return nil
}

// folderSize passes over the files that go while it looks.
func folderSize(dir string) (bytes int64, files int) {
	_ = filepath.WalkDir(dir+string(filepath.Separator), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				bytes += allocated(info)
				files++
			}
		}
		return nil
	})
	return bytes, files
}
