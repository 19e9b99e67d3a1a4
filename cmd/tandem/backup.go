package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

func newBackupCommand() *cobra.Command {
	var data string
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save a consistent copy of everything",
		Long: `Save the whole server as of one moment, while it goes on serving. It needs the
admin's token. With --data, save a stopped server's folder instead.

The backup is verified as it is written, and FILE appears only once it is whole
and on disk. With - it goes to standard output, and the report to standard error.`,
		Example: `  tandem backup monday.backup
  tandem backup - | zstd > monday.backup.zst
  tandem backup --data /var/lib/tandem monday.backup`,
		Args: argCount(1, 1),
	}
	addText(cmd.Flags(), &data, "data", "read this stopped server's `folder`, and talk to no server")
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		toOutput := args[0] == "-"
		if toOutput && s.out.terminal {
			return usageError(cmd, errors.New("a backup is not text; name a file, or send standard output to one"))
		}
		source := func(out io.Writer) error { return download(ctx, s.client, out) }
		if data != "" {
			if err := rejectFlags(cmd, "does not go with --data; give one of them", "server"); err != nil {
				return err
			}
			source = func(out io.Writer) error { return backUpFolder(cmd, data, out) }
		}
		var info store.BackupInfo
		save := func(out io.Writer) (err error) {
			info, err = saveVerified(source, out, cmd.ErrOrStderr())
			return err
		}
		var err error
		if toOutput {
			err = cmp.Or(save(cmd.OutOrStdout()), s.out.sync())
			s.out = newOutput(cmd.ErrOrStderr(), s.out.json)
		} else {
			err = replaceFile(args[0], save)
		}
		if err != nil {
			return err
		}
		return s.out.report(info, "saved "+describeBackup(info)+"\n")
	})
}

func describeBackup(info store.BackupInfo) string {
	return fmt.Sprintf("a backup of %s as of %s", core.RoundSize(info.Bytes), info.Time.Format(time.RFC3339))
}

// download streams a backup to out, and gives up if the server stops sending. Time spent blocked on out does not count.
func download(ctx context.Context, c *client.Client, out io.Writer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	errSilent := fmt.Errorf("the server sent nothing for %s", answerTimeout)
	watched := idleTimeoutWriter{out, time.AfterFunc(answerTimeout, func() { cancel(errSilent) })}
	defer watched.timer.Stop()
	written, err := c.Backup(ctx, watched)
	lost, ok := errors.AsType[*client.ConnectionError](err)
	if ok && written > 0 && !errors.Is(err, context.Canceled) {
		return fmt.Errorf("the backup broke off after %s (%w); "+
			"the server's log says why, unless the network is at fault", core.RoundSize(written), lost.Err)
	}
	return err
}

// idleTimeoutWriter stops a timer during each write and restarts it afterwards, so that it fires only between writes.
type idleTimeoutWriter struct {
	out   io.Writer
	timer *time.Timer
}

func (w idleTimeoutWriter) Write(data []byte) (int, error) {
	w.timer.Stop()
	defer w.timer.Reset(answerTimeout)
	return w.out.Write(data)
}

func backUpFolder(cmd *cobra.Command, data string, out io.Writer) error {
	inspection, err := inspect(cmd, data)
	if err != nil {
		return err
	}
	if inspection.Sound {
		_, err = inspection.Backup(out)
	} else {
		err = fmt.Errorf(`%s is damaged; run "tandem check" on it, and back up the folder that --salvage makes`, data)
	}
	return cmp.Or(err, inspection.Close())
}

// saveVerified copies the backup that source writes to out, and verifies it on the way as a restore would.
func saveVerified(source func(io.Writer) error, out, stderr io.Writer) (info store.BackupInfo, err error) {
	reader, writer := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = writer.CloseWithError(source(writer)) // it cannot fail
	}()
	err = readBackup(io.TeeReader(reader, out), stderr, "saving", func(backup *store.BackupReader) error {
		defer func() { info = backup.Info }()
		return backup.Verify()
	})
	_ = reader.Close()
	<-ended
	return info, err
}

// replaceFile replaces a file atomically and durably with what write writes. After an error the old file is intact.
func replaceFile(path string, write func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() || path == "" {
		return fmt.Errorf("%q is not a file; name one, or - for standard output", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	err = write(file)
	if err == nil {
		err = file.Sync()
	}
	err = cmp.Or(err, file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return store.Disk{}.SyncDir(filepath.Dir(path))
}
