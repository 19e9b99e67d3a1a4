package replica

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/core/transport"
)

const (
	snapshotService = "snapshot"
	backupService   = "backup"
)

var (
	errEmpty   = errors.New("this node's store is empty")
	errStalled = errors.New("this node's copy of the journal does not catch up")
	errDamaged = errors.New("this node's store is damaged")
)

// restore replaces the store with a peer's snapshot. The old store is kept until the new one is complete, unless the
// disk has no room for both.
func (n *Node) restore(source Status, cause error) error {
	n.logger.Warn("copying a peer's store", "from", source.Name, "reason", cause)
	n.cannotLead.Store(true)
	n.caughtUp.Store(false)
	n.updateStatus(func(s *Status) {
		s.Role = Restoring
		s.Awaited = source.Applied.Seq
	})
	defer n.peers.update(func(s *Status) {
		s.Role = Joining
		s.Awaited = 0
	})

	tunnel := n.opts.Tunnels.Dial(source.Name, snapshotService)
	defer tunnel.CloseWith(nil)
	stop := context.AfterFunc(n.stopping, func() { tunnel.CloseWith(nil) })
	defer stop()
	applied, err := n.opts.Home.Receive(n.stopping, tunnel)
	if errors.Is(err, core.DiskFull) && n.View().isServedWithoutSelf() {
		n.logger.Warn("the disk has no room for two stores; deleting the old one, since a majority has the new")
		err = errors.Join(err, n.discardStore(n.opts.Home.Discard))
	}
	if err != nil {
		return fmt.Errorf("cannot copy the store of node %s: %w", source.Name, err)
	}

	// A damaged or diverged store is kept for the operator. One that is only behind has nothing that the new one lacks.
	keep := errors.Is(cause, errDamaged) || errors.Is(cause, errDiverged)
	if err := n.discardStore(func() error { return n.opts.Home.Replace(keep) }); err != nil {
		return err
	}
	n.damaged.Store(false)
	if keep {
		n.logger.Warn("the old store has been kept; delete it when you have no use for it",
			"folder", n.opts.Home.Aside())
	}
	n.logger.Info("the store has been copied", "from", source.Name, "message", applied.Seq)
	return n.openStore()
}

// discardStore closes the store, whatever its state, and calls remove to take its files away. On a full disk the store
// stays open, and remove is not called: the open store would write and delete, by name, among the next store's files.
func (n *Node) discardStore(remove func() error) error {
	err := n.shard.close()
	if errors.Is(err, core.DiskFull) {
		return err
	}
	return remove()
}

// serveStore lets send write the store to a tunnel. The tunnel is closed if the store has to close first.
func (n *Node) serveStore(tunnel *transport.Tunnel, send func(context.Context, *store.Store) error) error {
	return n.Use(func(ctx context.Context, s *store.Store) error {
		stop := context.AfterFunc(ctx, func() { tunnel.CloseWith(context.Cause(ctx)) })
		defer stop()
		return send(ctx, s)
	})
}

func (n *Node) sendSnapshot(tunnel *transport.Tunnel) error {
	return n.serveStore(tunnel, func(ctx context.Context, s *store.Store) error {
		err := s.Send(ctx, tunnel)
		if errors.Is(err, core.DiskFull) {
			// The receiver would take that for its own disk, and delete its store to make room.
			return core.Errorf(core.Unavailable,
				"the disk of node %s is too full to keep a snapshot while it is sent; free space there", n.opts.Name)
		}
		return err
	})
}

// sendBackup runs on the leader. It confirms its leadership first, so that the backup has every write that was
// confirmed before the backup began.
func (n *Node) sendBackup(tunnel *transport.Tunnel) error {
	return n.serveStore(tunnel, func(ctx context.Context, s *store.Store) error {
		err := s.Confirm(s.Mark())
		if err == nil {
			_, err = s.Backup(ctx, tunnel)
		}
		return err
	})
}

// Backup writes a backup of the leader's store to out, and returns its length.
func (n *Node) Backup(ctx context.Context, out io.Writer) (int64, error) {
	leader, _ := n.Leader()
	if leader == "" {
		return 0, core.Errorf(core.Unavailable,
			"the cluster has no leader to take a backup from; try again shortly, or back up a stopped node's folder")
	}
	tunnel := n.opts.Tunnels.Dial(leader, backupService)
	defer tunnel.CloseWith(nil)
	stop := context.AfterFunc(ctx, func() { tunnel.CloseWith(nil) })
	defer stop()
	return io.Copy(out, tunnel)
}
