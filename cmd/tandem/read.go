package main

import (
	"cmp"
	"context"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/client"
)

// readPage is how many messages one read asks for.
const readPage = 10_000

func newReadCommand() *cobra.Command {
	options := client.FollowOptions{From: client.Earliest, Max: readPage}
	var group, member string
	var memberSession time.Duration
	cmd := &cobra.Command{
		Use:   "read LOG",
		Short: "Print a log's messages, which stay in the log",
		Long: `Print each message's body on a line, up to the end of the log.
With --json each line is the whole message: offset, time, key, headers and body.

With --group it starts where that group stopped, shares the partitions with the
group's other members, and commits messages once they are written.`,
		Example: `  tandem read orders --from 2h --filter 'value.total > 100'
  tandem read orders --from latest --follow --json
  tandem read orders --group billing`,
		Args: argCount(1, 1),
	}
	flags := cmd.Flags()
	flags.Var((*positionFlag)(&options.From), "from", "where to start, or where a new group does: "+positions)
	addPartition(flags, &options.Partition, "read only the partition of this `number`")
	addText(flags, &options.Filter, "filter", "print only the messages that match this `expression`")
	addKey(flags, &options.Key, "print only the messages with this `key`")
	addKeyBase64(flags, &options.Key, "the same for a key that is given in `base64`")
	addText(flags, &group, "group", "read as a member of the consumer group of this `name`")
	addText(flags, &member, "member", "this member's `name` (default: the host's and a random part)")
	flags.Var((*durationFlag)(&memberSession), "session",
		"how soon the group's partitions move on if this command is killed (default 30s)")
	addLimit(flags, &options.Limit)
	follow := flags.BoolP("follow", "f", false,
		"wait for new messages until interrupted, through restarts of the server")
	retryFor := addRetryFor(cmd)
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		err := rejectFlags(cmd, "needs --group", "member", "session")
		if group != "" {
			err = rejectFlags(cmd, "does not go with --group, which reads every message of its partitions",
				"partition", "filter", "key", keyBase64Flag)
		}
		if err := cmp.Or(err, rejectSecondKey(cmd, "key")); err != nil {
			return err
		}
		log := s.client.Log(args[0])
		if err := checkExists(ctx, "log", log); err != nil {
			return err
		}
		options.Drain = !*follow
		options.RetryFor = retryFor(*follow)
		options.OnError = s.warn
		if group != "" {
			err = readInGroup(ctx, s, log.Group(group), client.GroupOptions{
				Member: member, Session: memberSession, From: options.From, Max: options.Max,
				Limit: options.Limit, Drain: options.Drain, RetryFor: options.RetryFor, OnError: s.note,
			})
			return loopResult(ctx, *follow, err)
		}
		_, err = log.Follow(ctx, options, func(_ context.Context, page *client.Page) error {
			return s.out.messages(&page.Messages)
		})
		return loopResult(ctx, *follow, err)
	})
}

func readInGroup(ctx context.Context, s session, group *client.Group, options client.GroupOptions) error {
	// A closed pipe must be an error, not the end of the process, so that the member leaves.
	signal.Ignore(syscall.SIGPIPE)
	if s.cmd.Flags().Changed("from") {
		if info, err := getInfo(ctx, group); err == nil {
			s.notef(`group %[2]s exists, so --from has no effect; `+
				`move it with "tandem group seek %[1]s %[2]s --to ..."`, info.Log, info.Name)
		}
	}
	err := group.ConsumeBatches(ctx, options, func(_ context.Context, messages *client.Messages) error {
		return cmp.Or(s.out.messages(messages), s.out.sync())
	})
	if err == nil && options.Drain && options.Limit == 0 {
		if info, err := getInfo(ctx, group); err == nil && info.Lag > 0 && len(info.Members) > 0 {
			members := strings.Join(info.Members, ", ")
			s.notef("the group still has a lag of %d, and other members: %s", info.Lag, members)
		}
	}
	return err
}

// loopResult turns an interrupt into an error, except with --follow, where that is the normal way to stop.
func loopResult(ctx context.Context, follow bool, err error) error {
	if err == nil && ctx.Err() != nil && !follow {
		return errInterrupted
	}
	return err
}
