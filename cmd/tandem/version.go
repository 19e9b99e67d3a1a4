package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print this program's version, and those of its data formats",
		Example: "  tandem version --json",
		Args:    argCount(0, 0),
	}
	return local(cmd, func(out *output, _ []string) error {
		platform := runtime.GOOS + "/" + runtime.GOARCH
		versions := map[string]any{
			"version":                core.Version(),
			"data_format":            store.FormatVersion,
			"data_format_in_cluster": store.MemberFormat,
			"newest_data_format":     store.NewestFormat,
			"go":                     runtime.Version(),
			"platform":               platform,
		}
		text := fmt.Sprintf("tandem %s (data formats up to %d, %s, %s)\n",
			core.Version(), store.NewestFormat, runtime.Version(), platform)
		return out.report(versions, text)
	})
}
