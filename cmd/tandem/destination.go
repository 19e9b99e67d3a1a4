package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
)

// addDestination adds a flag such as --to-queue for each mode. It returns a function that checks that exactly one was
// given, and that the destination exists.
func addDestination(
	cmd *cobra.Command, to *client.Destination, modes ...api.Mode,
) func(context.Context, session) error {
	fields := map[api.Mode]*string{
		api.LogMode:      &to.Log,
		api.QueueMode:    &to.Queue,
		api.ExchangeMode: &to.Exchange,
		api.SubjectMode:  &to.Subject,
	}
	var names []string
	for _, mode := range modes {
		addText(cmd.Flags(), fields[mode], "to-"+mode.String(), fmt.Sprintf("the `name` of the %s to send to", mode))
		names = append(names, "--to-"+mode.String())
	}
	return func(ctx context.Context, s session) error {
		mode, _, _ := to.One(modes...) // mode is 0 unless exactly one is set
		if mode == 0 {
			return usageError(cmd, fmt.Errorf("say where to send, with one of %s", strings.Join(names, ", ")))
		}
		if mode == api.SubjectMode {
			return nil
		}
		_, err := findTarget(ctx, s.client, *to)
		return err
	}
}

// findTarget returns the log, queue or exchange that a destination names, and an error unless it exists.
func findTarget(ctx context.Context, c *client.Client, to client.Destination) (client.Target, error) {
	switch {
	case to.Log != "":
		return c.Log(to.Log).Target, checkExists(ctx, "log", c.Log(to.Log))
	case to.Queue != "":
		return c.Queue(to.Queue).Target, checkExists(ctx, "queue", c.Queue(to.Queue))
	}
	return c.Exchange(to.Exchange).Target, checkExists(ctx, "exchange", c.Exchange(to.Exchange))
}

func nameOf(to client.Destination) string { return cmp.Or(to.Log, to.Queue, to.Exchange, to.Subject) }

// describeDestination returns a text such as "queue billing".
func describeDestination(to client.Destination) string {
	mode, name, _ := to.One(api.LogMode, api.QueueMode, api.ExchangeMode, api.SubjectMode)
	return mode.String() + " " + name
}
