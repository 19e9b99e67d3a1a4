package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/bridge"
)

func newCheckCommand() *cobra.Command {
	var data, salvage string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check PATH",
		Short: "Verify a stopped data folder or a backup, and salvage a damaged folder",
		Long: `Verify a stopped server's data folder without changing it, or a backup (- is
standard input). It fails if there is damage, and lists what that has cost.

With --salvage it builds a working folder of all that can still be read, and
succeeds if it could. It needs room in $TMPDIR for a copy of shard-0/state.`,
		Example: `  tandem check /var/lib/tandem
  tandem check monday.backup
  tandem check /var/lib/tandem --salvage /var/lib/tandem-new --json > lost.json`,
		Args: argCount(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && data == "" || len(args) == 1 && data != "" {
				return usageError(cmd, errors.New("name one data folder or backup file"))
			}
			path := data
			if len(args) == 1 {
				path = args[0]
			}
			out := newOutput(cmd.OutOrStdout(), asJSON)
			info, err := os.Stat(path)
			if err == nil && info.IsDir() {
				return explain(cmd.Context(), checkFolder(cmd, out, path, salvage))
			}
			if err != nil && path != "-" {
				return fmt.Errorf("%w; name a data folder or a backup file", err)
			}
			err = rejectFlags(cmd, `takes a data folder; a sound backup is for "tandem restore"`, "salvage")
			if err != nil {
				return err
			}
			return explain(cmd.Context(), checkBackup(cmd, out, path))
		},
	}
	addText(cmd.Flags(), &data, "data", "the data `folder`, in place of the argument")
	addText(cmd.Flags(), &salvage, "salvage", "build a working data folder in this new or empty `folder`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func checkBackup(cmd *cobra.Command, out *output, path string) error {
	info, err := openBackup(cmd, path, "checking", (*store.BackupReader).Verify)
	if errors.Is(err, core.Damaged) && out.json {
		verdict := map[string]any{"sound": false, "faults": []string{err.Error()}}
		return cmp.Or(out.report(verdict, ""), err)
	}
	if err != nil {
		return err
	}
	return out.report(struct {
		Sound bool `json:"sound"`
		store.BackupInfo
	}{true, info}, "sound: "+describeBackup(info)+"\n")
}

func inspect(cmd *cobra.Command, dir string) (*bridge.Inspection, error) {
	progress := &byteProgress{stderr: cmd.ErrOrStderr(), label: "checking"}
	defer progress.clear()
	return bridge.Inspect(cmd.Context(), dir, progress.show)
}

func checkFolder(cmd *cobra.Command, out *output, dir, salvage string) (err error) {
	if salvage != "" {
		if err := cmp.Or(store.CheckEmpty(salvage), checkOutside(dir, salvage)); err != nil {
			return err
		}
	}
	found, err := inspect(cmd, dir)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, found.Close()) }()
	text := describeFindings(found.Findings)
	if salvage != "" {
		progress := &byteProgress{stderr: cmd.ErrOrStderr(), label: "salvaging", total: found.BatchBytes}
		err = found.Salvage(cmd.Context(), salvage, progress)
		progress.clear()
		if err == nil {
			text += fmt.Sprintf("salvaged; serve it with \"tandem serve --data %s\"\n", salvage)
		} else {
			salvage = ""
			err = fmt.Errorf("the salvage failed: %w", err)
		}
	} else if !found.Sound {
		err = fmt.Errorf("%s is damaged; restore a backup, or keep what can be read with --salvage NEWFOLDER", dir)
	}
	return cmp.Or(out.report(struct {
		bridge.Findings
		Salvaged string `json:"salvaged,omitempty"`
	}{found.Findings, salvage}, text), err)
}

// checkOutside keeps a salvage from writing into the folder that it reads.
func checkOutside(dir, salvage string) error {
	source, err := os.Stat(dir)
	if err != nil {
		return err
	}
	path, err := filepath.Abs(salvage)
	for ; err == nil && path != filepath.Dir(path); path = filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil && os.SameFile(info, source) {
			return fmt.Errorf("%s lies in %s, which must stay as it is; name a folder outside it", salvage, dir)
		}
	}
	return err
}

func describeFindings(f bridge.Findings) string {
	var text strings.Builder
	list := func(label string, lines ...string) {
		for _, line := range lines {
			text.WriteString(label + ": " + line + "\n")
		}
	}
	list("damage", f.Faults...)
	for _, loss := range f.Losses {
		where := fmt.Sprintf("queue %s, seqs ", loss.Queue)
		removed := "acked or purged"
		if loss.Log != "" {
			where = fmt.Sprintf("log %s, partition %d, offsets ", loss.Log, *loss.Partition)
			removed = "compacted away"
		}
		if loss.Lost != nil {
			list("lost", where+describeSpans(loss.Lost))
		}
		if loss.Doubtful != nil {
			list("lost, unless "+removed, where+describeSpans(loss.Doubtful))
		}
	}
	list("changed", f.Changes...)
	list("unknown", f.Unknown...)
	list("note", f.Notes...)
	verdict := "sound"
	if !f.Sound {
		verdict = "readable"
		if len(f.Losses)+len(f.Changes)+len(f.Unknown) == 0 {
			list("lost", "nothing")
		}
	}
	list(verdict, fmt.Sprintf("logs %d, queues %d, segments %d, batches %d (%s)",
		f.Logs, f.Queues, f.Segments, f.Batches, core.RoundSize(f.BatchBytes)))
	return text.String()
}

func describeSpans(spans store.Spans) string {
	parts := make([]string, len(spans))
	for i, span := range spans {
		parts[i] = fmt.Sprint(span.First)
		if span.Last > span.First {
			parts[i] += fmt.Sprint("-", span.Last)
		}
	}
	return fmt.Sprintf("%s (%d in all)", strings.Join(parts, ", "), spans.Count())
}
