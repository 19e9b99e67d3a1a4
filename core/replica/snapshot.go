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

// restore replaces the store with a peer's. The old one serves until the new one is whole.
func (n *Node) restore(donor Status, cause error) error {
	n.logger.Warn("copying a peer's store", "from", donor.Name, "reason", cause)
	n.unfit.Store(true)
	n.caughtUp.Store(false)
	n.report(func(s *Status) { s.Role, s.Awaited = Restoring, donor.Applied.Seq })
	defer n.peers.update(func(s *Status) { s.Role, s.Awaited = Joining, 0 })
	tunnel := n.opts.Tunnels.Dial(donor.Name, snapshotService)
	defer tunnel.CloseWith(nil)
	defer context.AfterFunc(n.stopping, func() { tunnel.CloseWith(nil) })()
	applied, err := n.opts.Home.Receive(n.stopping, tunnel)
	if errors.Is(err, core.DiskFull) && n.View().isServedWithoutSelf() {
		n.logger.Warn("the disk has no room for two stores; deleting the old one, since a majority has the new")
		err = errors.Join(err, n.giveUpStore(n.opts.Home.Discard))
	}
	if err != nil {
		return fmt.Errorf("cannot copy the store of node %s: %w", donor.Name, err)
	}
	// A store that is merely behind has nothing that the new one lacks.
	keep := errors.Is(cause, errDamaged) || errors.Is(cause, errDiverged)
	if err := n.giveUpStore(func() error { return n.opts.Home.Replace(keep) }); err != nil {
		return err
	}
	n.damaged.Store(false)
	if keep {
		n.logger.Warn("the old store has been kept; delete it when you have no use for it", "folder", n.opts.Home.Aside())
	}
	n.logger.Info("the store has been copied", "from", donor.Name, "message", applied.Seq)
	return n.openStore()
}

// giveUpStore closes the store, whatever its state, and has remove take its files away. A full
// disk leaves it open, and it would then write and delete by name among the files of the next one.
func (n *Node) giveUpStore(remove func() error) error {
	if err := n.shard.close(); errors.Is(err, core.DiskFull) {
		return err
	}
	return remove()
}

// lend lets send write the store to a tunnel, until either of them ends.
func (n *Node) lend(tunnel *transport.Tunnel, send func(context.Context, *store.Store) error) error {
	return n.Use(func(ctx context.Context, s *store.Store) error {
		defer context.AfterFunc(ctx, func() { tunnel.CloseWith(context.Cause(ctx)) })()
		return send(ctx, s)
	})
}

func (n *Node) sendSnapshot(tunnel *transport.Tunnel) error {
	return n.lend(tunnel, func(ctx context.Context, s *store.Store) error {
		err := s.Send(ctx, tunnel)
		if errors.Is(err, core.DiskFull) {
			// The receiver would take that for its own disk, and delete its store to make room.
			return core.Errorf(core.Unavailable, "the disk of node %s is too full to keep a snapshot while it is sent; free space there", n.opts.Name)
		}
		return err
	})
}

// sendBackup is the leader's part, so that a backup has all that was confirmed before it began.
func (n *Node) sendBackup(tunnel *transport.Tunnel) error {
	return n.lend(tunnel, func(ctx context.Context, s *store.Store) error {
		err := s.Confirm(s.Mark())
		if err == nil {
			_, err = s.Backup(ctx, tunnel)
		}
		return err
	})
}

// Backup writes the leader's store, and returns its length.
func (n *Node) Backup(ctx context.Context, out io.Writer) (int64, error) {
	leader, _ := n.Leader()
	if leader == "" {
		return 0, core.Errorf(core.Unavailable, "the cluster has no leader to take a backup from; try again shortly, or back up a stopped node's folder")
	}
	tunnel := n.opts.Tunnels.Dial(leader, backupService)
	defer tunnel.CloseWith(nil)
	defer context.AfterFunc(ctx, func() { tunnel.CloseWith(nil) })()
	return io.Copy(out, tunnel)
}
