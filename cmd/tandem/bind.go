package main

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
)

func newBindCommand() *cobra.Command {
	var settings client.BindingSettings
	cmd := &cobra.Command{
		Use:   "bind EXCHANGE [BINDING]",
		Short: "Send some or all of an exchange's messages to a destination",
		Long: `Make a binding, or replace all the settings of the one named BINDING.
Without BINDING it is named after its destination, and replaces nothing.`,
		Example: `  tandem bind events --to-log archive
  tandem bind events big --to-queue review --pattern 'order.*' --filter 'value.total > 100'`,
		Args: argCount(1, 2),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	checkDestination := addDestination(cmd, &settings.To, api.QueueMode, api.LogMode, api.ExchangeMode, api.SubjectMode)
	addOptional(flags, &settings.Pattern, "pattern",
		"take only the routes that match this `pattern`: * is one word, # any number")
	settings.Filter = new("")
	addText(flags, settings.Filter, "filter", "take only the messages that match this `expression`")
	addOptional(flags, &settings.Transform, "transform", "an `expression` that makes the new body")
	addOptional(flags, &settings.Key, "key", "an `expression` that makes the key of a message that has none")
	settings.Fallback = flags.Bool("fallback", false, "take only what no other binding does")
	return remoteCall(cmd, func(ctx context.Context, s session, args []string) error {
		if err := checkDestination(ctx, s); err != nil {
			return err
		}
		exchange := s.client.Exchange(args[0])
		name := nameOf(settings.To)
		if len(args) > 1 {
			name = args[1]
		} else if err := checkNameIsFree(ctx, exchange, name, settings); err != nil {
			return err
		}
		info, err := exchange.Binding(name).Put(ctx, settings)
		if err != nil {
			return suggestCreate(err, "exchange", args[0])
		}
		text := fmt.Sprintf("binding %s of exchange %s sends to %s\n", name, args[0], describeDestination(info.To))
		return s.out.report(info, text)
	})
}

// checkNameIsFree keeps a second binding to one destination from silently replacing the first.
func checkNameIsFree(
	ctx context.Context, exchange *client.Exchange, name string, settings client.BindingSettings,
) error {
	old, err := exchange.Binding(name).Get(ctx)
	switch {
	case errors.Is(err, client.NotFound):
		return nil
	case err == nil && !reflect.DeepEqual(old.BindingSettings, settings.WithDefaults()):
		return fmt.Errorf(`exchange %[1]q has a binding %[2]q with other settings; `+
			`add one under a new name ("tandem bind %[1]s NAME ..."), or replace it ("tandem bind %[1]s %[2]s ...")`,
			exchange.Name(), name)
	}
	return err
}

func newUnbindCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "unbind EXCHANGE BINDING",
		Short:   "Delete a binding; what it has delivered stays",
		Example: "  tandem unbind events archive",
		Args:    argCount(2, 2),
	}
	return remoteCall(cmd, func(ctx context.Context, s session, args []string) error {
		err := s.client.Exchange(args[0]).Binding(args[1]).Delete(ctx)
		if errors.Is(err, client.NotFound) {
			return fmt.Errorf(`exchange %[1]q has no binding %[2]q; see "tandem exchange bindings %[1]s"`,
				args[0], args[1])
		}
		if err != nil {
			return err
		}
		return s.out.report(api.Deleted{Deleted: args[1]}, fmt.Sprintf("deleted binding %s\n", args[1]))
	})
}

func newBindingsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "bindings NAME",
		Short:   "List an exchange's bindings",
		Example: "  tandem exchange bindings events",
		Args:    argCount(1, 1),
	}
	return remoteCall(cmd, func(ctx context.Context, s session, args []string) error {
		err := printList(s.out, s.client.Exchange(args[0]).Bindings(ctx), bindingColumns(), bindingRow)
		return suggestCreate(err, "exchange", args[0])
	})
}

func bindingsTable(ctx context.Context, c *client.Client, exchange string) (string, error) {
	bindings, text, err := tabulate(c.Exchange(exchange).Bindings(ctx), bindingColumns(), bindingRow)
	if len(bindings) == 0 {
		return "", err
	}
	return "\n" + text, err
}

func bindingColumns() []string {
	return []string{
		"BINDING", "TO", "PATTERN", "FILTER", "TRANSFORM", "KEY", "FALLBACK", "MATCHED", "ERRORS", "LAST_ERROR",
	}
}

func bindingRow(b *client.BindingInfo) []string {
	return cells(b.Name, describeDestination(b.To), b.Pattern, b.Filter, b.Transform, b.Key, b.Fallback,
		b.Stats.Matched, b.Stats.Errors, b.Stats.LastError)
}
