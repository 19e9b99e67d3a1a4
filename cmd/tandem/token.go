package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
)

func newTokenCommand() *cobra.Command {
	list := &cobra.Command{
		Use:     "list",
		Short:   "List the named tokens and what each allows",
		Example: "  tandem token list",
		Args:    argCount(0, 0),
	}
	revoke := &cobra.Command{
		Use:     "revoke NAME",
		Short:   "Revoke a token and end its connections",
		Example: "  tandem token revoke billing",
		Args:    argCount(1, 1),
	}
	self := &cobra.Command{
		Use:     "self",
		Short:   "Show what the token in use allows",
		Example: "  tandem token self",
		Args:    argCount(0, 0),
	}
	return parentCommand("token", "Manage the tokens that limit what each client may do",
		"  tandem token create billing --consume 'jobs.*' --publish results\n  tandem token list",
		newTokenCreateCommand(), newTokenUpdateCommand(),
		remoteCall(list, listTokens), remoteCall(revoke, revokeToken), remoteCall(self, showSelf))
}

// addAllow adds a flag for each action. One that is given empty clears the action's patterns.
func addAllow(cmd *cobra.Command) *client.Allow {
	allow := &client.Allow{}
	cmd.Flags().StringSliceVar(&allow.View, "view", nil,
		"may see the settings and counts of names that match this `pattern`; repeat it or use commas")
	cmd.Flags().StringSliceVar(&allow.Publish, "publish", nil, "may publish to names that match this `pattern`")
	cmd.Flags().StringSliceVar(&allow.Consume, "consume", nil,
		"may read, receive and ack from names that match this `pattern`")
	cmd.Flags().StringSliceVar(&allow.Manage, "manage", nil,
		"may create, change, purge and delete names that match this `pattern`")
	return allow
}

func checkAllowGiven(cmd *cobra.Command, allow *client.Allow) error {
	if reflect.ValueOf(*allow).IsZero() {
		err := errors.New("give at least one of --view, --publish, --consume and --manage; " +
			"the pattern '#' is every name")
		return usageError(cmd, err)
	}
	return nil
}

func newTokenCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a token and print its secret, this once",
		Args:  argCount(1, 1),
		Example: `  tandem token create billing --consume 'jobs.*' --publish results
  tandem token create on-call --view '#'`,
	}
	allow := addAllow(cmd)
	return remoteCall(cmd, func(ctx context.Context, s session, args []string) error {
		if err := checkAllowGiven(cmd, allow); err != nil {
			return err
		}
		token := s.client.Token(args[0])
		if _, err := token.Get(ctx); err == nil {
			return fmt.Errorf(`token %q exists, and its secret cannot be shown again; `+
				`change it with "tandem token update", or revoke it first`, args[0])
		}
		info, err := token.Put(ctx, client.TokenSettings{Allow: *allow})
		if err != nil {
			return err
		}
		s.notef("created token %s; keep its secret now, since the server cannot show it again", args[0])
		return s.out.report(info, info.Secret+"\n")
	})
}

func newTokenUpdateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "update NAME",
		Short:   "Replace the patterns of some of a token's actions, and keep its secret",
		Args:    argCount(1, 1),
		Example: "  tandem token update billing --consume 'jobs.#' --publish ''",
	}
	allow := addAllow(cmd)
	return remoteCall(cmd, func(ctx context.Context, s session, args []string) error {
		if err := checkAllowGiven(cmd, allow); err != nil {
			return err
		}
		info, err := s.client.Token(args[0]).Patch(ctx, client.TokenSettings{Allow: *allow})
		if err != nil {
			return suggestCreate(err, "token", args[0])
		}
		return s.out.report(info, fmt.Sprintf("updated token %s\n", args[0]))
	})
}

func allowColumns() []string { return []string{"NAME", "VIEW", "PUBLISH", "CONSUME", "MANAGE"} }

func allowRow(name string, allow client.Allow) []string {
	row := []string{name}
	for _, patterns := range [][]string{allow.View, allow.Publish, allow.Consume, allow.Manage} {
		row = append(row, cmp.Or(strings.Join(patterns, ","), "-"))
	}
	return row
}

func listTokens(ctx context.Context, s session, _ []string) error {
	row := func(info *client.TokenInfo) []string { return allowRow(info.Name, info.Allow) }
	return printList(s.out, s.client.Tokens(ctx), allowColumns(), row)
}

func showSelf(ctx context.Context, s session, _ []string) error {
	self, err := s.client.Self(ctx)
	if err != nil {
		return err
	}
	return s.out.report(self, table([][]string{allowColumns(), allowRow(self.Name, self.Allow)}))
}

func revokeToken(ctx context.Context, s session, args []string) error {
	err := s.client.Token(args[0]).Delete(ctx)
	if errors.Is(err, client.NotFound) {
		return fmt.Errorf(`there is no token %q; see "tandem token list"`, args[0])
	}
	if err != nil {
		return err
	}
	return s.out.report(api.Deleted{Deleted: args[0]}, fmt.Sprintf("revoked token %s\n", args[0]))
}
