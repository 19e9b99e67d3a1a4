package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/topology"
)

// applyRun is one run of the apply command. Its exported fields are what --json prints.
type applyRun struct {
	file       string
	prune      bool
	DryRun     bool              `json:"dry_run"`
	Changes    []topology.Change `json:"changes"`
	Unchanged  int               `json:"unchanged"`
	Undeclared []topology.ID     `json:"undeclared"`
}

func newApplyCommand() *cobra.Command {
	a := &applyRun{Changes: []topology.Change{}}
	cmd := &cobra.Command{
		Use:   "apply --file PATH",
		Short: "Make the logs, queues, exchanges and feeds match a YAML or JSON file",
		Long: `Create what the file declares, and change what differs from it. A setting that the
file leaves out returns to its default. The whole file is checked first, and
nothing is deleted without --prune. "tandem export" writes such a file:

  logs:
    orders: {partitions: 4}
  queues:
    billing: {lease: 2m}
  exchanges:
    events:
      bindings:
        paid: {to: {queue: billing}, pattern: order.paid}
  feeds:
    to-billing: {log: orders, to: {queue: billing}}`,
		Example: "  tandem apply -f topology.yaml --dry-run\n  tandem apply -f topology.yaml",
		Args:    argCount(0, 0),
	}
	cmd.Flags().StringVarP(&a.file, "file", "f", "", "the `path` of the topology; - is standard input")
	cmd.Flags().BoolVar(&a.DryRun, "dry-run", false, "show the difference, and change nothing")
	cmd.Flags().BoolVar(&a.prune, "prune", false, "delete what the file does not declare, with its messages")
	return remote(cmd, func(ctx context.Context, s session, _ []string) error {
		if err := requireFlag(cmd, "file"); err != nil {
			return err
		}
		plan, err := a.plan(ctx, s)
		if problems, ok := errors.AsType[topology.Problems](err); ok {
			count := plural(int64(len(problems)), "problem")
			return fmt.Errorf("nothing was changed, because of %s in the file:\n%w", count, err)
		}
		if err != nil {
			return err
		}
		return a.execute(ctx, s, plan)
	})
}

// plan parses the file and compares it with what the server has.
func (a *applyRun) plan(ctx context.Context, s session) (*topology.Plan, error) {
	file := os.Stdin
	if a.file != "-" {
		var err error
		if file, err = os.Open(a.file); err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
	}
	declared, err := topology.Parse(file)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	live, err := topology.Fetch(ctx, s.client)
	if err != nil {
		return nil, err
	}
	return topology.NewPlan(declared, live, a.prune)
}

// execute applies the plan, or only prints it in a dry run.
func (a *applyRun) execute(ctx context.Context, s session, plan *topology.Plan) error {
	a.Unchanged = plan.Unchanged
	a.Undeclared = append([]topology.ID{}, plan.Undeclared...)
	done := func(change topology.Change) {
		a.Changes = append(a.Changes, change)
		if !s.out.json {
			_ = s.out.write([]byte(describeChange(change))) // if this fails, so does the summary's write
		}
	}
	if a.DryRun {
		for _, change := range plan.Changes {
			done(change)
		}
	} else if err := plan.Apply(ctx, s.client, done); err != nil {
		planned := plural(int64(len(plan.Changes)), "change")
		err = fmt.Errorf("%w\n%d of %s were made; apply the file again to go on", err, len(a.Changes), planned)
		return errors.Join(err, s.out.report(a, ""))
	}
	return s.out.report(a, a.summary())
}

func describeChange(change topology.Change) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s %s", change.Action, change.ID)
	if change.Action == topology.Delete && (change.Kind == topology.Log || change.Kind == topology.Queue) {
		text.WriteString(" and its " + plural(change.Messages, "message"))
	}
	for _, field := range change.Fields {
		fmt.Fprintf(&text, "\n  %s: ", field.Name)
		if change.Action == topology.Update {
			text.WriteString(topology.Show(field.From) + " -> ")
		}
		text.WriteString(topology.Show(field.To))
	}
	return text.String() + "\n"
}

func (a *applyRun) summary() string {
	counts := map[topology.Action]int{}
	var messages int64
	for _, change := range a.Changes {
		counts[change.Action]++
		messages += change.Messages
	}
	form := "%d created, %d updated, %d deleted"
	if a.DryRun {
		form = "dry run: %d to create, %d to update, %d to delete"
	}
	text := fmt.Sprintf(form, counts[topology.Create], counts[topology.Update], counts[topology.Delete])
	if counts[topology.Delete] > 0 {
		text += " with " + plural(messages, "message")
	}
	text += fmt.Sprintf(", %d unchanged\n", a.Unchanged)
	if len(a.Undeclared) > 0 {
		text += fmt.Sprintf("%d not in the file and kept; --prune --dry-run lists them\n", len(a.Undeclared))
	}
	return text
}

func newExportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Print the logs, queues, exchanges and feeds as a file for apply",
		Long: `Print the settings of every log, queue, exchange, binding and feed as YAML.
Defaults and temporary queues are left out. So are messages: see "tandem backup".`,
		Example: "  tandem export > topology.yaml",
		Args:    argCount(0, 0),
	}
	return remoteCall(cmd, func(ctx context.Context, s session, _ []string) error {
		live, err := topology.Fetch(ctx, s.client)
		if err != nil {
			return err
		}
		encode := live.YAML
		if s.out.json {
			encode = live.JSON
		}
		text, err := encode()
		if err != nil {
			return err
		}
		return s.out.write(text)
	})
}
