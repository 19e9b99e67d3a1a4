package main

import (
	"context"

	"github.com/spf13/cobra"
)

func newHealthCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "health",
		Short:   "Succeed if the server can take work",
		Long:    "Ask /readyz, and fail with the reason unless the server can take work. It needs no token.",
		Example: "  tandem health",
		Args:    argCount(0, 0),
	}
	return remoteCall(cmd, func(ctx context.Context, s session, _ []string) error {
		if err := s.client.Ready(ctx); err != nil {
			return err
		}
		return s.out.report(map[string]string{"status": "ok"}, "ready\n")
	})
}
