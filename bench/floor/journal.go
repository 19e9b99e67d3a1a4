package floor

import (
	"errors"
	"hash/crc32"
	"os"
	"slices"
	"sync"
)

// extent is where one request's messages lie in the file.
type extent struct {
	offset   int64
	size     int
	messages int
	checksum uint32
}

// journal is one growing file. Whatever is staged during one sync shares the next.
type journal struct {
	file  *os.File
	table *crc32.Table

	mu            sync.Mutex
	synced        sync.Cond
	staged, spare []byte
	// end counts the bytes staged so far, and durable those synced.
	end, durable int64
	syncing      bool
	failure      error
	extents      []extent
	// grown is closed and replaced after each sync.
	grown chan struct{}
	// next is the first extent not handed out; held counts the messages not acked.
	next, held int
}

func newJournal(file *os.File) *journal {
	j := &journal{file: file, table: crc32.MakeTable(crc32.Castagnoli), grown: make(chan struct{})}
	j.synced.L = &j.mu
	return j
}

// commit returns once data is on disk. A positive messages is how many it adds; a negative one, how many it acks.
func (j *journal) commit(data []byte, messages int) error {
	checksum := crc32.Checksum(data, j.table)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.held += messages
	if messages > 0 {
		j.extents = append(j.extents, extent{offset: j.end, size: len(data), messages: messages, checksum: checksum})
	}
	j.staged = append(j.staged, data...)
	j.end += int64(len(data))
	for end := j.end; j.durable < end && j.failure == nil; {
		if j.syncing {
			j.synced.Wait()
		} else {
			j.sync()
		}
	}
	return j.failure
}

// sync is called with the lock held, and lets go of it while the disk works.
func (j *journal) sync() {
	group, end := j.staged, j.end
	j.staged, j.syncing = j.spare[:0], true
	j.mu.Unlock()
	_, err := j.file.Write(group)
	err = errors.Join(err, syncData(j.file))
	j.mu.Lock()
	j.spare, j.durable, j.syncing, j.failure = group, end, false, err
	close(j.grown)
	j.grown = make(chan struct{})
	j.synced.Broadcast()
}

// take hands out the next durable extents, up to most messages. If there are
// none, grown closes when there may be.
func (j *journal) take(most int) (taken []extent, grown <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	first := j.next
	for ; most > 0 && j.next < len(j.extents) && j.extents[j.next].offset < j.durable; j.next++ {
		most -= j.extents[j.next].messages
	}
	return j.extents[first:j.next], j.grown
}

// read appends the extents' verified bytes to dst.
func (j *journal) read(dst []byte, extents []extent) ([]byte, error) {
	for _, e := range extents {
		dst = slices.Grow(dst, e.size)[:len(dst)+e.size]
		data := dst[len(dst)-e.size:]
		if _, err := j.file.ReadAt(data, e.offset); err != nil {
			return dst, err
		}
		if crc32.Checksum(data, j.table) != e.checksum {
			return dst, errors.New("the file does not match its checksum")
		}
	}
	return dst, nil
}

func (j *journal) len() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.held
}
