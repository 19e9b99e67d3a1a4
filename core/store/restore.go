package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/journal"
	"github.com/tandem-mq/tandem/core/store/internal/kv"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// Restore reads the rest of the backup into a new or empty folder. finish, unless nil, may change the restored store
// before the folder becomes usable. After an error nothing is left behind.
func (r *BackupReader) Restore(ctx context.Context, dir string, finish func(*Store) error) error {
	return r.restore(ctx, dir, false, finish)
}

// restore is Restore. With member, the store is opened as a follower, so that it does not sweep: only its leader may
// do that.
func (r *BackupReader) restore(ctx context.Context, dir string, member bool, finish func(*Store) error) error {
	made, err := claimFolder(dir)
	if err != nil {
		return err
	}

	unfinished := filepath.Join(dir, schema.UnfinishedDir)
	// A restore may fill the disk, except for the ballast.
	s, err := Open(Options{Dir: unfinished, MinFreeBytes: 1, Member: member})
	if err == nil {
		// The inner folder is marked as unfinished too, so that no server starts on it after a crash.
		err = makeDir(filepath.Join(unfinished, schema.UnfinishedDir))
		if err == nil {
			err = s.load(ctx, r)
		}
		if err == nil && finish != nil {
			err = finish(s)
		}
		err = cmp.Or(err, s.Close())
	}
	if errors.Is(err, core.DiskFull) {
		err = core.Errorf(core.DiskFull, "the disk of %s has no room for %s of messages, their keys and a reserve; "+
			"free space, or choose another disk", dir, core.RoundSize(r.Info.BatchBytes))
	}

	for _, name := range []string{schema.ShardDir, schema.FormatFile} {
		if err == nil {
			made = append(made, filepath.Join(dir, name))
			err = os.Rename(filepath.Join(unfinished, name), filepath.Join(dir, name))
		}
	}
	if err == nil {
		err = Disk{}.SyncDir(dir)
	}
	if err == nil {
		err = os.RemoveAll(unfinished)
	}
	if err == nil {
		err = Disk{}.SyncDir(dir)
	}

	for i := 0; err != nil && i < len(made); i++ {
		err = errors.Join(err, os.RemoveAll(made[i]))
	}
	return err
}

// CheckEmpty refuses a folder that has anything in it. A folder that does not exist counts as empty.
func CheckEmpty(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) || dir == "" {
		return core.Errorf(core.Invalid, "%v; name a new or empty folder", err)
	}
	for _, entry := range entries {
		if entry.Name() != "lost+found" {
			return core.Errorf(core.Conflict, "%s is not empty (it has %s), and nothing is ever written over; "+
				"name a new or empty folder", dir, core.Quote(entry.Name()))
		}
	}
	return nil
}

// claimFolder creates dir and schema.UnfinishedDir in it, which keeps a second restore out. It returns the topmost
// folder that it created, to be removed if the restore fails.
func claimFolder(dir string) (made []string, err error) {
	if err := CheckEmpty(dir); err != nil {
		return nil, err
	}

	top := filepath.Join(dir, schema.UnfinishedDir)
	for parent := filepath.Dir(top); parent != top; parent = filepath.Dir(top) {
		if _, err := os.Lstat(parent); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		top = parent
	}
	err = makeDir(dir)
	if err == nil {
		err = os.Mkdir(filepath.Join(dir, schema.UnfinishedDir), 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot make the folder: %w", err)
	}
	return []string{top}, journal.Disk{}.SyncDir(dir)
}

// load writes a backup into an empty store, through the journal. Batches keep their ids.
func (s *Store) load(ctx context.Context, r *BackupReader) error {
	// Keep the sweeper out: a backup's sweep markers arrive before the keys and batches that they cover.
	s.reclaimMu.Lock()
	defer s.reclaimMu.Unlock()

	stage := func(bytes int, change func(*Tx)) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		_, err := s.Update(func(tx *Tx) error {
			err := tx.Admit(bytes)
			if err == nil {
				change(tx)
			}
			return err
		})
		return err
	}

	err := stage(0, func(*Tx) {
		s.stamp = r.reached.Stamp
		s.lastBatch = BatchID(r.reached.LastBatch)
	})
	if err == nil {
		err = r.read(func(pairs []kv.Pair) error {
			return stage(kv.ChunkBytes, func(tx *Tx) {
				for _, p := range pairs {
					tx.Insert(p.Key, append([]byte{}, p.Value...)) // a copy, since the overlay counts capacity
				}
			})
		}, func(id BatchID, l schema.Location, data []byte) error {
			return stage(len(data), func(tx *Tx) {
				s.staging.batches = append(s.staging.batches, &stagedBatch{
					id:       id,
					pieces:   []piece{{data: data, end: len(data)}},
					bytes:    len(data),
					records:  l.Records,
					encoding: l.Encoding,
				})
				s.staging.batchBytes += len(data)
				tx.countReference(id, l.Refs)
			})
		})
	}
	if err == nil {
		return s.Do(func(*Tx) error { return nil })
	}

	// Stop the store, so that the sweeper never runs on half a backup.
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		err = s.failure
	}
	s.fail(err)
	return err
}

// Era returns the restore epoch. It is 0 for a store that was never restored, and different after every restore.
func (tx *Tx) Era() ResourceID {
	d := core.Decode(tx.Get(Key(schema.ShardResource, 0, schema.TableRestoreEpoch)))
	return ResourceID(d.Uint())
}

// BeginEra starts a new restore epoch. It records that the store has gone back in time, so offsets and ids from after
// the backup may be reused for other messages.
func (tx *Tx) BeginEra() {
	tx.Put(Key(schema.ShardResource, 0, schema.TableRestoreEpoch), core.AppendUvarints(nil, uint64(tx.NewID())))
}
