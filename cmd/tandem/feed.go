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
		noun:    "feed",
		summary: "Manage feeds, which move a log's messages into a queue or another log, exactly once",
		example: "to-billing", holds: "progress; what it has moved stays",
		open: func(c *client.Client, name string) client.Resource[client.FeedSettings, client.FeedInfo] {
			return c.Feed(name).Resource
		},
		all:     (*client.Client).Feeds,
		columns: []string{"NAME", "LOG", "TO", "STATE", "MOVED", "LAG"},
		row: func(feed *client.FeedInfo) []string {
			return cells(feed.Name, feed.Log, describeDestination(feed.To), stateOf(feed), feed.Stats.Moved, feed.Stats.Lag)
		},
	}
	var paused, resumed client.FeedSettings
	paused.Paused, resumed.Paused = new(true), new(false)
	resume := feeds.verb("resume", 1, "Let a paused or failed %s go on", " "+feeds.example, patchFeed(&resumed))
	addSetting(resume.Flags(), &resumed.Filter, "filter", "go on with this filter `expression`; empty for none")
	addSetting(resume.Flags(), &resumed.Transform, "transform", "go on with this transform `expression`; empty for none")
	cmd := feeds.command(newFeedCreateCommand(), feeds.verb("pause", 1, "Stop a %s and keep its place", " "+feeds.example, patchFeed(&paused)), resume)
	cmd.Example = "  tandem feed create to-billing --log orders --to-queue billing\n  tandem feed list"
	return cmd
}

// stateOf tells apart the three ways in which a feed is running.
func stateOf(feed *client.FeedInfo) string {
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
			return adviseCreate(err, "feed", args[0])
		}
		return s.out.report(info, fmt.Sprintf("feed %s is %s\n", info.Name, stateOf(info)))
	}
}

// feedPlan is the flags that describe a new feed.
type feedPlan struct {
	log, filter, transform string
	to                     client.Destination
	from, until            client.Position
	checkDestination       func(context.Context, session) error
}

func newFeedPlan(cmd *cobra.Command, until client.Position) *feedPlan {
	p, flags := &feedPlan{from: client.Earliest, until: until}, cmd.Flags()
	flags.SortFlags = false
	p.checkDestination = addDestination(cmd, &p.to, api.QueueMode, api.LogMode)
	flags.Var((*positionFlag)(&p.from), "from", "where to start: "+positions)
	flags.Var((*positionFlag)(&p.until), "until", "the position to stop before")
	addText(flags, &p.filter, "filter", "move only the messages that match this `expression`")
	addText(flags, &p.transform, "transform", "an `expression` that makes the new body")
	return p
}

// start makes the feed, or finds it. One that exists keeps its bounds, since "24h" is another time on each run.
func (p *feedPlan) start(ctx context.Context, s session, feed *client.Feed) (*client.FeedInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if err := cmp.Or(p.checkDestination(ctx, s), checkExists(ctx, "log", s.client.Log(p.log))); err != nil {
		return nil, err
	}
	old, err := feed.Get(ctx)
	if errors.Is(err, client.NotFound) {
		settings := client.FeedSettings{Log: p.log, To: p.to, From: &p.from, Filter: &p.filter, Transform: &p.transform}
		if p.until != "" {
			settings.Until = &p.until
		}
		return feed.Put(ctx, settings)
	} else if err != nil {
		return nil, err
	}
	none := new("")
	if old.Log != p.log || old.To != p.to || *cmp.Or(old.Filter, none) != p.filter || *cmp.Or(old.Transform, none) != p.transform || (old.Until == nil) != (p.until == "") {
		return nil, fmt.Errorf("feed %[1]q exists with other settings; choose another name, or see \"tandem feed show %[1]s\"", old.Name)
	}
	say(s.cmd.ErrOrStderr(), "feed %s exists already, and keeps its progress and its bounds", old.Name)
	return old, nil
}

func newFeedCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create NAME", Short: "Create a feed, which without --until follows its log for ever",
		Example: "  tandem feed create to-billing --log orders --to-queue billing --from latest", Args: takes(1, 1),
	}
	plan := newFeedPlan(cmd, "")
	addText(cmd.Flags(), &plan.log, "log", "the `name` of the log to read")
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		if err := needFlag(cmd, "log"); err != nil {
			return err
		}
		info, err := plan.start(ctx, s, s.client.Feed(args[0]))
		if err != nil {
			return err
		}
		return s.out.report(info, fmt.Sprintf("feed %s moves log %s to %s\n", info.Name, info.Log, describeDestination(info.To)))
	})
}
