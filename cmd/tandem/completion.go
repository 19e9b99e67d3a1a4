package main

import (
	"context"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/datafile"
)

const (
	// completionTimeout is how long a silent server may hold up a shell's prompt.
	completionTimeout = 2 * time.Second
	maxCompletions    = 5000
)

func newCompletionCommand() *cobra.Command {
	scripts := map[string]func(*cobra.Command, io.Writer) error{
		"bash":       func(root *cobra.Command, to io.Writer) error { return root.GenBashCompletionV2(to, true) },
		"zsh":        (*cobra.Command).GenZshCompletion,
		"fish":       func(root *cobra.Command, to io.Writer) error { return root.GenFishCompletion(to, true) },
		"powershell": (*cobra.Command).GenPowerShellCompletionWithDesc,
	}
	cmd := &cobra.Command{
		Use:   "completion SHELL",
		Short: "Print the script that completes commands, flags and names in bash, zsh, fish or powershell",
		Long: `Print the script that completes commands and flags in bash, zsh, fish or powershell.
Names come from the server that the command being typed would talk to.
Bash needs its bash-completion package.`,
		Example: `  source <(tandem completion bash)
  tandem completion zsh > "${fpath[1]}/_tandem"
  tandem completion fish > ~/.config/fish/completions/tandem.fish`,
		Args:      argCount(1, 1),
		ValidArgs: slices.Sorted(maps.Keys(scripts)),
	}
	return local(cmd, func(out *output, args []string) error {
		write, ok := scripts[args[0]]
		if !ok {
			return core.Unknown("shell", args[0], cmd.ValidArgs)
		}
		var script strings.Builder
		if err := write(cmd.Root(), &script); err != nil {
			return err
		}
		return out.report(map[string]string{"shell": args[0], "script": script.String()}, script.String())
	})
}

// addCompletions sets up shell completion for cmd and its subcommands. It infers what to complete from each usage line
// and from the names of flags, so a new command needs no code for it.
func addCompletions(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		addCompletions(sub)
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		noun := strings.TrimPrefix(flag.Name, "to-")
		complete := cobra.NoFileCompletions
		placeholder, _ := pflag.UnquoteUsage(flag)
		switch choices := choicesOf(flag); {
		case choices != nil:
			complete = cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
		case slices.Contains([]string{"log", "queue", "exchange", "group"}, noun):
			complete = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
				return liveNames(cmd, noun, args, typed), cobra.ShellCompDirectiveNoFileComp
			}
		case slices.Contains([]string{"path", "file", "folder"}, strings.ToLower(placeholder)):
			return
		}
		// This fails only if the flag already has a completion, which is then kept.
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, complete)
	})
	if cmd.ValidArgs == nil && !cmd.HasSubCommands() {
		cmd.ValidArgsFunction = completeArgument
	}
}

func choicesOf(flag *pflag.Flag) []string {
	if flag.Value.Type() == "position" {
		return []string{"earliest", "latest"}
	}
	return map[string][]string{
		"format":      datafile.Formats(),
		"type":        {"json", "text", "bytes"},
		"state":       {"ready", "leased", "delayed", "dead", "all"},
		"compression": {"none", "zstd"},
		"on-expiry":   {"dead", "drop"},
		"overflow":    {"reject", "drop_oldest"},
		"unrouted":    {"count", "reject"},
	}[flag.Name]
}

func completeArgument(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	words := strings.Fields(strings.ToLower(cmd.Use))[1:]
	if len(args) >= len(words) || cmd.Name() == "create" {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	noun := strings.Trim(words[len(args)], "[]")
	switch noun {
	case "path", "file", "folder":
		return nil, cobra.ShellCompDirectiveDefault
	case "name", "id":
		noun = cmd.Parent().Name()
	}
	return liveNames(cmd, noun, args, typed), cobra.ShellCompDirectiveNoFileComp
}

// liveNames returns the names on the server that start with typed. It runs a stand-in command with cmd's connection
// flags. Errors are dropped, because they would garble the shell's prompt.
func liveNames(cmd *cobra.Command, noun string, args []string, typed string) (names []string) {
	probe := remote(&cobra.Command{}, func(ctx context.Context, s session, _ []string) error {
		for name := range namesOf(ctx, s.client, noun, args) {
			safe := string(printable([]byte(name))) == name && !strings.ContainsAny(name, "\t\n")
			if safe && strings.HasPrefix(name, typed) {
				names = append(names, name)
				if len(names) == maxCompletions {
					break
				}
			}
		}
		return nil
	})
	probe.Flags().VisitAll(func(flag *pflag.Flag) {
		if cmd.Flags().Changed(flag.Name) {
			_ = probe.Flags().Set(flag.Name, cmd.Flag(flag.Name).Value.String())
		}
	})
	ctx, cancel := context.WithTimeout(context.Background(), completionTimeout)
	defer cancel()
	probe.SetContext(ctx)
	_ = probe.RunE(probe, nil)
	return names
}

// namesOf yields the names of one kind of resource. For groups and bindings, args[0] names the log or the exchange.
func namesOf(ctx context.Context, c *client.Client, noun string, args []string) iter.Seq[string] {
	switch {
	case noun == "log":
		return eachName(c.Logs(ctx), func(log *client.LogInfo) string { return log.Name })
	case noun == "queue":
		return eachName(c.Queues(ctx), func(queue *client.QueueInfo) string { return queue.Name })
	case noun == "exchange":
		return eachName(c.Exchanges(ctx), func(exchange *client.ExchangeInfo) string { return exchange.Name })
	case noun == "feed":
		return eachName(c.Feeds(ctx), func(feed *client.FeedInfo) string { return feed.Name })
	case noun == "token":
		return eachName(c.Tokens(ctx), func(token *client.TokenInfo) string { return token.Name })
	case noun == "transaction":
		return eachName(c.Transactions(ctx), func(tx *client.TransactionInfo) string { return tx.ID })
	case noun == "cluster":
		return slices.Values(removableNodes(ctx, c))
	case noun == "group" && len(args) > 0:
		return eachName(c.Log(args[0]).Groups(ctx), func(group *client.GroupInfo) string { return group.Name })
	case noun == "binding" && len(args) > 0:
		bindings := c.Exchange(args[0]).Bindings(ctx)
		return eachName(bindings, func(binding *client.BindingInfo) string { return binding.Name })
	}
	return slices.Values([]string{})
}

func eachName[Info any](all iter.Seq2[*Info, error], name func(*Info) string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for info, err := range all {
			if err != nil || !yield(name(info)) {
				return
			}
		}
	}
}
