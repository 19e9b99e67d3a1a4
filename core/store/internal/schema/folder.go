package schema

import (
	"errors"
	"os"
	"path/filepath"
)

// The layout of a data folder. FormatFile holds a [Format]. ShardDir holds JournalDir and StateDir.
const (
	FormatFile = "FORMAT"
	ShardDir   = "shard-0"
	JournalDir = "journal"
	StateDir   = "state"
)

// UnfinishedDir holds a data folder while it is being restored. It is inside the target folder and not beside it,
// because the target may be a mount point.
const UnfinishedDir = "UNFINISHED"

// CheckFinished refuses a folder that a restore or a salvage is writing, or has left incomplete.
func CheckFinished(root string) error {
	if _, err := os.Stat(filepath.Join(root, UnfinishedDir)); err == nil {
		return errors.New("a restore or a salvage into it has not finished; " +
			"wait for that, or if it has ended, empty the folder and run it again")
	}
	return nil
}
