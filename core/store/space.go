package store

import (
	"time"

	"github.com/tandem-mq/tandem/core"
)

const spaceInterval = time.Second

// Space describes the disk as of at most a second ago, in bytes.
type Space struct {
	// Total and Free are those of the file system, and Used is what the data folder takes of it.
	Total, Free, Used int64
	// MinFree is the free space below which new messages are refused, and Full says that they are.
	MinFree int64
	Full    bool
}

// resumeAt is the free space at which new messages are accepted again. It is above MinFree, so that a disk near the
// limit does not switch with every entry.
func (s Space) resumeAt() int64 { return s.MinFree + s.MinFree/4 }

// Space returns the last reading. It makes no system call.
func (s *Store) Space() Space {
	s.monitor.mu.Lock()
	defer s.monitor.mu.Unlock()
	return s.monitor.last
}

// AwaitSpace returns a channel that is closed when it is worth asking [Tx.Admit] again.
func (s *Store) AwaitSpace() <-chan struct{} {
	m := s.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.roomFound == nil {
		m.roomFound = make(chan struct{})
	}
	return m.roomFound
}

// Admit returns an error if there is no room for about that many bytes of new messages. Call it before staging them.
// It reads the free space once per entry and subtracts all that is not yet written, so publishers cannot fill the disk
// between two readings.
func (tx *Tx) Admit(bytes int) error {
	s := tx.store
	if s.replicator != nil {
		if err := s.replicator.Admit(); err != nil {
			return err
		}
	}

	spare := s.staging.spare
	if spare == 0 {
		spare = s.monitor.spare() - int64(s.syncingBytes)
	}
	left := spare - int64(s.staging.bytes())
	space := s.setFull(left)
	if space.Full {
		s.staging.spare = 0
		return core.Errorf(core.DiskFull, "the server's disk is nearly full, "+
			"so it takes no new messages until %s are free (see --min-free); "+
			"consume, purge, truncate or delete what is not needed, or enlarge the disk",
			core.RoundSize(space.resumeAt()))
	}
	if left-int64(bytes) < space.MinFree/2 {
		return core.Errorf(core.DiskFull, "the server's disk has no room for %s more; "+
			"send less at a time, or free space on it", core.RoundSize(int64(bytes)))
	}
	if !s.staging.isEmpty() {
		s.staging.spare = spare // not for an empty entry, which may stay open for hours
	}
	return nil
}

// AdmitRewrite returns an error if there is no room to copy live messages, as compaction and repacking do to free
// others. It leaves room for acks and deletes.
func (s *Store) AdmitRewrite() error {
	if space := s.Space(); space.Full && s.monitor.spare() < space.MinFree/4 {
		return core.Errorf(core.DiskFull, "the server's disk has no room to compact messages; free space on it")
	}
	return nil
}

// setFull decides whether to refuse new messages with left bytes free, and logs a change. The caller holds mu.
func (s *Store) setFull(left int64) Space {
	m := s.monitor
	m.mu.Lock()
	was := m.last.Full
	m.last.Full = s.exhausted || left < m.last.MinFree || was && left < m.last.resumeAt()
	space := m.last
	m.mu.Unlock()

	if space.Full && !was {
		s.opts.Logger.Warn("the disk is nearly full; new messages are refused, and reads, acks and deletes go on",
			"folder", s.opts.Dir, "free", space.Free, "min_free", space.MinFree, "resumes_at", space.resumeAt())
		s.sweepWanted.Send()
	} else if was && !space.Full {
		s.opts.Logger.Info("the disk has room again; new messages are taken", "folder", s.opts.Dir, "free", space.Free)
		m.changed.Send()
	}
	return space
}

// canCopy reports whether that many bytes leave room for the checkpoint that follows them. The caller holds mu.
func (s *Store) canCopy(bytes int64) bool {
	m := s.monitor
	available := m.free() + m.ballast.size.Load() - bytes
	unwritten := int64(s.overlayBytes + s.syncingBytes + s.staging.bytes())
	return available >= m.stateRoom()+unwritten+2*spareStep
}

// checkExhausted returns an error while the disk is so full that the rest of the ballast is needed to stop and restart
// the server. The caller holds mu.
func (s *Store) checkExhausted() error {
	if s.exhausted {
		s.setExhausted()
		if s.exhausted {
			return s.monitor.errExhausted()
		}
	}
	return nil
}

// setExhausted updates s.exhausted from a new reading. The caller holds mu.
func (s *Store) setExhausted() {
	was := s.exhausted
	s.exhausted = !s.canCopy(0)
	if s.exhausted && !was {
		s.opts.Logger.Error("the disk is full and the ballast is spent; every change is refused until space is freed",
			"folder", s.opts.Dir)
		s.room.Broadcast()
	}
}

// updateSpace reads the free space, updates what is refused, and wakes those who wait for room.
func (s *Store) updateSpace() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setExhausted()
	if s.monitor.contested.Load() {
		s.room.Broadcast()
	}
	left := s.monitor.spare() - int64(s.syncingBytes+s.staging.bytes())
	full := s.setFull(left).Full
	m := s.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	if !full && m.roomFound != nil {
		close(m.roomFound)
		m.roomFound = nil
	}
}

// watchSpace is the disk monitor's periodic work.
func (s *Store) watchSpace() error {
	s.monitor.measureFolder()
	err := s.monitor.refillBallast()
	s.updateSpace()
	return err
}
