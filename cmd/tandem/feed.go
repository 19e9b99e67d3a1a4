package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
)

func newFeedCommand() *cobra.Command {
	feeds := kind[client.FeedSettings, client.FeedInfo]{
		noun:     "feed",
		summary:  "Manage feeds, which move a log's messages into a queue or another log, exactly once",
		example:  "to-billing",
		contents: "progress; what it has moved stays",
		open: func(c *client.Client, name string) client.Resource[client.FeedSettings, client.FeedInfo] {
			return c.Feed(name).Resource
		},
		all:     (*client.Client).Feeds,
		columns: []string{"NAME", "LOG", "TO", "STATE", "MOVED", "LAG"},
		row: func(feed *client.FeedInfo) []string {
			to := describeDestination(feed.To)
			return cells(feed.Name, feed.Log, to, feedState(feed), feed.Stats.Moved, feed.Stats.Lag)
		},
	}
	paused := client.FeedSettings{Paused: new(true)}
	pause := feeds.verb("pause", 1, "Stop a %s and keep its place", " "+feeds.example, patchFeed(&paused))
	resumed := client.FeedSettings{Paused: new(false)}
	resume := feeds.verb("resume", 1, "Let a paused or failed %s go on", " "+feeds.example, patchFeed(&resumed))
	addOptional(resume.Flags(), &resumed.Filter, "filter", "go on with this filter `expression`; empty for none")
	addOptional(resume.Flags(), &resumed.Transform, "transform",
		"go on with this transform `expression`; empty for none")
	cmd := feeds.command(newFeedCreateCommand(), pause, resume)
	cmd.Example = "  tandem feed create to-billing --log orders --to-queue billing\n  tandem feed list"
	return cmd
}

// feedState returns the feed's state. A feed that the server calls running is shown as paused or waiting if it is.
func feedState(feed *client.FeedInfo) string {
	switch {
	case feed.Stats.State == client.FeedRunning && *feed.Paused:
		return "paused"
	case feed.Stats.Waiting != nil:
		return "waiting"
	}
	return feed.Stats.State
}

func patchFeed(settings *client.FeedSettings) func(context.Context, session, []string) error {
	return func(ctx context.Context, s session, args []string) error {
		info, err := s.client.Feed(args[0]).Patch(ctx, *settings)
		if err != nil {
			return suggestCreate(err, "feed", args[0])
		}
		return s.out.report(info, fmt.Sprintf("feed %s is %s\n", info.Name, feedState(info)))
	}
}

// feedFlags holds the flags that describe a new feed, for "feed create" and "replay".
type feedFlags struct {
	log, filter, transform string
	to                     client.Destination
	from, until            client.Position
	checkDestination       func(context.Context, session) error
}

func addFeedFlags(cmd *cobra.Command, until client.Position) *feedFlags {
	f := &feedFlags{from: client.Earliest, until: until}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.checkDestination = addDestination(cmd, &f.to, api.QueueMode, api.LogMode)
	flags.Var((*positionFlag)(&f.from), "from", "where to start: "+positions)
	flags.Var((*positionFlag)(&f.until), "until", "the position to stop before")
	addText(flags, &f.filter, "filter", "move only the messages that match this `expression`")
	addText(flags, &f.transform, "transform", "an `expression` that makes the new body")
	return f
}

// start creates the feed, or returns it if it exists with the same settings. An existing feed keeps its bounds,
// because a position such as "24h" means a different time on each run.
func (f *feedFlags) start(ctx context.Context, s session, feed *client.Feed) (*client.FeedInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if err := cmp.Or(f.checkDestination(ctx, s), checkExists(ctx, "log", s.client.Log(f.log))); err != nil {
		return nil, err
	}
	old, err := feed.Get(ctx)
	if errors.Is(err, client.NotFound) {
		settings := client.FeedSettings{Log: f.log, To: f.to, From: &f.from, Filter: &f.filter, Transform: &f.transform}
		if f.until != "" {
			settings.Until = &f.until
		}
		return feed.Put(ctx, settings)
	}
	if err != nil {
		return nil, err
	}
	if !f.matches(old) {
		return nil, fmt.Errorf(
			`feed %[1]q exists with other settings; choose another name, or see "tandem feed show %[1]s"`, old.Name)
	}
	s.notef("feed %s exists already, and keeps its progress and its bounds", old.Name)
	return old, nil
}

// matches reports whether a feed has the settings that the flags ask for, apart from the values of its bounds.
func (f *feedFlags) matches(feed *client.FeedInfo) bool {
	none := new("")
	return feed.Log == f.log && feed.To == f.to &&
		*cmp.Or(feed.Filter, none) == f.filter &&
		*cmp.Or(feed.Transform, none) == f.transform &&
		(feed.Until == nil) == (f.until == "")
}

func newFeedCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create NAME",
		Short:   "Create a feed, which without --until follows its log for ever",
		Example: "  tandem feed create to-billing --log orders --to-queue billing --from latest",
		Args:    argCount(1, 1),
	}
	spec := addFeedFlags(cmd, "")
	addText(cmd.Flags(), &spec.log, "log", "the `name` of the log to read")
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		if err := requireFlag(cmd, "log"); err != nil {
			return err
		}
		info, err := spec.start(ctx, s, s.client.Feed(args[0]))
		if err != nil {
			return err
		}
		text := fmt.Sprintf("feed %s moves log %s to %s\n", info.Name, info.Log, describeDestination(info.To))
		return s.out.report(info, text)
	})
}
