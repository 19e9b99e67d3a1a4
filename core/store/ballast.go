package store

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/tandem-mq/tandem/core/store/internal/journal"
)

// ballastFile is the ballast's name in the data folder.
const ballastFile = "BALLAST"

// ballastStep is the unit in which the ballast is given up.
const ballastStep = 32 << 10

// ballast is a file that only takes space, to be given up when another program has taken all the rest.
type ballast struct {
	path string
	// mu admits one change of the file at a time.
	mu   sync.Mutex
	size atomic.Int64
}

// refresh reads the file's size from disk, because an operator or an earlier run may have changed it.
func (b *ballast) refresh() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.stat()
}

// stat is refresh for a caller that holds mu.
func (b *ballast) stat() (size int64) {
	if info, err := os.Stat(b.path); err == nil {
		size = min(info.Size(), journal.Allocated(info)) // a copy may be sparse
	}
	b.size.Store(size)
	return size
}

// giveUp shrinks the file by at least bytes, and reports whether it did. It does nothing if less than keep would
// remain.
func (b *ballast) giveUp(bytes, keep int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.stat()
	left := b.stat() - bytes
	if left < keep {
		return false
	}
	err := os.Truncate(b.path, left/ballastStep*ballastStep)
	return err == nil
}

// growTo extends the file to size. A full disk is not an error.
func (b *ballast) growTo(size int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	from := b.size.Load()
	if size <= from {
		return nil
	}
	defer b.stat()
	file, err := os.OpenFile(b.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err == nil {
		err = journal.Allocate(b.path, size)
		if errors.Is(err, errors.ErrUnsupported) {
			// The bytes are random, because a file system that compresses would reserve no space for zeros.
			_, err = io.CopyN(io.NewOffsetWriter(file, from), rand.Reader, size-from)
		}
		err = errors.Join(err, file.Close())
	}
	if journal.IsFull(err) {
		return nil // the next reading of the free space will show this
	}
	return err
}

// ballastedFS retries a write that finds the disk full, after giving up some ballast. A failed write is safe to retry,
// unlike a failed sync.
type ballastedFS struct {
	FS
	monitor *diskMonitor
}

type ballastedFile struct {
	File
	monitor *diskMonitor
}

func (b ballastedFS) Open(path string, create bool) (file File, err error) {
	err = b.monitor.withBallast(0, func() (err error) {
		file, err = b.FS.Open(path, create)
		return err
	})
	if err != nil {
		return nil, err
	}
	return ballastedFile{file, b.monitor}, nil
}

func (b ballastedFile) WriteAt(data []byte, offset int64) (n int, err error) {
	err = b.monitor.withBallast(len(data), func() (err error) {
		n, err = b.File.WriteAt(data, offset)
		return err
	})
	b.monitor.written.Add(int64(n))
	return n, err
}

// withBallast runs write, and gives up ballast for as long as it fails for lack of space. It keeps enough ballast for
// Badger to be closed and opened again.
func (m *diskMonitor) withBallast(bytes int, write func() error) error {
	err := write()
	for journal.IsFull(err) {
		freed := m.ballast.giveUp(int64(bytes)+1, m.stateRoom())
		if !freed {
			break
		}
		m.changed.Send()
		err = write()
	}
	return err
}
