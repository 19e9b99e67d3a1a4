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
		Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := requireFlag(cmd, "data"); err != nil {
				return err
			}
			if err := store.CheckEmpty(data); err != nil {
				return err
			}
			restore := func(backup *store.BackupReader) error { return bridge.Restore(cmd.Context(), backup, data) }
			info, err := openBackup(cmd, args[0], "restoring", restore)
			if err != nil {
				return explain(cmd.Context(), err)
			}
			text := fmt.Sprintf("restored %s; serve it with \"tandem serve --data %s\"\n", describeBackup(info), data)
			return newOutput(cmd.OutOrStdout(), asJSON).report(info, text)
		},
	}
	addText(cmd.Flags(), &data, "data", "the new or empty `folder` to restore into")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// openBackup opens the backup at path, or standard input for "-", and calls use with it.
func openBackup(
	cmd *cobra.Command, path, label string, use func(*store.BackupReader) error,
) (info store.BackupInfo, err error) {
	input := os.Stdin
	if path != "-" {
		if input, err = os.Open(path); err != nil {
			return info, err
		}
		defer func() { _ = input.Close() }() // nothing was written
	}
	// Read through a pipe, so that an interrupt can end a read that is blocked.
	reader, writer := io.Pipe()
	defer func() { _ = reader.Close() }()
	stop := context.AfterFunc(cmd.Context(), func() { _ = writer.CloseWithError(context.Canceled) })
	defer stop()
	go func() {
		// The wrapper hides the file's WriteTo, which would bypass the large buffer.
		_, err := io.CopyBuffer(writer, struct{ io.Reader }{input}, make([]byte, 256<<10))
		_ = writer.CloseWithError(err) // it cannot fail
	}()
	err = readBackup(reader, cmd.ErrOrStderr(), label, func(backup *store.BackupReader) error {
		defer func() { info = backup.Info }()
		return use(backup)
	})
	return info, err
}

// readBackup calls use with the backup in input, and shows its progress on a terminal.
func readBackup(input io.Reader, stderr io.Writer, label string, use func(*store.BackupReader) error) error {
	progress := &byteProgress{stderr: stderr, label: label}
	defer progress.clear()
	backup, err := store.ReadBackup(io.TeeReader(input, progress))
	if err != nil {
		return err
	}
	progress.total = max(backup.Info.BatchBytes, 1)
	return use(backup)
}

// byteProgress is a progress bar that appears on a terminal once its total is known. The total may be a little low.
type byteProgress struct {
	stderr      io.Writer
	label       string
	done, total int64
	bar         *progressbar.ProgressBar
}

func (m *byteProgress) show(done, total int64) {
	m.done = done
	m.total = total
	if m.bar == nil && total > 0 && isTerminal(m.stderr) {
		m.bar = newBar(m.stderr, total, m.label, progressbar.OptionShowBytes(true))
	}
	if m.bar != nil {
		_ = m.bar.Set64(min(done, total)) // a failure to draw must not stop the work
	}
}

// Write counts data as done.
func (m *byteProgress) Write(data []byte) (int, error) {
	m.show(m.done+int64(len(data)), m.total)
	return len(data), nil
}

func (m *byteProgress) clear() {
	if m.bar != nil {
		_ = m.bar.Clear()
	}
}
