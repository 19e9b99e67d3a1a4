package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/client"
)

// readPage is how many messages one read asks for.
const readPage = 10_000

func newReadCommand() *cobra.Command {
	options := client.FollowOptions{Max: readPage}
	cmd := &cobra.Command{
		Use:   "read LOG",
		Short: "Print a log's messages, which stay in the log",
		Long: `Print each message's body on a line, up to the end of the log.
With --json each line is the whole message: offset, time, key, headers and body.`,
		Example: `  tandem read orders
  tandem read orders --from latest --follow --json`,
		Args: takes(1, 1),
	}
	flags := cmd.Flags()
	flags.StringVar((*string)(&options.From), "from", string(client.Earliest), "the `position` to start at: earliest, latest, an offset, an RFC 3339 time or a cursor")
	addPartition(flags, &options.Partition, "read only the partition of this `number`")
	addLimit(flags, &options.Limit)
	follow := flags.BoolP("follow", "f", false, "wait for new messages until interrupted, through restarts of the server")
	retryFor := addRetryFor(cmd)
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		log := s.client.Log(args[0])
		if err := checkExists(ctx, "log", log); err != nil {
			return err
		}
		options.Drain, options.RetryFor, options.OnError = !*follow, retryFor(*follow), s.warn
		_, err := log.Follow(ctx, options, func(_ context.Context, page *client.Page) error {
			return s.out.messages(&page.Messages)
		})
		return loopEnd(ctx, *follow, err)
	})
}

// loopEnd makes an interrupt a failure, unless it is the only way to end the loop.
func loopEnd(ctx context.Context, follow bool, err error) error {
	if err == nil && ctx.Err() != nil && !follow {
		return errInterrupted
	}
	return err
}
