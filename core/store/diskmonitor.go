package store

import (
	"cmp"
	"math"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/journal"
	"github.com/tandem-mq/tandem/core/store/internal/kv"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

const (
	// spareStep is the unit in which the ballast grows. It is also what the journal writes ahead.
	spareStep = 1 << 20
	// filesPerInterval spreads the cost of sizing a folder of very many files.
	filesPerInterval = 1000
)

// diskMonitor tracks the disk's free space and the data folder's size, and manages the ballast.
type diskMonitor struct {
	fs      FS
	dir     string
	minFree int64
	ballast ballast
	// changed asks for a new reading.
	changed Signal
	// stateBytes and journalBytes are those folders' sizes as last measured, plus what was written since.
	stateBytes, journalBytes atomic.Int64
	// skip is the number of readings left until the folders are measured again.
	skip int
	// pinned is set while a snapshot keeps a dead segment from being unlinked.
	pinned atomic.Bool
	// contested is set while checkpoints wait for another program to stop filling the disk.
	contested atomic.Bool
	// written counts the bytes written to the journal, to tell our own use of space from another program's.
	written atomic.Int64

	// mu is taken last, and never held across IO.
	mu   sync.Mutex
	last Space
	// roomFound is closed at the next reading that finds room. It is nil while nobody waits.
	roomFound chan struct{}
}

func newDiskMonitor(opts Options) *diskMonitor {
	m := &diskMonitor{fs: opts.FS, dir: opts.Dir, minFree: opts.MinFreeBytes, changed: NewSignal()}
	m.ballast.path = filepath.Join(opts.Dir, ballastFile)
	m.ballast.refresh()
	m.measureFolder()
	return m
}

// free reads the free space. If the file system cannot say, it is assumed to have room; a write will fail if it has
// not.
func (m *diskMonitor) free() int64 {
	total, free, err := m.fs.Space(m.dir)
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil || total == 0 {
		return math.MaxInt64 / 2
	}
	m.last.Total = total
	m.last.Free = free
	m.last.MinFree = cmp.Or(m.minFree, min(total/10, core.MinFreeBytes))
	return free
}

// measureFolder updates the size of the data folder.
func (m *diskMonitor) measureFolder() {
	m.skip--
	if m.skip < 0 {
		state, tables := journal.FolderSize(filepath.Join(m.dir, schema.ShardDir, schema.StateDir))
		segments, files := journal.FolderSize(filepath.Join(m.dir, schema.ShardDir, schema.JournalDir))
		m.stateBytes.Store(state)
		m.journalBytes.Store(segments)
		m.skip = (tables + files) / filesPerInterval
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.last.Used = m.stateBytes.Load() + m.journalBytes.Load() + m.ballast.size.Load()
}

// stateRoom is what Badger may write by itself once it has been opened, written to or closed.
func (m *diskMonitor) stateRoom() int64 {
	return spareStep + min(2*m.stateBytes.Load(), kv.MaxTableRoom)
}

// wantedBallast is the size that the ballast should have. It grows with the data, and is enough for a stop and a
// start, for acks and deletes, and for copying half a segment.
func (m *diskMonitor) wantedBallast() int64 {
	const least = 6 << 20
	const mostForJournal = 24 << 20
	wanted := least + 2*m.stateRoom() + min(m.journalBytes.Load()/2, mostForJournal)
	return wanted / spareStep * spareStep
}

// spare is the free space less what the ballast still lacks.
func (m *diskMonitor) spare() int64 {
	return m.free() - max(0, m.wantedBallast()-m.ballast.size.Load())
}

// makeRoom gives up as much ballast as it takes to have that many bytes free.
func (m *diskMonitor) makeRoom(bytes int64) error {
	free := m.free()
	m.contested.Store(false)
	if free >= bytes {
		return nil
	}
	defer m.changed.Send()
	if free+m.ballast.refresh() < bytes {
		return m.errExhausted()
	}
	if m.isContested(free) {
		m.contested.Store(true)
		return errContested()
	}
	lacking := bytes - m.free()
	if lacking <= 0 {
		return nil
	}
	freed := m.ballast.giveUp(lacking, 0)
	if !freed {
		return m.errExhausted()
	}
	return nil
}

// isContested reports whether another program takes space as soon as it comes free. It leaves a little free, and looks
// again after a moment. Ballast that is given up for Badger would go to such a program instead.
func (m *diskMonitor) isContested(free int64) bool {
	const probeBytes = 2 * ballastStep
	const probeTime = 100 * time.Millisecond
	if free < probeBytes {
		freed := m.ballast.giveUp(probeBytes, 0)
		if freed {
			free += probeBytes
		}
	}
	before := m.written.Load()
	time.Sleep(probeTime) // other programs run on the real clock
	return m.free()+m.written.Load()-before < free/2
}

func errContested() error {
	return core.Errorf(core.DiskFull, "the server's disk is full, "+
		"and another program takes all space that comes free; stop that program")
}

func (m *diskMonitor) errExhausted() error {
	return core.Errorf(core.DiskFull, "the server's disk is full and its reserve is spent, "+
		"so nothing can be changed; free at least %s on that disk, or enlarge it",
		core.RoundSize(m.wantedBallast()))
}

// refillBallast brings the ballast towards its wanted size, without taking the room that Badger needs.
func (m *diskMonitor) refillBallast() error {
	size := m.ballast.refresh()
	wanted := m.wantedBallast()
	// Surplus ballast is given up only if that lets new messages in again. Otherwise another program might just take
	// the space.
	m.mu.Lock()
	last := m.last
	m.mu.Unlock()
	if last.Full && size > wanted && m.free()+size-wanted >= last.resumeAt() {
		freed := m.ballast.giveUp(size-wanted, 0)
		if freed {
			return nil
		}
	}

	affordable := size + m.free() - m.stateRoom() - 2*spareStep
	return m.ballast.growTo(min(wanted, affordable/spareStep*spareStep))
}
