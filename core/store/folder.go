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

// FormatVersion is the version of the data folder that this build writes.
const FormatVersion = 1

const (
	formatFile  = "FORMAT"
	ballastFile = "BALLAST"
	formatText  = "tandem data format %d\n"
	shardDir    = "shard-0"
	journalDir  = "journal"
	stateDir    = "state"
)

// runCheck ends each error that tells of damage.
const runCheck = `run "tandem check" on the folder to see what can be salvaged, or restore a backup`

var errNewerFormat = errors.New("run a newer Tandem (nothing was changed)")

// prepareFolder checks the format version before it touches anything, then makes what is missing.
func prepareFolder(root string) error {
	if err := checkFinished(root); err != nil {
		return err
	}
	text, err := os.ReadFile(filepath.Join(root, formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		err = writeFormat(root)
	} else if err == nil {
		err = checkFormat(root, string(text))
	}
	if err != nil {
		return err
	}
	shard := filepath.Join(root, shardDir)
	return errors.Join(makeDir(filepath.Join(shard, journalDir)), makeDir(filepath.Join(shard, stateDir)))
}

func checkFinished(root string) error {
	if _, err := os.Stat(filepath.Join(root, unfinishedDir)); err == nil {
		return errors.New("a restore or a salvage into it has not finished; wait for that, or if it has ended, empty the folder and run it again")
	}
	return nil
}

func checkFormat(root, text string) error {
	var version int
	if _, err := fmt.Sscanf(strings.TrimSpace(text)+"\n", formatText, &version); err != nil || version < 1 {
		return fmt.Errorf("%s does not name a format version; restore it, or point --data at a Tandem data folder", filepath.Join(root, formatFile))
	}
	if version > FormatVersion {
		return fmt.Errorf("it has format version %d and this build reads up to %d; %w", version, FormatVersion, errNewerFormat)
	}
	return nil
}

func writeFormat(root string) error {
	if _, err := os.Stat(filepath.Join(root, shardDir)); err == nil {
		return fmt.Errorf("it has data but no %s file, so its version is unknown; restore that file", formatFile)
	}
	if err := makeDir(root); err != nil {
		return err
	}
	file, err := os.CreateTemp(root, formatFile+".*")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, formatText, FormatVersion)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), filepath.Join(root, formatFile))
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return journal.Disk{}.SyncDir(root)
}

// makeDir is os.MkdirAll that also syncs each name it adds.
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
