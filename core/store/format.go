package store

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// A store begins with the first format, and moves to a later one only when it first stores something that needs it.
// Until then an earlier release can still open its folder, and share a cluster with it.
//
// The version is a key, so that replication, backups and snapshots carry it. An earlier release knows only the FORMAT
// file, which the committer therefore rewrites before the entry that raises the version reaches the journal.

const (
	// FormatVersion is the first version of the keys and records, which every new data folder has.
	FormatVersion = schema.FormatVersion
	// MemberFormat is what the FORMAT file of a folder with the first version says once it has joined a cluster.
	MemberFormat = schema.MemberFormat
	// WideFormat adds what other brokers' protocols store: wider records, escaped names and their coordinators' state.
	WideFormat = schema.WideFormat
	// NewestFormat is the highest version that this build can read.
	NewestFormat = schema.NewestFormat
)

var formatKey = Key(schema.ShardResource, 0, schema.TableFormat)

// formatChecker is a [Replicator] that knows which formats the other nodes can read.
type formatChecker interface {
	// CheckFormat returns an error unless every node can read the version. It is called under the write lock.
	CheckFormat(version int) error
}

// Format returns the version of the keys and records, counting what is staged.
func (s *Store) Format() int { return max(int(s.format.Load()), FormatVersion) }

// RequireFormat must succeed before a transaction stores anything that needs this version. It raises the store to
// that version for good. In a cluster it fails until every node can read it.
func (tx *Tx) RequireFormat(version int) error {
	s := tx.store
	if s.Format() >= version {
		return nil
	}
	if cluster, ok := s.replicator.(formatChecker); ok {
		if err := cluster.CheckFormat(version); err != nil {
			return err
		}
	}
	// The new FORMAT file needs room.
	if err := tx.Admit(0); err != nil {
		return err
	}
	tx.Put(formatKey, encodeFormat(version))
	s.opts.Logger.Info("a new feature is in use, so earlier releases can no longer open this data", "format", version)
	return nil
}

// RequireFormat is [Tx.RequireFormat] for a caller that does not hold the write lock. It need not wait for a sync,
// since whatever the caller stages next follows the new version into the journal.
func (s *Store) RequireFormat(version int) error {
	if s.Format() >= version {
		return nil
	}
	_, err := s.Update(func(tx *Tx) error { return tx.RequireFormat(version) })
	return err
}

// noteFormat is called when formatKey is staged, whether by RequireFormat, a leader's entry or a restore.
func (s *Store) noteFormat(value []byte) {
	s.staging.format = decodeFormat(value)
	s.format.Store(int64(s.staging.format))
}

// loadFormat reads the version at start-up. It also corrects a FORMAT file that was put back from an older copy.
func (s *Store) loadFormat() error {
	value, err := s.staged.Get(formatKey)
	if err != nil {
		return err
	}
	s.format.Store(int64(decodeFormat(value)))
	return s.markFolder(schema.Format{Version: s.Format()})
}

// markFolder is raiseFormat for the store's own folder.
func (s *Store) markFolder(atLeast schema.Format) error {
	s.folderMu.Lock()
	defer s.folderMu.Unlock()
	return raiseFormat(s.opts.Dir, atLeast)
}

// format returns the version of the snapshot's keys and records.
func (s *Snapshot) format() (int, error) {
	value, err := s.Get(formatKey)
	return decodeFormat(value), err
}

func encodeFormat(version int) []byte { return core.AppendUvarints(nil, uint64(version)) }

func decodeFormat(value []byte) int {
	d := core.Decode(value)
	return max(int(d.Int()), FormatVersion)
}
