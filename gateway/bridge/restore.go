package bridge

import (
	"context"
	"fmt"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// Restore makes a data folder of a backup. Cursors and receipts from after the backup are refused by it, where they could have meant other messages.
func Restore(ctx context.Context, backup *store.BackupReader, dir string) error {
	return backup.Restore(ctx, dir, fork)
}

func fork(s *store.Store) error {
	return s.Do(func(tx *store.Tx) error {
		b, err := loadAtRest(s, tx)
		if err != nil {
			return fmt.Errorf("its logs and queues cannot be loaded: %w", err)
		}
		tx.BeginEra()
		b.Logs.Fork(tx)
		return nil
	})
}

// loadAtRest loads the engines, and starts neither timers nor feeds.
func loadAtRest(s *store.Store, tx *store.Tx) (*Bridge, error) {
	b := newBridge(s, core.DefaultLimits())
	b.stop()
	return b, b.load(tx)
}
