package bridge

import (
	"context"
	"fmt"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// Restore creates a data folder from a backup. The folder starts a new restore epoch, so it refuses cursors and
// receipts that were issued after the backup, which could otherwise refer to different messages.
func Restore(ctx context.Context, backup *store.BackupReader, dir string) error {
	return backup.Restore(ctx, dir, beginRestoreEpoch)
}

func beginRestoreEpoch(s *store.Store) error {
	return s.Do(func(tx *store.Tx) error {
		b, err := loadOffline(s, tx)
		if err != nil {
			return fmt.Errorf("its logs and queues cannot be loaded: %w", err)
		}
		tx.BeginEra()
		b.Producers.Fork(tx)
		b.Groups.Fork(tx)
		b.Logs.Fork(tx)
		return nil
	})
}

// loadOffline loads the engines, and starts neither timers nor feeds.
func loadOffline(s *store.Store, tx *store.Tx) (*Bridge, error) {
	b := newBridge(s, core.DefaultLimits())
	b.stop()
	return b, b.load(tx)
}
