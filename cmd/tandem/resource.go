package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
)

// kind describes one kind of resource, such as a queue. Its list, show, create, update and delete commands are
// generated from this.
type kind[Settings, Info any] struct {
	noun, summary string
	// contents names what is deleted with the resource, for the help text.
	contents                string
	example, exampleSetting string

	open  func(*client.Client, string) client.Resource[Settings, Info]
	all   func(*client.Client, context.Context) iter.Seq2[*Info, error]
	isNew func(*Info) bool
	// target is nil for a kind that no binding or feed can name.
	target func(*client.Client, string) client.Target
	// details returns extra text for show to print. It may be nil.
	details func(context.Context, *client.Client, string) (string, error)

	defaults Settings
	// help has a line for each setting, by its path in JSON. Without it there is no create or update.
	help    map[string]string
	columns []string
	row     func(*Info) []string
}

func (k kind[Settings, Info]) command(more ...*cobra.Command) *cobra.Command {
	example := fmt.Sprintf("  tandem %[1]s create %[2]s\n  tandem %[1]s list", k.noun, k.example)
	group := parentCommand(k.noun, k.summary, example)
	group.AddCommand(
		k.verb("list", 0, "List every %s", "", k.list),
		k.verb("show", 1, "Show the %s's settings and counts", " "+k.example, k.show),
		k.deleteCommand(),
	)
	if k.help != nil {
		group.AddCommand(k.createCommand(), k.updateCommand())
	}
	group.AddCommand(more...)
	return group
}

// verb makes a subcommand. names is its number of arguments, 0 or 1, and summary has a %s for the kind's noun.
func (k kind[Settings, Info]) verb(
	verb string, names int, summary, example string, run func(context.Context, session, []string) error,
) *cobra.Command {
	cmd := &cobra.Command{
		Use:     verb,
		Short:   fmt.Sprintf(summary, k.noun),
		Args:    argCount(names, names),
		Example: fmt.Sprintf("  tandem %s %s%s", k.noun, verb, example),
	}
	if names > 0 {
		cmd.Use += " NAME"
	}
	return remoteCall(cmd, run)
}

func (k kind[Settings, Info]) createCommand() *cobra.Command {
	var settings Settings
	create := func(ctx context.Context, s session, args []string) error {
		resource := k.open(s.client, args[0])
		// A put on an existing name would reset the settings that are not given.
		info, err := resource.Patch(ctx, settings)
		if errors.Is(err, client.NotFound) {
			info, err = resource.Put(ctx, settings)
		}
		if err != nil {
			return err
		}
		text := "created %s %s\n"
		if !k.isNew(info) {
			text = "%s %s exists already\n"
			if !reflect.ValueOf(settings).IsZero() {
				text = "%s %s exists already, and now has these settings\n"
			}
		}
		return s.out.report(info, fmt.Sprintf(text, k.noun, args[0]))
	}
	cmd := k.verb("create", 1, "Create the named %s", " "+k.example+" "+k.exampleSetting, create)
	cmd.Long = cmd.Short + ". If it exists, it keeps its messages, and only the settings given change."
	addSettingFlags(cmd.Flags(), &settings, k.help, k.defaults)
	return cmd
}

func (k kind[Settings, Info]) updateCommand() *cobra.Command {
	var settings Settings
	var reset []string
	update := func(ctx context.Context, s session, args []string) error {
		paths, err := settingPaths(settings, reset)
		if err != nil {
			return err
		}
		info, err := k.open(s.client, args[0]).Patch(ctx, settings, paths...)
		if err != nil {
			return suggestCreate(err, k.noun, args[0])
		}
		return s.out.report(info, fmt.Sprintf("updated %s %s\n", k.noun, args[0]))
	}
	cmd := k.verb("update", 1, "Change some of the %s's settings", " "+k.example+" "+k.exampleSetting, update)
	addSettingFlags(cmd.Flags(), &settings, k.help, *new(Settings))
	cmd.Flags().StringSliceVar(&reset, "reset", nil, "return this `setting` to its default; repeat it or use commas")
	return cmd
}

func (k kind[Settings, Info]) list(ctx context.Context, s session, _ []string) error {
	return printList(s.out, k.all(s.client, ctx), k.columns, k.row)
}

func printList[Info any](out *output, all iter.Seq2[*Info, error], columns []string, row func(*Info) []string) error {
	items, text, err := tabulate(all, columns, row)
	if err != nil {
		return err
	}
	return out.report(items, text)
}

// tabulate collects a list, and returns both its items and a table of them.
func tabulate[Info any](
	all iter.Seq2[*Info, error], columns []string, row func(*Info) []string,
) ([]*Info, string, error) {
	items := []*Info{}
	rows := [][]string{columns}
	for info, err := range all {
		if err != nil {
			return nil, "", err
		}
		items = append(items, info)
		rows = append(rows, row(info))
	}
	return items, table(rows), nil
}

func (k kind[Settings, Info]) show(ctx context.Context, s session, args []string) error {
	info, err := k.open(s.client, args[0]).Get(ctx)
	if err != nil {
		return suggestCreate(err, k.noun, args[0])
	}
	var parts string
	if k.details != nil && !s.out.json {
		if parts, err = k.details(ctx, s.client, args[0]); err != nil {
			return err
		}
	}
	return s.out.report(info, describe(info)+parts)
}

func (k kind[Settings, Info]) deleteCommand() *cobra.Command {
	var cascade bool
	run := func(ctx context.Context, s session, args []string) error {
		remove := k.open(s.client, args[0]).Delete
		if cascade {
			remove = k.target(s.client, args[0]).DeleteCascade
		}
		err := remove(ctx)
		switch {
		case errors.Is(err, client.NotFound):
			return fmt.Errorf("there is no %[1]s %[2]q; see \"tandem %[1]s list\"", k.noun, args[0])
		case errors.Is(err, client.Conflict):
			// The server's message names the REST parameter, so put the flag in its place.
			return errors.New(strings.Replace(err.Error(), "cascade=true", "--cascade", 1))
		case err != nil:
			return err
		}
		return s.out.report(api.Deleted{Deleted: args[0]}, fmt.Sprintf("deleted %s %s\n", k.noun, args[0]))
	}
	cmd := k.verb("delete", 1, "Delete the %s and its "+k.contents, " "+k.example, run)
	if k.target != nil {
		cmd.Flags().BoolVar(&cascade, "cascade", false, "also delete the bindings and feeds that name it")
	}
	return cmd
}
