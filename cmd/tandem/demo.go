package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/demo"
	"github.com/tandem-mq/tandem/server"
)

func newDemoCommand() *cobra.Command {
	var config server.Config
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a throwaway server with a small shop's traffic, to look around in",
		Long: `Run a server with an order pipeline and its traffic, and print the dashboard's address.

Its data lives in a temporary folder, which is removed when it ends. If a default
port is taken, it picks a free one.`,
		Example: `  tandem demo
  tandem demo --http 127.0.0.1:8080`,
		Args: argCount(0, 0),
	}
	cmd.Flags().SortFlags = false
	addAddressFlags(cmd.Flags(), &config)
	cmd.Flags().Bool("json", false, "print the addresses as JSON")
	token := addSecret(cmd, "token", "the admin's `secret`, which turns access control on")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		config.Token, err = token()
		config.UsualListeners = wantsUsualListeners(cmd.Flags())
		err = cmp.Or(err, chooseAddress(cmd.Flag("http")), chooseAddress(cmd.Flag("nats")))
		err = cmp.Or(err, applyListenerEnv(cmd.Flags()))
		if err != nil {
			return err
		}
		return runDemo(cmd, config)
	}
	return cmd
}

// chooseAddress switches to a free port if the default address is in use. An address that the user gave is kept.
func chooseAddress(flag *pflag.Flag) error {
	if isGiven(flag) {
		return applyEnv(flag)
	}
	if probe, err := net.Listen("tcp", flag.DefValue); err == nil {
		return probe.Close()
	}
	host, _, _ := net.SplitHostPort(flag.DefValue)
	return flag.Value.Set(net.JoinHostPort(host, "0"))
}

func runDemo(cmd *cobra.Command, config server.Config) (err error) {
	// Closing the terminal is a usual way to end a demo, and must not leave the folder behind.
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	config.Data, err = os.MkdirTemp("", "tandem-demo-")
	if err != nil {
		return fmt.Errorf("cannot make a temporary folder: %w; set TMPDIR to one that you may write to", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(config.Data)) }()
	config.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	running, err := startServer(config)
	if err != nil {
		return err
	}
	err = runShop(ctx, cmd, running, config)
	return cmp.Or(closeServer(running), err)
}

// runShop runs the demo's pipeline until ctx ends or storage fails. Its workers have stopped when it returns.
func runShop(ctx context.Context, cmd *cobra.Command, running *server.Server, config server.Config) error {
	tandem, err := client.New(running.HTTPURL(), client.WithToken(config.Token))
	if err != nil {
		return err
	}
	defer tandem.Close()
	shop, err := demo.Open(context.WithoutCancel(ctx), tandem, config.Logger)
	if err != nil {
		return err
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	workers.Go(func() { shop.Run(ctx) })

	addresses := map[string]string{"http": running.HTTPURL(), "nats": running.NATSURL(), "data": config.Data}
	others := ""
	for _, listener := range running.Listeners() {
		addresses[listener.Label] = listener.Address
		others += fmt.Sprintf("  %-14s %s\n", listener.Name, listener.Address)
	}
	welcome := fmt.Sprintf(`A small shop is taking orders on a throwaway Tandem.

  Dashboard      %[1]s/
  Log or queue?  %[1]s/#/compare
  Command line   tandem queue list --server %[1]s
  NATS           %[2]s
%[4]s
Ctrl-C stops it and removes %[3]s.
`, running.HTTPURL(), running.NATSURL(), config.Data, others)
	_ = outputOf(cmd).report(addresses, welcome)
	select {
	case <-ctx.Done():
	case <-running.Failed():
	}
	return nil
}
