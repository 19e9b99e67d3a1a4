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
	g := &diskMonitor{fs: opts.FS, dir: opts.Dir, minFree: opts.MinFreeBytes, changed: NewSignal()}
	g.ballast.path = filepath.Join(opts.Dir, ballastFile)
	g.ballast.refresh()
	g.measureFolder()
	return g
}

// free reads the free space. If the file system cannot say, it is assumed to have room; a write will fail if it has
// not.
func (g *diskMonitor) free() int64 {
	total, free, err := g.fs.Space(g.dir)
	g.mu.Lock()
	defer g.mu.Unlock()
	if err != nil || total == 0 {
		return math.MaxInt64 / 2
	}
	g.last.Total = total
	g.last.Free = free
	g.last.MinFree = cmp.Or(g.minFree, min(total/10, core.MinFreeBytes))
	return free
}

// measureFolder updates the size of the data folder.
func (g *diskMonitor) measureFolder() {
	g.skip--
	if g.skip < 0 {
		state, tables := journal.FolderSize(filepath.Join(g.dir, schema.ShardDir, schema.StateDir))
		segments, files := journal.FolderSize(filepath.Join(g.dir, schema.ShardDir, schema.JournalDir))
		g.stateBytes.Store(state)
		g.journalBytes.Store(segments)
		g.skip = (tables + files) / filesPerInterval
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.last.Used = g.stateBytes.Load() + g.journalBytes.Load() + g.ballast.size.Load()
}

// stateRoom is what Badger may write by itself once it has been opened, written to or closed.
func (g *diskMonitor) stateRoom() int64 {
	return spareStep + min(2*g.stateBytes.Load(), kv.MaxTableRoom)
}

// wantedBallast is the size that the ballast should have. It grows with the data, and is enough for a stop and a
// start, for acks and deletes, and for copying half a segment.
func (g *diskMonitor) wantedBallast() int64 {
	const least, mostForJournal = 6 << 20, 24 << 20
	return (least + 2*g.stateRoom() + min(g.journalBytes.Load()/2, mostForJournal)) / spareStep * spareStep
}

// spare is the free space less what the ballast still lacks.
func (g *diskMonitor) spare() int64 {
	return g.free() - max(0, g.wantedBallast()-g.ballast.size.Load())
}

// makeRoom gives up as much ballast as it takes to have that many bytes free.
func (g *diskMonitor) makeRoom(bytes int64) error {
	free := g.free()
	g.contested.Store(false)
	if free >= bytes {
		return nil
	}
	defer g.changed.Send()
	if free+g.ballast.refresh() < bytes {
		return g.errExhausted()
	}
	if g.isContested(free) {
		g.contested.Store(true)
		return errContested()
	}
	lacking := bytes - g.free()
	if lacking <= 0 {
		return nil
	}
	freed := g.ballast.giveUp(lacking, 0)
	if !freed {
		return g.errExhausted()
	}
	return nil
}

// isContested reports whether another program takes space as soon as it comes free. It leaves a little free, and looks
// again after a moment. Ballast that is given up for Badger would go to such a program instead.
func (g *diskMonitor) isContested(free int64) bool {
	const bait, patience = 2 * ballastStep, 100 * time.Millisecond
	if free < bait {
		freed := g.ballast.giveUp(bait, 0)
		if freed {
			free += bait
		}
	}
	before := g.written.Load()
	time.Sleep(patience) // other programs run on the real clock
	return g.free()+g.written.Load()-before < free/2
}

func errContested() error {
	return core.Errorf(core.DiskFull, "the server's disk is full, "+
		"and another program takes all space that comes free; stop that program")
}

func (g *diskMonitor) errExhausted() error {
	return core.Errorf(core.DiskFull, "the server's disk is full and its reserve is spent, "+
		"so nothing can be changed; free at least %s on that disk, or enlarge it",
		core.RoundSize(g.wantedBallast()))
}

// refillBallast brings the ballast towards its wanted size, without taking the room that Badger needs.
func (g *diskMonitor) refillBallast() error {
	size := g.ballast.refresh()
	wanted := g.wantedBallast()
	// Surplus ballast is given up only if that lets new messages in again. Otherwise another program might just take
	// the space.
	g.mu.Lock()
	last := g.last
	g.mu.Unlock()
	if last.Full && size > wanted && g.free()+size-wanted >= last.resumeAt() {
		freed := g.ballast.giveUp(size-wanted, 0)
		if freed {
			return nil
		}
	}

	affordable := size + g.free() - g.stateRoom() - 2*spareStep
	return g.ballast.growTo(min(wanted, affordable/spareStep*spareStep))
}
