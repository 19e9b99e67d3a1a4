package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
)

func newConsumeCommand() *cobra.Command {
	options := client.ConsumeOptions{Max: 1000}
	cmd := &cobra.Command{
		Use:   "consume QUEUE",
		Short: "Print a queue's messages and ack them, which removes them",
		Long: `Print each message's body on a line, until no message is ready.
With --json each line is the whole message: seq, attempt, time, headers and body.
QUEUE may be a pattern, which covers every queue that matches.

A message is acked only after it is written, and in a file, synced. If the
output fails, the messages in hand go back to the queue.`,
		Example: `  tandem consume jobs > jobs.txt
  tandem consume jobs --follow --max 1
  tandem consume 'jobs.*' --filter 'value.size < 100'`,
		Args: argCount(1, 1),
	}
	flags := cmd.Flags()
	addLimit(flags, &options.Limit)
	flags.Var((*countFlag)(&options.Max), "batch", "how many messages to take at a time")
	flags.Var((*durationFlag)(&options.Lease), "lease",
		"how soon messages come back if this command is killed (default: the queue's)")
	addText(flags, &options.Filter, "filter", "take only the messages that match this `expression`")
	flags.StringVar(&options.Consumer, "consumer", "", "this consumer's `name` (default: the host's and a random part)")
	follow := flags.BoolP("follow", "f", false,
		"wait for new messages until interrupted, through restarts of the server")
	retryFor := addRetryFor(cmd)
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		queue := s.client.Queue(args[0])
		isPattern := core.HasWildcard(args[0])
		if !isPattern {
			if err := checkExists(ctx, "queue", queue); err != nil {
				return err
			}
		}
		options.Drain = !*follow
		options.RetryFor = retryFor(*follow)
		options.OnError = s.note
		err := consume(ctx, queue, options, s.out)
		if err == nil && options.Drain && !isPattern {
			explainLeftovers(ctx, s, queue, options)
		}
		return loopResult(ctx, *follow, err)
	})
}

// explainLeftovers says why ready messages were not delivered, so that the queue is not mistaken for an empty one.
func explainLeftovers(ctx context.Context, s session, queue *client.Queue, options client.ConsumeOptions) {
	info, err := getInfo(ctx, queue)
	switch {
	case err != nil || info.Stats.Ready == 0:
	case *info.Paused:
		s.notef(`the queue is paused; "tandem queue update %s --paused=false" lets it deliver`, info.Name)
	case *info.Exclusive && options.Limit == 0 && options.Filter == "":
		s.notef("the queue is exclusive, and another consumer has it; " +
			"wait with --follow, or use its name in --consumer")
	}
}

func consume(ctx context.Context, queue *client.Queue, options client.ConsumeOptions, out *output) error {
	// A closed pipe must be an error, not the end of the process, so that the messages are released.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var failure error
	err := queue.ConsumeBatches(ctx, options, func(_ context.Context, messages *client.Messages) error {
		if err := cmp.Or(out.messages(messages), out.sync()); err != nil {
			count := plural(int64(messages.Len()), "message")
			failure = fmt.Errorf("%w; the %s in hand went back to the queue", err, count)
			stop()
		}
		return failure
	})
	if failure != nil {
		return errors.Join(failure, err)
	}
	return err
}
