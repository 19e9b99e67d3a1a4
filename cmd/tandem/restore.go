package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/bridge"
)

func newRestoreCommand() *cobra.Command {
	var data string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "restore FILE --data FOLDER",
		Short: "Make a data folder of a backup",
		Long: `Make a data folder of a backup, or with - of standard input. The folder must be
new or empty. All is verified; if anything is wrong, nothing is left behind.

All that happened after the backup is undone: later messages are gone, and
messages that were acked or committed since then come again.`,
		Example: `  tandem restore monday.backup --data /var/lib/tandem
  zstd -dc monday.backup.zst | tandem restore - --data ./copy`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := needFlag(cmd, "data"); err != nil {
				return err
			}
			if err := store.CheckEmpty(data); err != nil {
				return err
			}
			info, err := openBackup(cmd, args[0], "restoring", func(backup *store.BackupReader) error { return bridge.Restore(cmd.Context(), backup, data) })
			if err != nil {
				return advise(cmd.Context(), err)
			}
			return newOutput(cmd.OutOrStdout(), asJSON).report(info, fmt.Sprintf("restored %s; serve it with \"tandem serve --data %s\"\n", describeBackup(info), data))
		},
	}
	addText(cmd.Flags(), &data, "data", "the new or empty `folder` to restore into")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// openBackup passes a file, or with - standard input, to use.
func openBackup(cmd *cobra.Command, path, doing string, use func(*store.BackupReader) error) (info store.BackupInfo, err error) {
	input := os.Stdin
	if path != "-" {
		if input, err = os.Open(path); err != nil {
			return info, err
		}
		defer func() { _ = input.Close() }() // nothing was written
	}
	// Through a pipe, so that an interrupt also ends a read that waits.
	reader, writer := io.Pipe()
	defer func() { _ = reader.Close() }()
	defer context.AfterFunc(cmd.Context(), func() { _ = writer.CloseWithError(context.Canceled) })()
	go func() {
		_, err := io.CopyBuffer(writer, struct{ io.Reader }{input}, make([]byte, 256<<10))
		_ = writer.CloseWithError(err) // it cannot fail
	}()
	err = readBackup(reader, cmd.ErrOrStderr(), doing, func(backup *store.BackupReader) error {
		defer func() { info = backup.Info }()
		return use(backup)
	})
	return info, err
}

// readBackup shows on a terminal how much of the backup use has read.
func readBackup(input io.Reader, stderr io.Writer, doing string, use func(*store.BackupReader) error) error {
	meter := &meter{stderr: stderr, doing: doing}
	defer meter.clear()
	backup, err := store.ReadBackup(io.TeeReader(input, meter))
	if err != nil {
		return err
	}
	meter.total = max(backup.Info.BatchBytes, 1)
	return use(backup)
}

// meter is a bar of bytes that appears, on a terminal, once its total is known. The total may be a little low.
type meter struct {
	stderr      io.Writer
	doing       string
	done, total int64
	bar         *progressbar.ProgressBar
}

func (m *meter) show(done, total int64) {
	m.done, m.total = done, total
	if m.bar == nil && total > 0 && isTerminal(m.stderr) {
		m.bar = newBar(m.stderr, total, m.doing, progressbar.OptionShowBytes(true))
	}
	if m.bar != nil {
		_ = m.bar.Set64(min(done, total)) // the work matters more than its picture
	}
}

func (m *meter) Write(data []byte) (int, error) {
	m.show(m.done+int64(len(data)), m.total)
	return len(data), nil
}

func (m *meter) clear() {
	if m.bar != nil {
		_ = m.bar.Clear()
	}
}
