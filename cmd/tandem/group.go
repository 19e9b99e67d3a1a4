package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
)

func newGroupCommand() *cobra.Command {
	list := &cobra.Command{
		Use:     "list LOG",
		Short:   "List a log's groups",
		Example: "  tandem group list orders",
		Args:    argCount(1, 1),
	}
	return parentCommand("group", "Manage consumer groups, which remember how far they have read a log",
		"  tandem group list orders\n  tandem group seek orders billing --to 2h",
		remoteCall(list, listGroups), newSeekCommand(),
		groupVerb("show", "Show a group's members, and each partition's owner and lag", showGroup),
		groupVerb("delete", "Forget a group's offsets and members", deleteGroup))
}

// groupVerb makes a subcommand that takes a log and a group. If either is missing, its error says which.
func groupVerb(verb, summary string, run func(context.Context, session, *client.Group) error) *cobra.Command {
	cmd := &cobra.Command{
		Use:     verb + " LOG GROUP",
		Short:   summary,
		Example: "  tandem group " + verb + " orders billing",
		Args:    argCount(2, 2),
	}
	return remoteCall(cmd, func(ctx context.Context, s session, args []string) error {
		log := s.client.Log(args[0])
		err := run(ctx, s, log.Group(args[1]))
		if !errors.Is(err, client.NotFound) {
			return err
		}
		if err := checkExists(ctx, "log", log); err != nil {
			return err
		}
		return fmt.Errorf(`log %[1]q has no group %[2]q; "tandem read %[1]s --group %[2]s" starts one`,
			args[0], args[1])
	})
}

func listGroups(ctx context.Context, s session, args []string) error {
	row := func(group *client.GroupInfo) []string { return cells(group.Name, len(group.Members), group.Lag) }
	err := printList(s.out, s.client.Log(args[0]).Groups(ctx), []string{"NAME", "MEMBERS", "LAG"}, row)
	return suggestCreate(err, "log", args[0])
}

func showGroup(ctx context.Context, s session, group *client.Group) error {
	info, err := group.Get(ctx)
	if err != nil {
		return err
	}
	return s.out.report(info, describe(info))
}

func deleteGroup(ctx context.Context, s session, group *client.Group) error {
	if err := group.Delete(ctx); err != nil {
		return err
	}
	return s.out.report(api.Deleted{Deleted: group.Name()}, fmt.Sprintf("deleted group %s\n", group.Name()))
}

func newSeekCommand() *cobra.Command {
	var to client.Position
	var partition *int
	seek := func(ctx context.Context, s session, group *client.Group) error {
		if err := requireFlag(s.cmd, "to"); err != nil {
			return err
		}
		info, err := group.Seek(ctx, to, partition)
		if err != nil {
			return err
		}
		return s.out.report(info, fmt.Sprintf("moved group %s; its lag is now %d\n", info.Name, info.Lag))
	}
	cmd := groupVerb("seek", "Move a group to another place in its log, running or not", seek)
	cmd.Example += " --to 2h"
	cmd.Flags().Var((*positionFlag)(&to), "to", "where to go on from: "+positions)
	addPartition(cmd.Flags(), &partition, "move only in the partition of this `number`")
	return cmd
}
