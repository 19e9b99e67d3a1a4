package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tandem-mq/tandem/core/store/internal/journal"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// prepareFolder checks the format version before it touches anything, then makes what is missing.
func prepareFolder(root string, member bool) error {
	if err := schema.CheckFinished(root); err != nil {
		return err
	}
	format, err := schema.ReadFormat(root)
	if errors.Is(err, fs.ErrNotExist) {
		err = beginFolder(root)
	}
	if format.Member && !member {
		return errors.New("it belongs to a cluster, and a standalone server would make it differ from the others; " +
			"give --node, --cluster, --peers and --cluster-secret, " +
			"or make a standalone server's folder of it by backing the folder up and restoring that backup")
	}
	if err != nil {
		return err
	}

	shard := filepath.Join(root, schema.ShardDir)
	if err := makeDir(filepath.Join(shard, schema.JournalDir)); err != nil {
		return err
	}
	return makeDir(filepath.Join(shard, schema.StateDir))
}

// beginFolder starts a new data folder.
func beginFolder(root string) error {
	if _, err := os.Stat(filepath.Join(root, schema.ShardDir)); err == nil {
		return fmt.Errorf("it has data but no %s file, so its version is unknown; restore that file", schema.FormatFile)
	}
	if err := makeDir(root); err != nil {
		return err
	}
	return writeFile(root, schema.FormatFile, schema.Format{Version: FormatVersion}.String())
}

// raiseFormat makes a folder's FORMAT file say at least this much. It never lowers the version or undoes a join.
func raiseFormat(root string, atLeast schema.Format) error {
	before, err := schema.ReadFormat(root)
	after := schema.Format{Version: max(before.Version, atLeast.Version), Member: before.Member || atLeast.Member}
	if err != nil || after == before {
		return err
	}
	return writeFile(root, schema.FormatFile, after.String())
}

// writeFile replaces a file atomically and durably: a power cut leaves either the old text or the new.
func writeFile(dir, name, text string) error {
	file, err := os.CreateTemp(dir, name+".*")
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err == nil {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err == nil {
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
