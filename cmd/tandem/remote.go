package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/client"
)

const (
	// answerTimeout ends a command whose server accepts the connection but never answers.
	answerTimeout = 30 * time.Second
	// defaultRetryFor is how long a command without --follow retries while the server is unavailable.
	defaultRetryFor = 30 * time.Second
)

// session holds what a command needs to talk to a server and to print the result.
type session struct {
	cmd    *cobra.Command
	client *client.Client
	out    *output
}

// remote completes a command that talks to a server: it adds the connection flags and --json, and sets run as the
// command's action.
func remote(cmd *cobra.Command, run func(ctx context.Context, s session, args []string) error) *cobra.Command {
	address := cmd.Flags().String("server", client.DefaultServer,
		"the server's `URL`, or those of a cluster's nodes with commas between; also TANDEM_SERVER")
	connect := addCredentials(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := applyEnv(cmd.Flag("server")); err != nil {
			return err
		}
		c, err := connect(*address)
		if err != nil {
			return err
		}
		defer c.Close()
		s := session{cmd: cmd, client: c, out: newOutput(cmd.OutOrStdout(), *asJSON)}
		err = run(cmd.Context(), s, args)
		return explain(cmd.Context(), err)
	}
	return cmd
}

// remoteCall is remote with a timeout, for a command that makes a call or two and ends.
func remoteCall(cmd *cobra.Command, run func(ctx context.Context, s session, args []string) error) *cobra.Command {
	return remote(cmd, func(ctx context.Context, s session, args []string) error {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		return run(ctx, s, args)
	})
}

// explain rewords an interrupt or a bare connection error for the user. It returns other errors unchanged.
func explain(ctx context.Context, err error) error {
	lost, ok := errors.AsType[*client.ConnectionError](err)
	switch {
	case ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) || errors.Is(err, context.Canceled):
		return errInterrupted
	case !ok || err.Error() != lost.Error():
		return err
	}
	cause := lost.Err
	if failed, ok := errors.AsType[*net.OpError](cause); ok {
		cause = failed.Err
	}
	if errors.Is(err, client.OutcomeUnknown) {
		return fmt.Errorf("no server answers at %s (%w); "+
			"the request may have taken effect, so check before you repeat it", lost.Server, cause)
	}
	return fmt.Errorf(`no server answers at %s (%w); start one with "tandem serve", or name another with --server`,
		lost.Server, cause)
}

// named is a client's handle on a resource, such as a log or a group.
type named[Info any] interface {
	Name() string
	Get(context.Context) (*Info, error)
}

func getInfo[Info any](ctx context.Context, target named[Info]) (*Info, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return target.Get(ctx)
}

// checkExists fails at once if the server or the resource is missing. A consumer's loop would retry instead.
func checkExists[Info any](ctx context.Context, kind string, target named[Info]) error {
	_, err := getInfo(ctx, target)
	return suggestCreate(err, kind, target.Name())
}

// suggestCreate replaces a NotFound error with one that names the command that creates the resource.
func suggestCreate(err error, kind, name string) error {
	if errors.Is(err, client.NotFound) {
		return fmt.Errorf("there is no %s %q; make it with \"tandem %s create %s\"", kind, name, kind, name)
	}
	return err
}

// notef writes a diagnostic line to standard error.
func (s session) notef(format string, args ...any) { notef(s.cmd.ErrOrStderr(), format, args...) }

func (s session) note(err error) { s.notef("%v", err) }

func (s session) warn(err error) { s.notef("%v; trying again", err) }

// addRetryFor adds --retry-for, and returns a function that reads it. With --follow the default is 0, for no limit.
func addRetryFor(cmd *cobra.Command) func(follow bool) time.Duration {
	retryFor := durationFlag(defaultRetryFor)
	cmd.Flags().Var(&retryFor, "retry-for", "how long to wait for a server that goes away")
	return func(follow bool) time.Duration {
		if follow && !cmd.Flags().Changed("retry-for") {
			return 0
		}
		return max(time.Duration(retryFor), time.Nanosecond)
	}
}
