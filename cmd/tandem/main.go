// Command tandem is the server, and the command line that talks to it.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway"
)

var errInterrupted = errors.New("interrupted")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal starts a graceful shutdown. It also restores the default handling, so a second one kills.
	context.AfterFunc(ctx, stop)
	if err := newRootCommand().ExecuteContext(ctx); err != nil {
		notef(os.Stderr, "%v", gateway.Advise(err))
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "tandem",
		Short: "A message broker with durable logs and durable queues",
		Example: `  tandem serve &
  tandem log create orders
  tandem publish --log orders '{"total":12}'
  tandem read orders`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(usageError)
	root.AddCommand(newServeCommand(), newDemoCommand(), newBenchCommand())
	root.AddCommand(
		logKind().command(newTruncateCommand(), newLookupCommand()),
		queueKind().command(newPeekCommand(), newPurgeCommand(), newRedriveCommand()),
		exchangeKind().command(newBindingsCommand()),
	)
	root.AddCommand(newGroupCommand(), newBindCommand(), newUnbindCommand(), newTransactionCommand())
	root.AddCommand(newFeedCommand(), newReplayCommand(), newApplyCommand(), newExportCommand())
	root.AddCommand(newPublishCommand(), newReadCommand(), newConsumeCommand())
	root.AddCommand(newTokenCommand(), newClusterCommand(), newBackupCommand(), newRestoreCommand(), newCheckCommand())
	root.AddCommand(newHealthCommand(), newVersionCommand(), newCompletionCommand())
	addCompletions(root)
	root.Version = core.Version()
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	// By default, cobra exits with success on an unknown help topic.
	help.Args = func(_ *cobra.Command, args []string) error {
		topic, rest, err := root.Find(args)
		if err == nil && len(rest) > 0 && topic.HasSubCommands() {
			return unknownSubcommand(topic, rest[0])
		}
		return err
	}
	return root
}

// parentCommand makes a command that only holds subcommands.
func parentCommand(noun, summary, example string, subcommands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:     noun,
		Short:   summary,
		Example: example,
		// By default, cobra prints the help and exits with success on an unknown subcommand.
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			return unknownSubcommand(cmd, args[0])
		},
	}
	cmd.AddCommand(subcommands...)
	return cmd
}

func unknownSubcommand(cmd *cobra.Command, name string) error {
	var known []string
	for _, sub := range cmd.Commands() {
		known = append(known, sub.Name())
	}
	return core.Unknown("command", name, known)
}

// outputOf returns the output of a command that has a --json flag.
func outputOf(cmd *cobra.Command) *output {
	asJSON, _ := cmd.Flags().GetBool("json")
	return newOutput(cmd.OutOrStdout(), asJSON)
}

// local completes a command that needs no server: it adds --json, and sets run as the command's action.
func local(cmd *cobra.Command, run func(out *output, args []string) error) *cobra.Command {
	cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return run(outputOf(cmd), args) }
	return cmd
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see \"%s --help\"", err, cmd.CommandPath())
}

// argCount checks the number of arguments, and shows the usage line if it is wrong.
func argCount(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return usageError(cmd, fmt.Errorf("wrong number of arguments (%d); write: %s", len(args), cmd.UseLine()))
		}
		return nil
	}
}

// notef writes a diagnostic line. It escapes control characters, because the line may quote a server or a user.
func notef(stderr io.Writer, format string, args ...any) {
	_, _ = stderr.Write(printable(fmt.Appendf(nil, "tandem: "+format+"\n", args...)))
}
