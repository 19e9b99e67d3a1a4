package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/journal"
	"github.com/tandem-mq/tandem/core/store/internal/kv"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// What a cluster's node keeps beside its shard.
const (
	clusterDir  = "cluster"
	nameFile    = "NODE"
	incomingDir = "incoming"
	// asideDir keeps the last shard that was replaced while it may have held data that no other node has.
	asideDir = "set-aside"
	// appliedBytes is the fixed size of a snapshot's header, which has room for any encoded Applied.
	appliedBytes = 40
)

// ErrReplaceable is in the error of a cluster node's store that is too damaged to open. A snapshot from a peer can
// replace it.
var ErrReplaceable = errors.New("the node's store is damaged")

// Home is the data folder of a cluster node. It stays locked for as long as the node runs, even while the store in it
// is closed or being replaced.
type Home struct {
	root string
	lock io.Closer
}

// EnterHome locks a node's data folder, and creates it if need be. It refuses one that is too new, in use, or another
// node's.
func EnterHome(root, node string) (*Home, error) {
	h := &Home{root: root}
	err := prepareFolder(root, true)
	if err == nil {
		err = makeDir(h.Dir())
	}
	if err == nil {
		h.lock, err = journal.Lock(h.Dir())
		if errors.Is(err, journal.ErrLocked) {
			err = kv.InUseError()
		}
	}
	if err == nil {
		err = h.checkName(node)
		if err == nil {
			err = h.clearIncoming()
		}
		if err != nil {
			err = errors.Join(err, h.Close())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the data folder %s: %w", root, err)
	}
	return h, nil
}

// checkName ties the folder to one node name, so that its votes cannot be cast again under another.
func (h *Home) checkName(node string) error {
	text, err := os.ReadFile(h.path(nameFile))
	if errors.Is(err, fs.ErrNotExist) {
		return writeFile(h.Dir(), nameFile, node+"\n")
	}
	if owner := strings.TrimSpace(string(text)); err == nil && owner != node {
		return fmt.Errorf("it belongs to node %s; give that name to --node, or give node %q an empty folder",
			core.Quote(owner), node)
	}
	return err
}

// Dir is where the node may keep files other than the store's.
func (h *Home) Dir() string { return filepath.Join(h.root, clusterDir) }

func (h *Home) path(name string) string { return filepath.Join(h.Dir(), name) }

func (h *Home) shard() string { return filepath.Join(h.root, schema.ShardDir) }

func (h *Home) clearIncoming() error { return os.RemoveAll(h.path(incomingDir)) }

// Close unlocks the folder.
func (h *Home) Close() error { return h.lock.Close() }

// Receive restores a snapshot that [Store.Send] wrote into a new shard, beside the one in use. It returns the
// snapshot's position in the cluster's journal.
func (h *Home) Receive(ctx context.Context, in io.Reader) (Applied, error) {
	head := make([]byte, appliedBytes)
	if _, err := io.ReadFull(in, head); err != nil {
		return Applied{}, err
	}
	d := core.Decode(head)
	applied := Applied(schema.DecodeApplied(&d))

	snapshot, err := ReadBackup(in)
	if err != nil {
		return Applied{}, err
	}
	if err := h.clearIncoming(); err != nil {
		return Applied{}, err
	}
	return applied, snapshot.restore(ctx, h.path(incomingDir), true, func(s *Store) error { return s.Join(applied) })
}

// Replace puts the received shard in the place of the one in use, which must be closed.
// With keep, that one is set aside. A crash midway leaves no shard, which is as good as a wiped node.
func (h *Home) Replace(keep bool) error {
	old := filepath.Join(h.path(incomingDir), asideDir)
	if keep {
		old = h.Aside()
	}
	received, err := schema.ReadFormat(h.path(incomingDir))
	if err != nil {
		return err
	}
	if err := raiseFormat(h.root, received); err != nil {
		return err
	}
	if err := h.move(h.shard(), old); err != nil {
		return err
	}
	if err := h.move(filepath.Join(h.path(incomingDir), schema.ShardDir), h.shard()); err != nil {
		return err
	}
	return h.clearIncoming()
}

// Discard makes room for a snapshot by deleting the shard in use, which must be closed.
func (h *Home) Discard() error {
	// The shard is renamed first, so that a crash leaves all of it or nothing.
	if err := h.move(h.shard(), h.path(incomingDir)); err != nil {
		return err
	}
	return h.clearIncoming()
}

// SetAside moves the shard in use, which must be closed, to [Home.Aside]. That leaves the node without a shard.
func (h *Home) SetAside() error { return h.move(h.shard(), h.Aside()) }

// TakeBack undoes SetAside, and drops the empty shard that was begun meanwhile.
func (h *Home) TakeBack() error { return h.move(h.Aside(), h.shard()) }

// move durably puts a shard in the place of whatever lies at to. Without a shard to move, it deletes nothing.
func (h *Home) move(from, to string) error {
	if _, err := os.Stat(from); err != nil {
		return err
	}
	if err := os.RemoveAll(to); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	if err := (Disk{}).SyncDir(h.root); err != nil {
		return err
	}
	return Disk{}.SyncDir(h.Dir())
}

// Aside is where Replace and SetAside keep a shard.
func (h *Home) Aside() string { return h.path(asideDir) }

// Send writes a snapshot for [Home.Receive]: the store's position in the cluster's journal, then a backup.
func (s *Store) Send(ctx context.Context, out io.Writer) error {
	_, err := s.backup(ctx, out, func(applied Applied) error {
		head := make([]byte, appliedBytes)
		copy(head, schema.AppendApplied(nil, schema.Applied(applied)))
		_, err := out.Write(head)
		return err
	})
	return err
}

// Join makes the store part of a cluster, with its present contents, at the given position.
func (s *Store) Join(applied Applied) error {
	if err := s.markFolder(schema.Format{Member: true}); err != nil {
		return err
	}
	ticket, err := s.Apply(nil, applied)
	return cmp.Or(ticket.Wait(), err)
}

// IsBlank reports that the store has no replicated keys.
func (s *Store) IsBlank() (blank bool, err error) {
	blank = true
	_, err = s.Inspect(func(tx *Tx) error {
		tx.Scan("", Key(schema.ShardResource, 0, 0), func(string, []byte) bool {
			blank = false
			return false
		})
		return nil
	})
	return blank, err
}

// replaceable adds ErrReplaceable to err if it reports damage and the folder has joined a cluster.
func replaceable(root string, err error) error {
	format, _ := schema.ReadFormat(root)
	if !format.Member || !IsDamage(err) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrReplaceable, err)
}
