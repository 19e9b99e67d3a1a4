package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// confirmGrace is how long an interrupted publish waits to learn what was stored.
const confirmGrace = 5 * time.Second

// publisher is one run of the publish command.
type publisher struct {
	session
	template
	input
	to       client.Destination
	producer *client.Producer
}

func newPublishCommand() *cobra.Command {
	p := &publisher{}
	cmd := &cobra.Command{
		Use:   "publish (--log NAME | --queue NAME | --exchange NAME) [MESSAGE]",
		Short: "Publish a message, or the messages in a file or standard input",
		Long: `Publish MESSAGE, or else the messages in --file or standard input, in order.

The input may be JSON Lines, a JSON array, CSV (each row becomes an object of
strings) or plain lines; --dry-run shows how it is read. The command succeeds
once everything is on disk. If it fails, it says how many messages were stored,
and how to go on without duplicates.`,
		Example: `  tandem publish --log orders --key alice '{"total":12}'
  tandem publish --log orders --file orders.csv --key customer
  tandem publish --exchange events --route order.paid '{"id":7}'
  tandem publish --log prices --key sku-7 --tombstone
  tandem read orders --json | tandem publish --log copy --whole
  tail -f app.log | tandem publish --log lines --format lines`,
		Args: argCount(0, 1),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&p.to.Log, "log", "", "the `name` of the log to publish to")
	flags.StringVar(&p.to.Queue, "queue", "", "the `name` of the queue to publish to")
	flags.StringVar(&p.to.Exchange, "exchange", "", "the `name` of the exchange to publish to")
	p.addInputFlags(cmd)
	p.addFlags(flags)
	tombstone := flags.Bool("tombstone", false, "publish no body, which deletes --key from a compacted log")
	retryFor := addRetryFor(cmd)
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		p.session = s
		if err := p.checkKeyFlags(); err != nil {
			return err
		}
		if len(args) > 0 {
			err := rejectFlags(cmd, "does not go with a MESSAGE; give one or the other", inputFlags()...)
			if err != nil {
				return err
			}
		}
		if *tombstone {
			if len(args) > 0 {
				return usageError(cmd, errors.New("a tombstone has no body; leave out MESSAGE or --tombstone"))
			}
			if err := requireFlag(cmd, "key"); err != nil && p.shared.Key == nil {
				return err
			}
			bodyFlags := append(inputFlags(), "type")
			if err := rejectFlags(cmd, "does not go with --tombstone, which has no body", bodyFlags...); err != nil {
				return err
			}
			p.kind = new(client.Tombstone)
			args = []string{""}
		}
		if len(args) == 0 {
			if err := p.resolveOptions(); err != nil {
				return err
			}
		}
		if p.dryRun {
			return p.preview(ctx)
		}
		target, err := p.target(ctx)
		if err != nil {
			return err
		}
		options := client.ProducerOptions{StopOnError: true, RetryFor: retryFor(false), OnRetry: s.warn}
		p.producer = target.NewProducer(options)
		if len(args) > 0 {
			return p.publishOne(ctx, []byte(args[0]))
		}
		return p.publishInput(ctx, target)
	})
}

func (p *publisher) target(ctx context.Context) (client.Target, error) {
	names := []string{p.to.Log, p.to.Queue, p.to.Exchange}
	given := slices.DeleteFunc(names, func(name string) bool { return name == "" })
	if len(given) != 1 {
		err := errors.New("say where to publish, with one of --log NAME, --queue NAME and --exchange NAME")
		return client.Target{}, usageError(p.cmd, err)
	}
	return findTarget(ctx, p.client, p.to)
}

// close waits for the outcome of every message. Once ctx has ended, it waits for at most confirmGrace.
func (p *publisher) close(ctx context.Context) error {
	closing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(confirmGrace, cancel) })
	defer stop()
	return p.producer.Close(closing)
}

func (p *publisher) publishOne(ctx context.Context, body []byte) error {
	if p.kind == nil {
		_, body = api.SniffBody(body, core.DefaultLimits().JSONDepth)
	}
	pending, err := p.producer.Send(ctx, new(p.message(body, 0)))
	err = errors.Join(err, p.close(ctx))
	if err != nil {
		return err
	}
	result, err := pending.Wait(context.WithoutCancel(ctx))
	if err != nil {
		return err
	}
	mode, name, err := p.to.One(api.LogMode, api.QueueMode, api.ExchangeMode)
	if err != nil {
		return err
	}
	run := api.ResultRun{
		Partition: result.Partition,
		First:     result.Offset + result.Seq, // a log sets one and a queue the other
		Count:     1,
		Duplicate: result.Duplicate,
		Routed:    result.Routed,
	}
	places := result.Routed
	if mode != api.ExchangeMode {
		places = []api.Routed{{Mode: mode, Name: name, Partition: run.Partition, Position: run.First}}
	}
	var text strings.Builder
	for _, place := range places {
		if result.Duplicate {
			text.WriteString("already ")
		}
		text.WriteString(describePlace(place))
	}
	if len(places) == 0 {
		fmt.Fprintf(&text, "dropped: no binding of exchange %s takes it\n", name)
	}
	return p.out.report(&api.OneResult{Results: api.Results{Mode: mode, Runs: []api.ResultRun{run}}}, text.String())
}

func describePlace(place api.Routed) string {
	switch place.Mode {
	case api.LogMode:
		return fmt.Sprintf("stored in log %s at partition %d, offset %d\n", place.Name, place.Partition, place.Position)
	case api.QueueMode:
		return fmt.Sprintf("stored in queue %s as seq %d\n", place.Name, place.Position)
	}
	return fmt.Sprintf("sent to subject %s\n", place.Name)
}
