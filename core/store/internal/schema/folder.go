package schema

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// FormatVersion is the version of the keys and records, and of a lone server's data folder.
const FormatVersion = 1

// MemberFormat is the version of a data folder that has joined a cluster. Its journal also records its position in the
// cluster's journal, and a build without clustering must not open it as a lone server's.
const MemberFormat = 2

// The layout of a data folder. FormatFile holds FormatText. ShardDir holds JournalDir and StateDir.
const (
	FormatFile = "FORMAT"
	FormatText = "tandem data format %d\n"
	ShardDir   = "shard-0"
	JournalDir = "journal"
	StateDir   = "state"
)

// UnfinishedDir holds a data folder while it is being restored. It is inside the target folder and not beside it,
// because the target may be a mount point.
const UnfinishedDir = "UNFINISHED"

// ErrNewerFormat is in the error for a folder that a later release wrote.
var ErrNewerFormat = errors.New("run a newer Tandem (nothing was changed)")

// CheckFinished refuses a folder that a restore or a salvage is writing, or has left incomplete.
func CheckFinished(root string) error {
	if _, err := os.Stat(filepath.Join(root, UnfinishedDir)); err == nil {
		return errors.New("a restore or a salvage into it has not finished; " +
			"wait for that, or if it has ended, empty the folder and run it again")
	}
	return nil
}

// CheckFormat parses the text of a FORMAT file, and refuses a version that this build cannot read.
func CheckFormat(root, text string) (version int, err error) {
	if _, err := fmt.Sscanf(strings.TrimSpace(text)+"\n", FormatText, &version); err != nil || version < 1 {
		return 0, fmt.Errorf("%s does not name a format version; restore it, or point --data at a Tandem data folder",
			filepath.Join(root, FormatFile))
	}
	if version > MemberFormat {
		return 0, fmt.Errorf("it has format version %d and this build reads up to %d; %w",
			version, MemberFormat, ErrNewerFormat)
	}
	return version, nil
}
