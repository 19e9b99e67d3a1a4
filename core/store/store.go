package store

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/journal"
	"github.com/tandem-mq/tandem/core/store/internal/kv"
	"github.com/tandem-mq/tandem/core/store/internal/salvage"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// The journal's file interface, for tests that inject disk faults.
type (
	// FS is all that the journal needs from a file system.
	FS = journal.FS
	// File is an open segment.
	File = journal.File
	// Disk is the real file system.
	Disk = journal.Disk
)

// Options configures a store. Only Dir is required.
type Options struct {
	Dir    string
	Clock  core.Clock
	Logger *slog.Logger
	FS     FS
	// SegmentBytes and CheckpointBytes override the defaults in core, so that small tests can reach them.
	SegmentBytes    int64
	CheckpointBytes int
	// MinFreeBytes is the free space below which new messages are refused. The default is a tenth of the disk, up to
	// core.MinFreeBytes.
	MinFreeBytes int64
	// OnSync is called after each journal write and sync, before its writers are answered, so it must be quick.
	OnSync func(took time.Duration, bytes int)
	// Member is set for the store of a cluster node. Such a store is a follower until [Store.Lead] is called.
	Member bool
	// OnDamage is called when stored messages fail their checksum.
	OnDamage func()
}

// Store is one shard's storage. It is safe for concurrent use.
type Store struct {
	opts     Options
	state    *kv.State
	segments *journal.Folder
	cache    *batchCache
	codec    schema.Codec
	monitor  *diskMonitor
	// backups counts the backups in progress.
	backups atomic.Int32
	// proposed counts the entries that have been sealed for the replicator, and confirmed those that it has committed.
	proposed, confirmed atomic.Uint64
	// format is the staged version of the keys and records, and folderMu guards the FORMAT file. See format.go.
	format   atomic.Int64
	folderMu sync.Mutex

	// mu is the write lock. It guards the fields from here to failure.
	mu sync.Mutex
	// room wakes writers that wait for the staging entry or the overlay to drain.
	room sync.Cond
	// tx is reused for every transaction, which saves an allocation.
	tx Tx
	// staged is the key space as writers see it, and staging is the entry that collects their changes.
	staged  kv.View
	staging *entry
	// syncing is the ticket of the entry that the committer is writing.
	syncing      Ticket
	syncingBytes int
	// overlayBytes estimates the memory that staged.Top takes.
	overlayBytes int
	// frozenBytes is the size of the overlay that a checkpoint is writing.
	frozenBytes int
	time        timekeeper
	// stamp is the highest time ever given out, in Unix nanoseconds.
	stamp      int64
	lastBatch  BatchID
	applied    Applied
	replicator Replicator
	// usage says how much of each segment is live, by segment number.
	usage      map[uint64]*segmentUsage
	holders    []Holders
	candidates candidates
	zones      zones
	// wastefulSince is the uptime since which the segments, taken together, have held too many dead bytes. It is nil
	// while they do not.
	wastefulSince *time.Duration
	// synced is the progress as of the last synced entry. journalBytes is how much the journal has grown since the
	// last checkpoint began.
	synced       schema.Progress
	journalBytes int64
	// wantSegment asks the committer to start a new segment. wantFreeze asks it to freeze the overlay for a
	// checkpoint, and receives the result.
	wantSegment bool
	wantFreeze  chan<- *checkpoint
	// exhausted is set while the disk has no room for any change, even if the ballast is given up.
	exhausted bool
	// deferred holds the transactions that Eventually has put off. It is bounded: each long poll or subscription adds
	// at most one, and no new ones start while the disk is exhausted.
	deferred []func(*Tx) error
	// refusal is the error that all writers get once the store has failed or is closing.
	refusal error
	// failure is the reason that the store has stopped for good.
	failure error

	// durableMu guards durable, the key space as snapshots see it. It is taken after mu.
	durableMu sync.Mutex
	durable   kv.View

	// checkpointMu admits one checkpoint at a time, and guards state, retired and closed.
	checkpointMu sync.Mutex
	retired      []*kv.Generation
	closed       bool
	// reclaimMu admits one sweep or move at a time, and guards sweepFrom.
	reclaimMu sync.Mutex
	sweepFrom string
	// repackMu admits one Repack at a time.
	repackMu sync.Mutex

	// polling counts the long polls that are waiting.
	polling atomic.Int64

	commitWanted, checkpointWanted, sweepWanted Signal

	failed, closing, stopCommitter chan struct{}
	background, committer          sync.WaitGroup
	closeOnce                      func() error
}

// Open opens or creates the data folder and recovers what it holds.
func Open(opts Options) (*Store, error) {
	opts.Clock = cmp.Or(opts.Clock, core.SystemClock())
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	opts.FS = cmp.Or[FS](opts.FS, Disk{})
	opts.SegmentBytes = cmp.Or(opts.SegmentBytes, core.SegmentBytes)
	opts.CheckpointBytes = min(cmp.Or(opts.CheckpointBytes, core.CheckpointBytes), core.OverlayBytes)

	var s *Store
	err := prepareFolder(opts.Dir, opts.Member)
	if err == nil {
		s, err = open(opts)
		if err != nil {
			err = replaceable(opts.Dir, err)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the data folder %s: %w", opts.Dir, err)
	}
	return s, nil
}

func open(opts Options) (*Store, error) {
	monitor := newDiskMonitor(opts)
	if err := monitor.makeRoom(monitor.stateRoom()); err != nil {
		return nil, err
	}
	// Badger's lock protects the whole folder, so the state is opened before the journal is touched.
	state, err := kv.Open(filepath.Join(opts.Dir, schema.ShardDir, schema.StateDir), opts.Logger, salvage.CheckTables)
	if err != nil {
		return nil, err
	}
	opts.FS = ballastedFS{opts.FS, monitor}
	s, err := newStore(opts, state, monitor)
	if err != nil {
		return nil, errors.Join(err, state.DB.Close())
	}
	writer, err := s.recover()
	if err != nil {
		return nil, errors.Join(err, s.closeFiles())
	}
	if err := s.loadFormat(); err != nil {
		return nil, errors.Join(err, writer.Close(), s.closeFiles())
	}

	s.time.resume(s.stamp)
	s.updateSpace()

	s.committer.Go(func() { s.commitLoop(writer) })
	s.Every(clockInterval, nil, s.watchClock)
	s.Every(spaceInterval, monitor.changed, s.watchSpace)
	s.Every(checkpointInterval, s.checkpointWanted, s.checkpointIfWorthIt)
	s.Every(reclaimInterval, s.sweepWanted, func() error { return s.reclaim(sparseGrace) })
	s.sweepWanted.Send()
	return s, nil
}

// newStore builds a Store without reading any file or starting any goroutine.
func newStore(opts Options, state *kv.State, monitor *diskMonitor) (*Store, error) {
	codec, err := schema.NewCodec()
	s := &Store{
		opts:             opts,
		state:            state,
		segments:         journal.NewFolder(opts.FS, filepath.Join(opts.Dir, schema.ShardDir, schema.JournalDir)),
		cache:            newBatchCache(),
		codec:            codec,
		monitor:          monitor,
		staging:          newEntry(),
		candidates:       everyBatch(),
		zones:            oneZone(),
		commitWanted:     NewSignal(),
		checkpointWanted: NewSignal(),
		sweepWanted:      NewSignal(),
		failed:           make(chan struct{}),
		closing:          make(chan struct{}),
		stopCommitter:    make(chan struct{}),
	}
	s.room.L = &s.mu
	s.tx.store = s
	s.closeOnce = sync.OnceValue(s.shutDown)
	s.time.start(opts)
	return s, err
}

// Clock is the clock that the store stamps with.
func (s *Store) Clock() core.Clock { return s.opts.Clock }

// Logger is where the store and its users report.
func (s *Store) Logger() *slog.Logger { return s.opts.Logger }

// Failed is closed when the store has stopped writing for good. Close says why.
func (s *Store) Failed() <-chan struct{} { return s.failed }

func (s *Store) isStopping() bool { return s.writeError() != nil }

// writeError returns the error that writers get, or nil while the store accepts writes.
func (s *Store) writeError() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refusal
}

// fail stops all writing. The caller holds mu.
func (s *Store) fail(cause error) {
	if s.failure != nil {
		return
	}
	s.failure = cause
	s.refusal = errNotLeading()
	if !errors.Is(cause, ErrDeposed) {
		s.opts.Logger.Error("storage failed; no more writes are taken", "error", cause)
		s.failure = fmt.Errorf("storage failed: %w; mend the cause and start again, "+
			"and all that was confirmed will be there", cause)
		s.refusal = core.Errorf(core.Unavailable, "the server's storage has failed (see its log); "+
			"try again once it has been restarted")
	}
	close(s.failed)
	s.room.Broadcast()
	s.commitWanted.Send()
}

// Close refuses new writers, finishes what is staged, checkpoints and closes.
// All snapshots must be closed first, and none taken later. It may be called again.
func (s *Store) Close() error { return s.closeOnce() }

func (s *Store) shutDown() error {
	s.mu.Lock()
	if s.refusal == nil {
		s.refusal = core.Errorf(core.Unavailable, "the server is shutting down; try again once it is back")
	}
	s.room.Broadcast()
	s.mu.Unlock()

	close(s.closing)
	s.background.Wait()

	// A caller's own Reclaim or Checkpoint may still be under way.
	s.reclaimMu.Lock()
	defer s.reclaimMu.Unlock()
	s.checkpointMu.Lock()
	defer s.checkpointMu.Unlock()
	err := s.checkpoint()
	if errors.Is(err, core.DiskFull) {
		err = nil // nothing is lost: the next start replays the journal
	}

	s.closed = true
	close(s.stopCommitter)
	s.committer.Wait()
	return errors.Join(cmp.Or(s.failure, err), s.closeFiles())
}

func (s *Store) closeFiles() error {
	for _, g := range append(s.retired, s.staged.Base) {
		g.Discard()
	}
	s.segments.Close()
	if err := s.monitor.makeRoom(s.monitor.stateRoom()); err != nil {
		return fmt.Errorf("the state stays open until the process ends, and nothing is lost: %w", err)
	}
	return s.state.DB.Close()
}
