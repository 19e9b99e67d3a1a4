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

// progressLineEvery is how often progress is printed when there is no terminal to draw a bar on.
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
		Args:    argCount(1, 1),
	}
	spec := addFeedFlags(cmd, client.Latest)
	addText(cmd.Flags(), &name, "name", "the feed's `name` (default: replay- and a random part)")
	retryFor := addRetryFor(cmd)
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		const randomLetters = 10
		spec.log = args[0]
		feed := s.client.Feed(cmp.Or(name, "replay-"+strings.ToLower(rand.Text()[:randomLetters])))
		info, err := spec.start(ctx, s, feed)
		if errors.Is(err, client.OutcomeUnknown) {
			return fmt.Errorf("%s; the feed may exist, so repeat this with --name %s", err.Error(), feed.Name())
		}
		if err != nil {
			return err
		}
		s.notef("replaying through feed %s", feed.Name())
		show, clearProgress := feedProgress(cmd.ErrOrStderr(), info)
		info, err = feed.Wait(ctx, client.WaitOptions{OnProgress: show, RetryFor: retryFor(false), OnError: s.warn})
		clearProgress()
		switch {
		case errors.Is(err, client.NotFound):
			return fmt.Errorf("feed %s was deleted before it was done; what it had moved stays", feed.Name())
		case err != nil && info != nil:
			return fmt.Errorf(`%w; it had moved %s, and "tandem feed resume %s" goes on from there`,
				err, plural(info.Stats.Moved, "message"), feed.Name())
		case err != nil:
			return fmt.Errorf(`%s; the replay goes on in the server: see "tandem feed show %[2]s", `+
				`or stop it with "tandem feed delete %[2]s"`, explain(ctx, err).Error(), feed.Name())
		case name == "":
			ctx, cancel := context.WithTimeout(ctx, answerTimeout)
			defer cancel()
			// The replay has succeeded. Failing here might make the user run it a second time.
			if err := feed.Delete(ctx); err != nil {
				s.notef("feed %s is done, but could not be deleted: %v", feed.Name(), err)
			}
		}
		moved := plural(info.Stats.Moved, "message")
		text := fmt.Sprintf("replayed %s from log %s to %s\n", moved, info.Log, describeDestination(info.To))
		return s.out.report(info, text)
	})
}

// feedProgress returns functions that show and clear a feed's progress: a bar on a terminal, and otherwise a line now
// and then. If the feed is paused or waiting, show says why, once.
func feedProgress(stderr io.Writer, first *client.FeedInfo) (show func(*client.FeedInfo), end func()) {
	total := first.Stats.Passed + first.Stats.Lag
	lastLine := time.Now()
	draw := func(info *client.FeedInfo) {
		if time.Since(lastLine) >= progressLineEvery {
			lastLine = time.Now()
			notef(stderr, "looked at %d of %d, and moved %d", info.Stats.Passed, total, info.Stats.Moved)
		}
	}
	end = func() {}
	if isTerminal(stderr) && total > 0 {
		bar := newBar(stderr, total, "replaying")
		draw = func(info *client.FeedInfo) { _ = bar.Set64(info.Stats.Passed) }
		end = func() { _ = bar.Clear() }
	}

	explained := map[string]bool{client.FeedRunning: true, client.FeedDone: true, client.FeedFailed: true}
	show = func(info *client.FeedInfo) {
		if state := feedState(info); !explained[state] {
			explained[state] = true
			end()
			reason := cmp.Or(info.Stats.Waiting, new(`"tandem feed resume `+info.Name+`" lets it go on`))
			notef(stderr, "the feed is %s: %s", state, *reason)
		}
		draw(info)
	}
	return show, end
}
