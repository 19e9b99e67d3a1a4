package store

import (
	"cmp"
	"io/fs"
	"math"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/journal"
)

const (
	// mostTableRoom covers a flush of both memtables and two compactions at once.
	mostTableRoom = 48 << 20
	// spareStep is the unit in which the ballast grows. It is also what the journal writes ahead.
	spareStep = 1 << 20
	// filesPerInterval spreads the cost of sizing a folder of very many files.
	filesPerInterval = 1000
)

// gauge reads the disk, and keeps the ballast.
type gauge struct {
	fs      FS
	dir     string
	minFree int64
	ballast ballast
	// changed asks for a new reading.
	changed Signal
	// stateBytes and journalBytes are those folders' sizes and what was written since, and skip counts the readings until they are next sized.
	stateBytes, journalBytes atomic.Int64
	skip                     int
	// pinned is set while a snapshot keeps a dead segment from being unlinked.
	pinned atomic.Bool
	// contested is set while checkpoints wait for another program to stop filling the disk, and written counts what the journal takes.
	contested atomic.Bool
	written   atomic.Int64

	// mu is taken last, and never held across IO.
	mu   sync.Mutex
	last Space
	// judged is closed at the next reading that finds room. It is nil while nobody waits.
	judged chan struct{}
}

func newGauge(opts Options) *gauge {
	g := &gauge{fs: opts.FS, dir: opts.Dir, minFree: opts.MinFreeBytes, changed: NewSignal()}
	g.ballast.path = filepath.Join(opts.Dir, ballastFile)
	g.ballast.look()
	g.sizeFolder()
	return g
}

// free asks the file system. One that cannot say is taken to have room, since writes will tell.
func (g *gauge) free() int64 {
	total, free, err := g.fs.Space(g.dir)
	g.mu.Lock()
	defer g.mu.Unlock()
	if err != nil || total == 0 {
		return math.MaxInt64 / 2
	}
	g.last.Total, g.last.Free, g.last.MinFree = total, free, cmp.Or(g.minFree, min(total/10, core.MinFreeBytes))
	return free
}

func (g *gauge) sizeFolder() {
	g.skip--
	if g.skip < 0 {
		state, tables := folderSize(filepath.Join(g.dir, shardDir, stateDir))
		segments, files := folderSize(filepath.Join(g.dir, shardDir, journalDir))
		g.stateBytes.Store(state)
		g.journalBytes.Store(segments)
		g.skip = (tables + files) / filesPerInterval
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.last.Used = g.stateBytes.Load() + g.journalBytes.Load() + g.ballast.size.Load()
}

// folderSize passes over the files that go while it looks.
func folderSize(dir string) (bytes int64, files int) {
	_ = filepath.WalkDir(dir+string(filepath.Separator), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				bytes += journal.Allocated(info)
				files++
			}
		}
		return nil
	})
	return bytes, files
}

// stateRoom is what Badger may write by itself once it has been opened, written to or closed.
func (g *gauge) stateRoom() int64 { return spareStep + min(2*g.stateBytes.Load(), mostTableRoom) }

// wantedBallast follows the data, so a small folder has a small one. It pays for a
// stop and a start, for acks and deletes, and for copying half a segment forward.
func (g *gauge) wantedBallast() int64 {
	const least, mostForJournal = 6 << 20, 24 << 20
	return (least + 2*g.stateRoom() + min(g.journalBytes.Load()/2, mostForJournal)) / spareStep * spareStep
}

// spare is the free space less what the ballast still lacks.
func (g *gauge) spare() int64 { return g.free() - max(0, g.wantedBallast()-g.ballast.size.Load()) }

// makeRoom gives up as much ballast as it takes to have that many bytes free.
func (g *gauge) makeRoom(bytes int64) error {
	free := g.free()
	g.contested.Store(false)
	if free >= bytes {
		return nil
	}
	defer g.changed.Send()
	if free+g.ballast.look() < bytes {
		return g.errExhausted()
	}
	if g.isContested(free) {
		g.contested.Store(true)
		return errContested()
	}
	if lacking := bytes - g.free(); lacking > 0 && !g.ballast.giveUp(lacking, 0) {
		return g.errExhausted()
	}
	return nil
}

// isContested leaves a little space free and looks whether it stays so. If it does not, Badger would lose the race for more.
func (g *gauge) isContested(free int64) bool {
	const bait, patience = 2 * ballastStep, 100 * time.Millisecond
	if free < bait && g.ballast.giveUp(bait, 0) {
		free += bait
	}
	before := g.written.Load()
	time.Sleep(patience) // other programs run on the real clock
	return g.free()+g.written.Load()-before < free/2
}

func errContested() error {
	return core.Errorf(core.DiskFull, "the server's disk is full, and another program takes all space that comes free; stop that program")
}

func (g *gauge) errExhausted() error {
	return core.Errorf(core.DiskFull, "the server's disk is full and its reserve is spent, so nothing can be changed; free at least %s on that disk, or enlarge it",
		core.RoundSize(g.wantedBallast()))
}

// refillBallast leaves Badger its room.
func (g *gauge) refillBallast() error {
	size, wanted := g.ballast.look(), g.wantedBallast()
	// What the data no longer calls for goes only if it ends the refusals, since another program might take it in vain.
	g.mu.Lock()
	last := g.last
	g.mu.Unlock()
	if last.Full && size > wanted && g.free()+size-wanted >= last.resumeAt() && g.ballast.giveUp(size-wanted, 0) {
		return nil
	}
	return g.ballast.growTo(min(wanted, (size+g.free()-g.stateRoom()-2*spareStep)/spareStep*spareStep))
}
