package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
)

const (
	defaultPeekMax = 100
	// cellBytes is how much of a key, a reason or a body a table shows.
	cellBytes = 80
	states    = "ready, leased, delayed, dead or all"
)

func newPeekCommand() *cobra.Command {
	options := client.PeekOptions{}
	left := int64(defaultPeekMax)
	cmd := &cobra.Command{
		Use:     "peek NAME",
		Short:   "Look at a queue's messages without taking them",
		Long:    "Print a table of messages and their states. With --json each line is a whole message.",
		Example: "  tandem queue peek jobs --state dead --filter 'value.customer == 7'",
		Args:    argCount(1, 1),
	}
	flags := cmd.Flags()
	flags.StringVar((*string)(&options.State), "state", string(client.AllStates), "the `state` to look at: "+states)
	addText(flags, &options.Filter, "filter", "show only the messages that match this `expression`")
	addLimit(flags, &left)
	flags.Lookup("max").DefValue = strconv.Itoa(defaultPeekMax)
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		rows := [][]string{{"SEQ", "STATE", "ATTEMPT", "KEY", "NOTE", "BODY"}}
		for more := true; more; {
			options.Max = int(min(left, readPage))
			page, err := s.client.Queue(args[0]).Peek(ctx, options)
			if err != nil {
				return suggestCreate(err, "queue", args[0])
			}
			if !s.out.json {
				rows = appendPeekRows(rows, &page.Messages)
			} else if err := s.out.messages(&page.Messages); err != nil {
				return err
			}
			left -= int64(page.Len())
			more = page.Next != nil && left > 0
			if more {
				options.After = *page.Next
			} else if page.Next != nil && !flags.Changed("max") {
				s.notef("stopped at %d messages; --max shows more", defaultPeekMax)
			}
		}
		if s.out.json {
			return nil
		}
		return s.out.write([]byte(table(rows)))
	})
}

func appendPeekRows(rows [][]string, messages *client.Messages) [][]string {
	for d := range messages.All {
		var note string
		switch standing := d.Standing; {
		case standing.Dead != nil:
			note = strings.TrimSuffix(standing.Dead.Reason+": "+standing.Dead.Detail, ": ")
		case standing.Due != nil:
			note = "due " + standing.Due.Format(time.RFC3339)
		case standing.Expires != nil:
			note = "expires " + standing.Expires.Format(time.RFC3339)
		}
		if origin := d.Standing.Origin; origin != nil {
			note = strings.TrimSpace(fmt.Sprintf("%d@%d %s", origin.Partition, origin.Offset, note))
		}
		key, body := shortCell(string(printable(d.Key))), shortCell(string(d.Body))
		rows = append(rows, cells(d.Seq, d.Standing.State, d.Attempt, key, shortCell(note), body))
	}
	return rows
}

func shortCell(text string) string {
	if len(text) > cellBytes {
		return core.Shorten(text, cellBytes) + "..."
	}
	return cmp.Or(text, "-")
}

func addSelection(flags *pflag.FlagSet, selection *client.Selection) {
	addText(flags, &selection.Filter, "filter", "only the messages that match this `expression`")
	flags.Func("seq", "only the messages with these `seqs`; repeat it or use commas", func(text string) error {
		for word := range strings.SplitSeq(text, ",") {
			seq, err := strconv.ParseInt(word, 10, 64)
			if err != nil || seq < 1 {
				return fmt.Errorf("%s is not a seq; \"tandem queue peek\" shows them", core.Quote(word))
			}
			selection.Seqs = append(selection.Seqs, seq)
		}
		return nil
	})
}

func newPurgeCommand() *cobra.Command {
	var state string
	var selection client.Selection
	cmd := &cobra.Command{
		Use:     "purge NAME",
		Short:   "Remove a queue's messages for good, by state, filter or seq",
		Example: "  tandem queue purge jobs --state dead\n  tandem queue purge jobs --state delayed --seq 7,9",
		Args:    argCount(1, 1),
	}
	addText(cmd.Flags(), &state, "state", "the `state` to remove: "+states)
	addSelection(cmd.Flags(), &selection)
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		if err := requireFlag(cmd, "state"); err != nil {
			return err
		}
		done, err := s.client.Queue(args[0]).Purge(ctx, client.State(state), selection)
		if err != nil {
			return suggestCreate(err, "queue", args[0])
		}
		return s.out.report(done, fmt.Sprintf("purged %s\n", plural(done.Done, "message")))
	})
}

func newRedriveCommand() *cobra.Command {
	var selection client.Selection
	cmd := &cobra.Command{
		Use:     "redrive NAME",
		Short:   "Make a queue's dead messages ready again, at their first attempt",
		Example: "  tandem queue redrive jobs --filter 'value.customer == 7'",
		Args:    argCount(1, 1),
	}
	addSelection(cmd.Flags(), &selection)
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		done, err := s.client.Queue(args[0]).Redrive(ctx, selection)
		if err != nil {
			return suggestCreate(err, "queue", args[0])
		}
		err = s.out.report(done, fmt.Sprintf("made %s ready again\n", plural(done.Done, "dead message")))
		if err == nil && done.Full {
			return fmt.Errorf("queue %q is full, so the rest are still dead; repeat this once it has room", args[0])
		}
		return err
	})
}
