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

// startMending has JetStream begin from nothing if start finds damage, and only then:
// any other fault may pass, or strike all nodes at once.
func (c *Cluster) startMending(logger *slog.Logger, start func() error) error {
	err := start()
	if !errors.Is(err, errDamaged) {
		return err
	}
	logger.Warn("this node's copy of the replicated journal cannot be opened; fetching it anew from the others", "error", err)
	if err := c.wipe(); err != nil {
		return fmt.Errorf("cannot delete JetStream's damaged files: %w; delete %s yourself", err, c.folder())
	}
	return start()
}

// startError tells damage from other causes by the text, since JetStream exports no values for them.
func (c *Cluster) startError(cause error) error {
	for _, damage := range []string{"raft: snapshot corrupt", "raft: corrupt peer state"} {
		if strings.HasSuffix(cause.Error(), damage) {
			return fmt.Errorf("%w: %w", errDamaged, cause)
		}
	}
	return fmt.Errorf("JetStream does not start: %w; mend the cause; if a file cannot be read for good and the other nodes have a leader, delete %s", cause, c.folder())
}

// wipe renames the folder first. Cut short by a crash, it would otherwise leave a part of a Raft log, and the node would vote by that.
func (c *Cluster) wipe() error {
	doomed := c.folder() + ".deleted"
	if err := os.RemoveAll(doomed); err != nil {
		return err
	}
	if err := os.Rename(c.folder(), doomed); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := (store.Disk{}).SyncDir(c.Dir); err != nil {
		return err
	}
	return os.RemoveAll(doomed)
}
