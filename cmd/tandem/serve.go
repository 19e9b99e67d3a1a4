package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/server"
)

func newServeCommand() *cobra.Command {
	config := server.Config{Limits: core.DefaultLimits()}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the server",
		Long: `Run the server until SIGTERM or SIGINT, then finish what was accepted and exit.

Once it serves, it prints one line with its addresses to standard output. Logs go
to standard error. Every flag is also an environment variable: --max-wait is
TANDEM_MAX_WAIT.`,
		Example: `  tandem serve
  tandem serve --data /var/lib/tandem --max-message 1MiB`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			cmd.Flags().VisitAll(func(flag *pflag.Flag) { err = cmp.Or(err, fromEnvironment(flag)) })
			if err = cmp.Or(err, config.Limits.Check()); err != nil {
				return err
			}
			return serve(cmd, config)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&config.Data, "data", "./tandem-data", "the `folder` that holds all state")
	addAddressFlags(flags, &config)
	flags.StringSliceVar(&config.AllowOrigins, "allow-origin", nil, "an `origin` whose web pages may call the server; repeat it or use commas")
	addLimitFlags(flags, &config.Limits)
	return cmd
}

func addAddressFlags(flags *pflag.FlagSet, config *server.Config) {
	flags.StringVar(&config.HTTP, "http", "127.0.0.1:4280", "the `address` for REST and WebSocket; port 0 picks a free one")
	flags.StringVar(&config.NATS, "nats", "127.0.0.1:4222", "the `address` for NATS clients; port 0 picks a free one")
}

func addLimitFlags(flags *pflag.FlagSet, limits *core.Limits) {
	flags.Var((*sizeFlag)(&limits.MessageBytes), "max-message", "the largest body of one message")
	flags.Var((*sizeFlag)(&limits.RequestBytes), "max-request", "the largest request, after decompression")
	flags.Var((*sizeFlag)(&limits.AnswerBytes), "max-answer", "where an answer stops taking more messages")
	flags.Var((*countFlag)(&limits.Messages), "max-messages", "the most messages or receipts in one request or answer")
	flags.Var((*sizeFlag)(&limits.KeyBytes), "max-key", "the longest key, id or other text field")
	flags.Var((*countFlag)(&limits.Headers), "max-headers", "the most headers on one message")
	flags.Var((*sizeFlag)(&limits.HeaderBytes), "max-header-bytes", "the size of one message's headers together")
	flags.Var((*countFlag)(&limits.JSONDepth), "max-json-depth", "the deepest nesting of a JSON body")
	flags.Var((*sizeFlag)(&limits.ExpressionBytes), "max-expression", "the longest filter, transform or key expression")
	flags.Var((*countFlag)(&limits.Partitions), "max-partitions", "the most partitions of one log")
	flags.Var((*durationFlag)(&limits.Wait), "max-wait", "the longest long poll")
}

func serve(cmd *cobra.Command, config server.Config) error {
	config.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	running, err := startServer(config)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(cmd.OutOrStdout(), "tandem ready http=%s nats=%s\n", running.HTTPURL(), running.NATSURL()); err != nil {
		config.Logger.Warn("the ready line could not be written", "error", err)
	}
	select {
	case <-cmd.Context().Done():
	case <-running.Failed():
	}
	return closeServer(running)
}

func startServer(config server.Config) (*server.Server, error) {
	paceCollector()
	running, err := server.Start(config)
	if err != nil {
		return nil, err
	}
	for _, address := range []string{config.HTTP, config.NATS} {
		if !isLoopback(address) {
			config.Logger.Warn("listening beyond loopback with no access control: whoever reaches this address can read and delete everything", "address", address)
		}
	}
	return running, nil
}

func closeServer(running *server.Server) error {
	select {
	case <-running.Failed():
		const cure = "check the disk, then start the server again"
		if err := running.Close(); err != nil {
			return fmt.Errorf("storage failed (%w); %s", err, cure)
		}
		return errors.New("storage failed; " + cure)
	default:
		return running.Close()
	}
}

func isLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	return host == "localhost" || ip.IsLoopback()
}
