package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

func newTruncateCommand() *cobra.Command {
	var before client.Position
	var partition *int
	cmd := &cobra.Command{
		Use:     "truncate NAME",
		Short:   "Delete a log's messages before a position",
		Example: "  tandem log truncate orders --before 30d",
		Args:    argCount(1, 1),
	}
	cmd.Flags().Var((*positionFlag)(&before), "before", "the first position to keep: "+positions)
	addPartition(cmd.Flags(), &partition, "truncate only the partition of this `number`")
	return remoteCall(cmd, func(ctx context.Context, s session, args []string) error {
		if err := requireFlag(cmd, "before"); err != nil {
			return err
		}
		truncated, err := s.client.Log(args[0]).Truncate(ctx, before, partition)
		if err != nil {
			return suggestCreate(err, "log", args[0])
		}
		text := fmt.Sprintf("deleted %s from log %s\n", plural(truncated.Done, "message"), args[0])
		return s.out.report(truncated, text)
	})
}

func newLookupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "lookup NAME KEY",
		Short:   "Print a key's newest message, from a log with --index-keys or --compact",
		Example: "  tandem log lookup prices sku-7",
		Args:    argCount(2, 2),
	}
	return remoteCall(cmd, func(ctx context.Context, s session, args []string) error {
		log := s.client.Log(args[0])
		if err := checkExists(ctx, "log", log); err != nil {
			return err
		}
		found, err := log.Lookup(ctx, []byte(args[1]))
		switch {
		case errors.Is(err, client.NotFound):
			return fmt.Errorf("log %q has no message with key %s; keys are case-sensitive",
				args[0], core.Quote(args[1]))
		case err != nil:
			return err
		case found.Kind == client.Tombstone && !s.out.json:
			// Printing an empty line would look like an empty body.
			return fmt.Errorf("key %s was deleted at offset %d; --json prints its tombstone",
				core.Quote(args[1]), found.Offset)
		}
		return s.out.messages(&client.Messages{Runs: []api.Run{{
			Mode: api.LogMode, Source: found.Log, Partition: found.Partition, First: found.Offset, Count: 1,
			Time: found.Time.UnixNano(), Records: found.AppendRecord(nil),
		}}})
	})
}
