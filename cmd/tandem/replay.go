package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/client"
)

// progressLineEvery spaces the lines that stand in for a bar where there is no terminal.
const progressLineEvery = 5 * time.Second

func newReplayCommand() *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:   "replay LOG",
		Short: "Send part of a log to one queue or log again, and show the progress",
		Long: `Make a feed from --from to --until, wait until it is done, and delete it.
The server does the work, exactly once, and goes on if this command ends.

With --name the feed is kept, so that the same command again repeats nothing.`,
		Example: "  tandem replay orders --to-queue billing --from 24h --filter 'value.total > 100'",
		Args:    takes(1, 1),
	}
	plan := newFeedPlan(cmd, client.Latest)
	addText(cmd.Flags(), &name, "name", "the feed's `name` (default: replay- and a random part)")
	retryFor := addRetryFor(cmd)
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		const randomLetters = 10
		plan.log = args[0]
		feed := s.client.Feed(cmp.Or(name, "replay-"+strings.ToLower(rand.Text()[:randomLetters])))
		info, err := plan.start(ctx, s, feed)
		if errors.Is(err, client.OutcomeUnknown) {
			return fmt.Errorf("%s; the feed may exist, so repeat this with --name %s", err.Error(), feed.Name())
		} else if err != nil {
			return err
		}
		say(cmd.ErrOrStderr(), "replaying through feed %s", feed.Name())
		show, clearProgress := feedProgress(cmd.ErrOrStderr(), info)
		info, err = feed.Wait(ctx, client.WaitOptions{OnProgress: show, RetryFor: retryFor(false), OnError: s.warn})
		clearProgress()
		switch {
		case errors.Is(err, client.NotFound):
			return fmt.Errorf("feed %s was deleted before it was done; what it had moved stays", feed.Name())
		case err != nil && info != nil:
			return fmt.Errorf("%w; it had moved %s, and \"tandem feed resume %s\" goes on from there", err, counted(info.Stats.Moved, "message"), feed.Name())
		case err != nil:
			return fmt.Errorf("%s; the replay goes on in the server: see \"tandem feed show %[2]s\", or stop it with \"tandem feed delete %[2]s\"", advise(ctx, err).Error(), feed.Name())
		case name == "":
			ctx, cancel := context.WithTimeout(ctx, answerTimeout)
			defer cancel()
			// To fail now would invite a second replay.
			if err := feed.Delete(ctx); err != nil {
				say(cmd.ErrOrStderr(), "feed %s is done, but could not be deleted: %v", feed.Name(), err)
			}
		}
		return s.out.report(info, fmt.Sprintf("replayed %s from log %s to %s\n", counted(info.Stats.Moved, "message"), info.Log, describeDestination(info.To)))
	})
}

// feedProgress shows a bar on a terminal, and elsewhere a line now and then. Either way it says why the feed stands still.
func feedProgress(stderr io.Writer, first *client.FeedInfo) (show func(*client.FeedInfo), end func()) {
	total, lastLine := first.Stats.Passed+first.Stats.Lag, time.Now()
	draw, end := func(info *client.FeedInfo) {
		if time.Since(lastLine) >= progressLineEvery {
			lastLine = time.Now()
			say(stderr, "looked at %d of %d, and moved %d", info.Stats.Passed, total, info.Stats.Moved)
		}
	}, func() {}
	if isTerminal(stderr) && total > 0 {
		bar := newBar(stderr, total, "replaying")
		draw, end = func(info *client.FeedInfo) { _ = bar.Set64(info.Stats.Passed) }, func() { _ = bar.Clear() }
	}
	told := map[string]bool{client.FeedRunning: true, client.FeedDone: true, client.FeedFailed: true}
	return func(info *client.FeedInfo) {
		if state := stateOf(info); !told[state] {
			told[state] = true
			end()
			say(stderr, "the feed is %s: %s", state, *cmp.Or(info.Stats.Waiting, new(`"tandem feed resume `+info.Name+`" lets it go on`)))
		}
		draw(info)
	}, end
}
