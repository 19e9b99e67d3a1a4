package main

import (
	"cmp"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/core"
)

// addLogging adds --log-level and --log-format. It returns a function that makes the logger.
func addLogging(cmd *cobra.Command) func() (*slog.Logger, error) {
	level := cmd.Flags().String("log-level", "info", "the least `level` that is logged: debug, info, warn or error")
	format := cmd.Flags().String("log-format", "text", "the `format` of log lines: text or json")
	return func() (*slog.Logger, error) {
		var least slog.Level
		err := cmp.Or(
			core.OneOf("--log-level", *level, "debug", "info", "warn", "error"),
			core.OneOf("--log-format", *format, "text", "json"),
			least.UnmarshalText([]byte(*level)),
		)
		options := &slog.HandlerOptions{Level: least}
		if *format == "json" {
			return slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options)), err
		}
		return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options)), err
	}
}
