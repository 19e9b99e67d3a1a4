package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tandem-mq/tandem/core/store/internal/journal"
)

// FormatVersion is the version of the keys and records, and of a lone server's data folder.
const FormatVersion = 1

// MemberFormat is the version of a data folder that has joined a cluster. Its journal also records its position in the
// cluster's journal, and a build without clustering must not open it as a lone server's.
const MemberFormat = 2

const (
	formatFile  = "FORMAT"
	ballastFile = "BALLAST"
	formatText  = "tandem data format %d\n"
	shardDir    = "shard-0"
	journalDir  = "journal"
	stateDir    = "state"
)

// runCheck is the advice that ends each error about damage.
const runCheck = `run "tandem check" on the folder to see what can be salvaged, or restore a backup`

// errNewerFormat is in the error for a folder that a later release wrote.
var errNewerFormat = errors.New("run a newer Tandem (nothing was changed)")

// prepareFolder checks the format version before it touches anything, then makes what is missing.
func prepareFolder(root string, member bool) error {
	if err := checkFinished(root); err != nil {
		return err
	}
	text, err := os.ReadFile(filepath.Join(root, formatFile))
	version := FormatVersion
	if errors.Is(err, fs.ErrNotExist) {
		err = beginFolder(root)
	} else if err == nil {
		version, err = checkFormat(root, string(text))
	}
	if version == MemberFormat && !member {
		return errors.New(`it belongs to a cluster, and would part ways with it; give --node, --cluster, --peers and --cluster-secret, or make a lone server's folder of it with "tandem backup --data" and "tandem restore"`)
	}
	if err != nil {
		return err
	}

	shard := filepath.Join(root, shardDir)
	if err := makeDir(filepath.Join(shard, journalDir)); err != nil {
		return err
	}
	return makeDir(filepath.Join(shard, stateDir))
}

// checkFinished refuses a folder that a restore or a salvage is writing, or has left incomplete.
func checkFinished(root string) error {
	if _, err := os.Stat(filepath.Join(root, unfinishedDir)); err == nil {
		return errors.New("a restore or a salvage into it has not finished; wait for that, or if it has ended, empty the folder and run it again")
	}
	return nil
}

// checkFormat parses the text of a FORMAT file, and refuses a version that this build cannot read.
func checkFormat(root, text string) (version int, err error) {
	if _, err := fmt.Sscanf(strings.TrimSpace(text)+"\n", formatText, &version); err != nil || version < 1 {
		return 0, fmt.Errorf("%s does not name a format version; restore it, or point --data at a Tandem data folder", filepath.Join(root, formatFile))
	}
	if version > MemberFormat {
		return 0, fmt.Errorf("it has format version %d and this build reads up to %d; %w", version, MemberFormat, errNewerFormat)
	}
	return version, nil
}

// beginFolder starts a new data folder.
func beginFolder(root string) error {
	if _, err := os.Stat(filepath.Join(root, shardDir)); err == nil {
		return fmt.Errorf("it has data but no %s file, so its version is unknown; restore that file", formatFile)
	}
	if err := makeDir(root); err != nil {
		return err
	}
	return writeFormat(root, FormatVersion)
}

func writeFormat(root string, version int) error {
	return writeFile(root, formatFile, fmt.Sprintf(formatText, version))
}

// writeFile replaces a file atomically and durably: a power cut leaves either the old text or the new.
func writeFile(dir, name, text string) error {
	file, err := os.CreateTemp(dir, name+".*")
	if err != nil {
		return err
	}
	if _, err = file.WriteString(text); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), filepath.Join(dir, name))
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return journal.Disk{}.SyncDir(dir)
}

// makeDir is os.MkdirAll, but also syncs the parent of each folder that it creates.
func makeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
		return err
	}
	parent := filepath.Dir(filepath.Clean(dir))
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return journal.Disk{}.SyncDir(parent)
}
