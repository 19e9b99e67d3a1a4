package store

import (
	"errors"
	"runtime"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/journal"
	"github.com/tandem-mq/tandem/core/store/internal/kv"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// sealedEntry is an entry that takes no more changes, and whose position in the journal is fixed.
type sealedEntry struct {
	*entry
	at journal.Position
	// stored lists the batches to write, in order.
	stored []*stagedBatch
	// top is the overlay that snapshots get once the entry is synced.
	top *kv.Overlay
	// reached is the store's progress once the entry is synced.
	reached schema.Progress
	// effects is set if the entry must be replicated before it is written.
	effects    *effects
	replicator Replicator
	// checkpoint is set if the overlay was frozen right after this entry. It is sent to deliver once the entry is
	// synced.
	checkpoint *checkpoint
	deliver    chan<- *checkpoint
}

// commitLoop is the only goroutine that writes to the journal.
func (s *Store) commitLoop(writer *journal.Writer) {
	defer func() { _ = writer.Close() }() // every confirmed entry is synced already
	var frame journal.Frame
	var effectsBuffer []byte
	for {
		select {
		case <-s.commitWanted:
		case <-s.stopCommitter:
			s.commit(writer, &frame, &effectsBuffer)
			return
		}
		// Yield, so that writers that are ready to run join this entry and share its sync.
		runtime.Gosched()
		s.commit(writer, &frame, &effectsBuffer)
		if frame.Cap() > core.PooledBufferBytes {
			frame = journal.Frame{}
			effectsBuffer = nil
		}
	}
}

// commit seals, replicates, writes and syncs one entry. It reuses the memory of frame and effectsBuffer.
func (s *Store) commit(writer *journal.Writer, frame *journal.Frame, effectsBuffer *[]byte) {
	e := s.seal(writer)
	if e == nil {
		return
	}

	var err error
	if e.effects != nil {
		err = s.replicate(e, effectsBuffer)
	}
	if e.format != 0 && err == nil {
		err = s.markFolder(schema.Format{Version: e.format})
	}
	if e.advances {
		e.changes = schema.AppendApplied(append(e.changes, schema.OpApplied), e.reached.Applied)
	}
	if len(e.changes) > 0 && err == nil {
		err = s.write(e, writer, frame)
	}

	if err == nil {
		s.cacheHot(e.stored, writer.End().Index)
	}
	for _, b := range e.batches {
		b.pieces = nil // an idle Packer must not keep requests in memory
	}
	e.reached.Position = writer.End()
	s.finish(e, err)
}

// write appends an entry to the journal and syncs it.
func (s *Store) write(e *sealedEntry, writer *journal.Writer, frame *journal.Frame) error {
	frame.Reset()
	for _, b := range e.stored {
		frame.BeginBatch(uint64(b.id))
		for _, p := range b.pieces {
			frame.Write(p.data[p.start:p.end])
		}
		frame.EndBatch()
	}

	began := s.opts.Clock.Uptime()
	err := writer.Append(e.at, frame, e.changes)
	if err == nil && s.opts.OnSync != nil {
		s.opts.OnSync(s.opts.Clock.Uptime()-began, int(writer.End().Offset-e.at.Offset))
	}
	return err
}

// seal closes the staging entry and starts the next. It returns nil if there is nothing to write.
func (s *Store) seal(writer *journal.Writer) *sealedEntry {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.staging.isEmpty() && s.wantFreeze == nil && !s.wantSegment {
		return nil
	}

	e := &sealedEntry{entry: s.staging, at: writer.End(), deliver: s.wantFreeze}
	if s.failure == nil {
		_ = s.runGuarded(func(tx *Tx) error {
			s.finalize(tx, e, writer)
			return nil
		})
	}
	s.staging = newEntry()
	s.wantFreeze = nil
	s.wantSegment = false
	if s.failure != nil {
		s.abandon(e)
		return nil
	}

	s.syncing = e.ticket
	s.syncingBytes = e.bytes()
	if e.effects != nil {
		s.proposed.Add(1)
	}
	if e.deliver != nil {
		e.checkpoint = s.freeze()
	}
	e.top = s.staged.Top.Copy()
	s.room.Broadcast()
	return e
}

// finalize makes an entry's last changes: those that flushers have delayed, and those that depend on its position in
// the journal.
func (s *Store) finalize(tx *Tx, e *sealedEntry, writer *journal.Writer) {
	for i := 0; i < len(e.flushers); i++ { //nolint:intrange // a flusher may add others
		e.flushers[i].Flush(tx)
	}

	forced := s.wantSegment && e.at.Offset > journal.SegmentHeaderBytes
	if forced || e.at.Offset >= s.opts.SegmentBytes {
		e.at = writer.NextSegment()
	}

	e.replicator = s.replicator
	if e.replicator != nil {
		e.effects = s.effectsOf(e.entry)
		e.advances = e.effects != nil
	}

	s.place(tx, e)
	if forced || e.advances || len(e.changes) > 0 {
		e.changes = core.AppendUvarints(e.changes, schema.OpCounters, uint64(s.stamp), uint64(s.lastBatch))
		s.usageOf(e.at.Segment)
	}
	e.reached = schema.Progress{Stamp: s.stamp, LastBatch: uint64(s.lastBatch), Applied: schema.Applied(s.applied)}
}

// place gives each batch its location in the journal, and turns the entry's changes of reference counts into stored
// totals, so that replaying the entry twice does no harm.
func (s *Store) place(tx *Tx, e *sealedEntry) {
	tally := segmentTally{store: s}
	offset := e.at.Offset + journal.EntryHeaderBytes
	store := func(b *stagedBatch, l *schema.Location) {
		l.Segment = e.at.Segment
		l.Offset = offset
		offset += int64(journal.BatchHeaderBytes + b.bytes)
		e.stored = append(e.stored, b)
		tally.add(*l, 1)
	}

	for _, b := range e.batches {
		b.sealed = true
		if refs := e.refs[b.id]; refs > 0 {
			l := schema.Location{Bytes: b.bytes, Records: b.records, Encoding: b.encoding, Refs: refs}
			store(b, &l)
			tx.Insert(schema.BatchKey(uint64(b.id)), l.Encode())
			delete(e.refs, b.id)
		} else {
			s.candidates.forget(b.id)
		}
	}

	for id, delta := range e.refs {
		if delta == 0 {
			continue
		}
		l, err := s.staged.Locate(uint64(id))
		tx.Must(err)
		if l.Refs == 0 || l.Refs+delta < 0 {
			tx.Must(s.errMiscounted(id, l.Refs, delta))
		}
		l.Refs += delta
		if l.Refs > 0 {
			tx.Put(schema.BatchKey(uint64(id)), l.Encode())
		} else {
			tx.Delete(schema.BatchKey(uint64(id)))
			tally.add(l, -1)
		}
		if l.Refs == 0 || l.Records == 1 {
			s.candidates.forget(id)
		}
	}

	// A moved batch may have been released since it was read.
	for _, b := range e.moves {
		l, err := s.staged.Locate(uint64(b.id))
		tx.Must(err)
		if l.Refs > 0 && l.Segment == b.from {
			tally.add(l, -1)
			store(b, &l)
			tx.Put(schema.BatchKey(uint64(b.id)), l.Encode())
		}
	}
	tally.save(tx)
}

// finish shows a synced entry to readers, then answers its writers.
func (s *Store) finish(e *sealedEntry, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.syncing = Ticket{}
	s.syncingBytes = 0
	if err != nil {
		s.fail(err)
		s.abandon(e)
		return
	}

	if end := e.reached.Position; end != s.synced.Position {
		s.journalBytes += end.Offset - e.at.Offset
		s.monitor.journalBytes.Add(end.Offset - e.at.Offset)
		s.usageOf(end.Segment).size = end.Offset
	}
	s.synced = e.reached
	if e.effects != nil {
		s.applied = Applied(e.reached.Applied)
		s.confirmed.Add(1)
	}

	s.durableMu.Lock()
	s.durable = kv.View{Top: e.top, Frozen: s.staged.Frozen, Base: s.staged.Base, Index: e.reached.Position.Index}
	s.durableMu.Unlock()
	for _, f := range e.onDurable {
		f()
	}
	e.ticket.complete(nil)

	if e.checkpoint != nil {
		e.checkpoint.reached = e.reached
		s.journalBytes = 0
		e.checkpoint.dropUnfinished()
		e.deliver <- e.checkpoint
	} else if s.overlayBytes >= s.opts.CheckpointBytes || s.journalBytes >= 2*s.opts.SegmentBytes {
		s.checkpointWanted.Send()
	}
}

// abandon answers the writers of an entry that may or may not be on disk with outcome_unknown.
func (s *Store) abandon(e *sealedEntry) {
	cause := "the server's storage failed while this was being written; once the server is back"
	if errors.Is(s.failure, ErrDeposed) {
		cause = "the leader lost its majority while this was being written; once there is a leader again"
	}
	e.ticket.complete(core.Errorf(core.OutcomeUnknown, "%s, repeat the request with the same id", cause))
	if e.deliver != nil {
		e.deliver <- nil
	}
}
