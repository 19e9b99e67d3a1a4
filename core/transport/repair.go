package transport

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tandem-mq/tandem/core/store"
)

var errDamaged = errors.New("JetStream's files are damaged")

func (c *Cluster) folder() string { return filepath.Join(c.Dir, server.JetStreamStoreDir) }

// startOrRepair calls start. If that finds JetStream's files damaged, it deletes them and calls start again, so that
// the node fetches the journal from the others. No other error deletes anything, since it may pass, or may strike all
// nodes at once. c may be nil, since only a cluster has files to be damaged.
func (c *Cluster) startOrRepair(logger *slog.Logger, start func() error) error {
	err := start()
	if !errors.Is(err, errDamaged) {
		return err
	}

	logger.Warn("this node's copy of the replicated journal cannot be opened; "+
		"fetching it anew from the others", "error", err)
	if err := c.wipe(); err != nil {
		return fmt.Errorf("cannot delete JetStream's damaged files: %w; delete %s yourself", err, c.folder())
	}
	return start()
}

// startError wraps an error of JetStream's start, in errDamaged if it means damage. It goes by the text, since
// JetStream exports no values for these errors.
func (c *Cluster) startError(cause error) error {
	for _, damage := range []string{"raft: snapshot corrupt", "raft: corrupt peer state"} {
		if strings.HasSuffix(cause.Error(), damage) {
			return fmt.Errorf("%w: %w", errDamaged, cause)
		}
	}
	return fmt.Errorf("JetStream does not start: %w; fix the cause; "+
		"if a file cannot be read for good and the other nodes have a leader, delete %s", cause, c.folder())
}

// wipe deletes JetStream's folder. It renames the folder first, since a crash midway would otherwise leave a part of
// a Raft log, and the node would vote on the strength of that.
func (c *Cluster) wipe() error {
	trash := c.folder() + ".deleted"
	if err := os.RemoveAll(trash); err != nil {
		return err
	}
	if err := os.Rename(c.folder(), trash); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := (store.Disk{}).SyncDir(c.Dir); err != nil {
		return err
	}
	return os.RemoveAll(trash)
}
