package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
)

// confirmGrace is how long an interrupted publish waits to learn what was stored.
const confirmGrace = 5 * time.Second

// publication is one run of the publish command.
type publication struct {
	session
	template
	log, queue, file string
	skip             int
	producer         *client.Producer
}

func newPublishCommand() *cobra.Command {
	p := &publication{}
	cmd := &cobra.Command{
		Use:   "publish (--log NAME | --queue NAME) [MESSAGE]",
		Short: "Publish a message, or each line of a file or standard input",
		Long: `Publish MESSAGE, or else each line of --file or standard input, in order.

A line is all its bytes up to the newline: blank lines and carriage returns are
kept. The command succeeds once everything is on disk. If it fails, it says how
many lines were stored, and --skip goes on from there.`,
		Example: `  tandem publish --log orders --key alice '{"total":12}'
  tandem publish --queue jobs --file jobs.txt
  tandem publish --log prices --key sku-7 --tombstone
  tail -f app.log | tandem publish --log lines`,
		Args: takes(0, 1),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&p.log, "log", "", "the `name` of the log to publish to")
	flags.StringVar(&p.queue, "queue", "", "the `name` of the queue to publish to")
	flags.StringVarP(&p.file, "file", "f", "", "the `path` to read lines from; - is standard input")
	flags.Var((*countFlag)(&p.skip), "skip", "pass over this many lines first")
	p.addFlags(flags)
	tombstone := flags.Bool("tombstone", false, "publish no body, which deletes --key from a compacted log")
	retryFor := addRetryFor(cmd)
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		p.session = s
		if len(args) > 0 && (flags.Changed("file") || flags.Changed("skip")) {
			return usageError(cmd, errors.New("a MESSAGE does not go with --file or --skip; give one or the other"))
		}
		if flags.Changed("file") && p.file == "" {
			return usageError(cmd, errors.New("--file is empty; give a path, or - for standard input"))
		}
		if *tombstone {
			if len(args) > 0 {
				return usageError(cmd, errors.New("a tombstone has no body; leave out MESSAGE or --tombstone"))
			}
			if err := cmp.Or(needFlag(cmd, "key"), refuseFlags(cmd, "does not go with --tombstone, which has no body", "file", "skip", "type")); err != nil {
				return err
			}
			p.kind, args = new(client.Tombstone), []string{""}
		}
		target, err := p.target(ctx)
		if err != nil {
			return err
		}
		p.producer = target.NewProducer(client.ProducerOptions{StopOnError: true, RetryFor: retryFor(false), OnRetry: s.warn})
		if len(args) > 0 {
			return p.publishOne(ctx, []byte(args[0]))
		}
		return p.publishLines(ctx)
	})
}

func (p *publication) target(ctx context.Context) (client.Target, error) {
	switch {
	case p.log != "" && p.queue == "":
		log := p.client.Log(p.log)
		return log.Target, checkExists(ctx, "log", log)
	case p.queue != "" && p.log == "":
		queue := p.client.Queue(p.queue)
		return queue.Target, checkExists(ctx, "queue", queue)
	}
	return client.Target{}, usageError(p.cmd, errors.New("say where to publish, with either --log NAME or --queue NAME"))
}

// close waits for every outcome, though only briefly once ctx has ended.
func (p *publication) close(ctx context.Context) error {
	patience, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(confirmGrace, giveUp) })()
	return p.producer.Close(patience)
}

func (p *publication) publishOne(ctx context.Context, body []byte) error {
	pending, err := p.producer.Send(ctx, new(p.message(body, 0)))
	if err = errors.Join(err, p.close(ctx)); err != nil {
		return err
	}
	result, err := pending.Wait(context.WithoutCancel(ctx))
	if err != nil {
		return err
	}
	mode, run := api.QueueMode, api.ResultRun{First: result.Seq, Count: 1, Duplicate: result.Duplicate}
	text := fmt.Sprintf("stored in queue %s as seq %d\n", p.queue, result.Seq)
	if p.log != "" {
		mode, run.Partition, run.First = api.LogMode, result.Partition, result.Offset
		text = fmt.Sprintf("stored in log %s at partition %d, offset %d\n", p.log, result.Partition, result.Offset)
	}
	if result.Duplicate {
		text = "already " + text
	}
	return p.out.report(&api.OneResult{Results: api.Results{Mode: mode, Runs: []api.ResultRun{run}}}, text)
}
