package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/server"
	"github.com/tandem-mq/tandem/server/servertest"
)

func everyCommand(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, sub := range cmd.Commands() {
		if sub.Name() != "help" {
			all = append(all, everyCommand(sub)...)
		}
	}
	return all
}

// examplesOf returns the arguments of each of a command's own examples, without what the shell would take.
func examplesOf(cmd *cobra.Command) (examples [][]string) {
	own := regexp.MustCompile(cmd.CommandPath() + `\b('[^']*'|[^'|>&)#\n])*`)
	for _, line := range own.FindAllString(cmd.Example, -1) {
		var args []string
		for _, word := range regexp.MustCompile(`'[^']*'|\S+`).FindAllString(line, -1)[1:] {
			args = append(args, strings.Trim(word, "'"))
		}
		examples = append(examples, args)
	}
	return examples
}

func TestEveryCommandHasHelpWithExamplesThatParse(t *testing.T) {
	for _, cmd := range everyCommand(newRootCommand()) {
		if cmd.Short == "" || examplesOf(cmd) == nil {
			t.Errorf("%s lacks a summary or an example", cmd.CommandPath())
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Usage == "" || strings.HasPrefix(flag.Usage, " (default") {
				t.Errorf("%s --%s has no help", cmd.CommandPath(), flag.Name)
			}
		})
		for _, example := range examplesOf(cmd) {
			meant, args, err := newRootCommand().Find(example)
			if err == nil {
				err = meant.ParseFlags(args)
			}
			if err == nil {
				err = meant.ValidateArgs(meant.Flags().Args())
			}
			if err != nil {
				t.Errorf("the example %q: %v", example, err)
			}
		}
	}
}

// main turns each of these errors into exit status 1, which the scripts check.
func TestEveryCommandTakesJSONAndFailsWhenItShould(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, cmd := range everyCommand(newRootCommand()) {
		if !cmd.HasSubCommands() && cmd.Flag("json") == nil {
			t.Errorf("%s has no --json", cmd.CommandPath())
		}
		path := strings.Fields(cmd.CommandPath())[1:]
		for _, slip := range [][]string{{"--no-such-flag"}, {"too", "many", "words", "here"}} {
			if _, err := runCommand(t.Context(), slices.Concat(path, slip)...); err == nil {
				t.Errorf("%s %s succeeds", cmd.CommandPath(), slip)
			}
		}
	}
}

// examplesWorld has all that the examples name.
const examplesWorld = `
logs: {orders: , archive: , prices: {compact: true}}
queues: [jobs, billing, review]
exchanges: {events: {bindings: {archive: {to: {log: archive}}}}}
feeds: {to-billing: {log: orders, to: {queue: billing}, from: latest}}`

func TestEveryCommandsFirstExamplePrintsJSONAndFailsOnAWrongServer(t *testing.T) {
	const token = "the-secret-of-this-test"
	t.Chdir(t.TempDir())
	t.Setenv("TANDEM_TOKEN", token)
	for name, text := range map[string]string{"topology.yaml": examplesWorld, "nothing.yaml": "logs: {}"} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s := servertest.Start(t, func(config *server.Config) { config.Token = token })
	broken := httptest.NewServer(http.NotFoundHandler())
	defer broken.Close()
	c, err := client.New(s.HTTPURL(), client.WithToken(token))
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	// Pruning spares a temporary queue, which a prepared transaction would not let go.
	temporary := client.QueueSettings{IdleTimeout: new(client.Duration(time.Hour))}
	if _, err := c.Queue("held").Put(t.Context(), temporary); err != nil {
		t.Fatal(err)
	}
	rebuild := func() {
		for _, line := range []string{
			"apply -f nothing.yaml --prune", "apply -f topology.yaml",
			"publish --log prices --key sku-7 1", "publish --queue jobs 1",
			"publish --log orders 1", "read orders --group billing", "token create billing --view #",
		} {
			_, _ = runCommand(t.Context(), append(strings.Fields(line), "--server", s.HTTPURL())...)
		}
	}
	for i, cmd := range everyCommand(newRootCommand()) {
		// The commands that run a server of their own have scripts, as has the one that needs a cluster.
		if cmd.Flag("server") == nil || cmd.Name() == "bench" || cmd.CommandPath() == "tandem cluster remove" {
			continue
		}
		example := slices.Concat(examplesOf(cmd)[0], []string{"--json"})
		if _, err := runCommand(t.Context(), append(example, "--server", broken.URL)...); err == nil {
			t.Errorf("%s succeeds with a server that is not Tandem", example)
		}
		if at := slices.Index(example, "order-7"); at >= 0 {
			example[at] = fmt.Sprint("order-", i)
			tx := c.Transaction(example[at])
			tx.Publish(c.Queue("held"), &client.Message{})
			if _, err := tx.Prepare(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		out, err := runCommand(t.Context(), append(example, "--server", s.HTTPURL())...)
		// An earlier example may have deleted what this one names.
		if err != nil {
			rebuild()
			if cmd.CommandPath() == "tandem token create" {
				_ = c.Token("billing").Delete(t.Context())
			} else if cmd.Flag("cascade") != nil {
				example = append(example, "--cascade")
			}
			out, err = runCommand(t.Context(), append(example, "--server", s.HTTPURL())...)
		}
		values := json.NewDecoder(strings.NewReader(out))
		// A filter may match no message.
		for first := !slices.Contains(example, "--filter"); err == nil && (first || values.More()); first = false {
			err = values.Decode(new(any))
		}
		if err != nil {
			t.Errorf("%s prints %q: %v", example, out, err)
		}
	}
}
