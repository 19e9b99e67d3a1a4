package store

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/backup"
	"github.com/tandem-mq/tandem/core/store/internal/kv"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// streamBytes is the size of the buffer through which a backup is read or written.
const streamBytes = 256 << 10

// BackupInfo describes a backup.
type BackupInfo struct {
	// Time is the moment whose state it holds.
	Time time.Time `json:"time"`
	// Bytes is its length, and BatchBytes how much of that is stored messages.
	Bytes      int64 `json:"bytes"`
	BatchBytes int64 `json:"batch_bytes"`
	Keys       int64 `json:"keys"`
	Batches    int64 `json:"batches"`
}

// Backup writes the store as of one synced entry: all keys except this node's local ones, then every live batch.
// Writers do not wait for it. No segment can be deleted meanwhile, so out must not block for long.
func (s *Store) Backup(ctx context.Context, out io.Writer) (BackupInfo, error) {
	return s.backup(ctx, out, func(Applied) error { return nil })
}

// backup is Backup with a hook: begin gets the backup's position in the cluster before anything is written.
func (s *Store) backup(ctx context.Context, out io.Writer, begin func(Applied) error) (BackupInfo, error) {
	defer s.backups.Add(-1)
	running := s.backups.Add(1)
	if running > core.Backups {
		return BackupInfo{}, core.Errorf(core.Busy,
			"%d backups are under way, which is the limit; try again when one has ended", core.Backups)
	}

	var snapshot *Snapshot
	var reached schema.Progress
	_, err := s.Inspect(func(tx *Tx) error {
		snapshot = tx.Snapshot()
		reached = s.synced
		reached.Stamp = tx.HighestTime()
		return nil
	})
	if err != nil {
		return BackupInfo{}, err
	}
	defer snapshot.Close()

	if err := begin(Applied(reached.Applied)); err != nil {
		return BackupInfo{}, err
	}
	return snapshot.writeBackup(out, reached, func() error {
		if ctx.Err() != nil {
			return Interrupted(ctx)
		}
		if s.monitor.pinned.Load() && s.Space().Full && s.isPinnedBy(snapshot) {
			return core.Errorf(core.DiskFull, "the backup was ended because it kept space from coming back on a "+
				"nearly full disk; free space, or back up the stopped server")
		}
		return nil
	})
}

// isPinnedBy reports whether a checkpoint has ended since the snapshot was taken. The snapshot then keeps dead
// segments on disk.
func (s *Store) isPinnedBy(snapshot *Snapshot) bool {
	s.durableMu.Lock()
	defer s.durableMu.Unlock()
	return snapshot.view.Base != s.durable.Base
}

// writeBackup writes the snapshot as a backup. It calls interrupted before each frame, and stops if that fails.
func (s *Snapshot) writeBackup(out io.Writer, reached schema.Progress, interrupted func() error) (BackupInfo, error) {
	info := BackupInfo{Time: core.Time(reached.Stamp)}
	err := s.Scan(Key(schema.LocalResource, 0, schema.TableSegment), "", func(_ string, value []byte) bool {
		var usage segmentUsage
		usage.Decode(value)
		info.BatchBytes += usage.Bytes
		return true
	})

	buffered := bufio.NewWriterSize(out, streamBytes)
	format, formatErr := s.format()
	w, fault := backup.NewWriter(buffered, uint32(format))
	write := func(kind backup.Kind, parts ...[]byte) error {
		if err := interrupted(); err != nil {
			return err
		}
		return w.Write(kind, parts...)
	}

	err = cmp.Or(err, formatErr, fault)
	if err == nil {
		summary := core.AppendUvarints(nil,
			uint64(reached.Stamp), reached.LastBatch, s.view.Index, uint64(info.BatchBytes))
		err = write(backup.Summary, summary)
	}
	if err == nil {
		var frame []byte
		err = s.view.Chunks("", Key(schema.ShardResource, 0, 0), func(pairs []kv.Pair) error {
			frame = frame[:0]
			info.Keys += int64(len(pairs))
			for _, p := range pairs {
				frame = core.AppendSized(frame, p.Key)
				frame = core.AppendSized(frame, p.Value)
			}
			return write(backup.Keys, frame)
		})
	}
	if err == nil {
		err = s.view.Each(Key(schema.LocalResource, 0, schema.TableBatch), "", func(key string, value []byte) error {
			id := BatchID(KeyNumber(key, 0))
			l, err := schema.DecodeLocation(uint64(id), value)
			var data []byte
			if err == nil {
				data, err = s.store.segments.ReadBatch(uint64(id), l.Segment, l.Offset, l.Bytes)
			}
			if err != nil {
				return s.store.errUnreadable(err)
			}
			info.Batches++
			header := core.AppendUvarints(nil, uint64(id), uint64(l.Records), uint64(l.Encoding), uint64(l.Refs))
			return write(backup.Batch, header, data)
		})
	}
	if err == nil {
		err = write(backup.End, core.AppendUvarints(nil, uint64(info.Keys), uint64(info.Batches)))
	}

	info.Bytes = w.Bytes
	if err != nil {
		return info, err
	}
	return info, buffered.Flush()
}
