package storetest

import (
	"bytes"
	"io"
	"io/fs"
	"syscall"
)

// SectorBytes is the unit that a power cut keeps or drops whole.
const SectorBytes = 512

// content is one file's bytes, as a process sees them and as the medium holds them.
type content struct {
	data, synced []byte
	dirty        map[int]bool
}

func newContent(data []byte) *content {
	return &content{data: bytes.Clone(data), synced: bytes.Clone(data), dirty: map[int]bool{}}
}

func resized(data []byte, size int) []byte {
	return append(data[:min(size, len(data))], make([]byte, max(0, size-len(data)))...)
}

func (c *content) markDirty(from, to int) {
	for sector := from / SectorBytes; sector*SectorBytes < to; sector++ {
		c.dirty[sector] = true
	}
}

// flush makes size and the dirty sectors that keep picks durable, and forgets that the others were dirty. It reports
// whether it kept some but not all of them.
func (c *content) flush(size int, keep func() bool) (torn bool) {
	kept := 0
	c.synced = resized(c.synced, size)
	for start := 0; start < size; start += SectorBytes {
		if c.dirty[start/SectorBytes] && keep() {
			sector := c.synced[start:min(start+SectorBytes, size)]
			copied := copy(sector, c.data[min(start, len(c.data)):])
			clear(sector[copied:])
			kept++
		}
	}
	torn = 0 < kept && kept < len(c.dirty)
	clear(c.dirty)
	return torn
}

type file struct {
	disk *Disk
	*content
	boot   int
	closed bool
}

// use runs one call under the disk's lock, if the file still works.
func (f *file) use(changes bool, call func() error) error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if changes {
		f.disk.countChange()
	}
	if f.boot != f.disk.boots {
		return ErrPowerCut
	}
	if f.closed {
		return fs.ErrClosed
	}
	return call()
}

func (f *file) ReadAt(into []byte, offset int64) (n int, err error) {
	err = f.use(false, func() error {
		if f.disk.failRead.isDue() {
			return ErrInjected
		}
		n = copy(into, f.data[min(int(offset), len(f.data)):])
		if n < len(into) {
			return io.EOF
		}
		return nil
	})
	return n, err
}

func (f *file) WriteAt(data []byte, offset int64) (n int, err error) {
	err = f.use(true, func() (fault error) {
		if f.disk.failWrite.isDue() {
			data = data[:min(len(data), f.disk.shortWrite)]
			fault = ErrInjected
			f.disk.struck.FailedWrites++
		}
		f.disk.full = f.disk.fill.isDue() || f.disk.full
		if fits := max(0, len(f.data)-int(offset)); f.disk.full && len(data) > fits {
			data = data[:fits]
			fault = syscall.ENOSPC
			f.disk.struck.FullWrites++
		}
		if len(data) > 0 {
			end := int(offset) + len(data)
			f.data = resized(f.data, max(end, len(f.data)))
			n = copy(f.data[offset:], data)
			f.markDirty(int(offset), end)
		}
		return fault
	})
	return n, err
}

func (f *file) Truncate(size int64) error {
	return f.use(true, func() error {
		if int(size) < len(f.data) {
			f.markDirty(int(size), len(f.data))
		}
		f.data = resized(f.data, int(size))
		return nil
	})
}

func (f *file) Sync() error {
	f.disk.awaitRelease()
	return f.use(true, func() error {
		if f.disk.failSync.isDue() {
			clear(f.dirty)
			f.disk.struck.FailedSyncs++
			return ErrInjected
		}
		f.flush(len(f.data), func() bool { return true })
		f.disk.syncs++
		return nil
	})
}

func (f *file) Close() error {
	return f.use(false, func() error {
		f.closed = true
		return nil
	})
}
