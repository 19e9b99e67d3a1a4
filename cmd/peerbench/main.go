// Command peerbench measures Tandem beside other brokers, and says which of its performance goals it meets.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/tandem-mq/tandem/cmd/peerbench/internal/report"
	"github.com/tandem-mq/tandem/cmd/peerbench/internal/system"
)

func main() {
	system.ServeIfAsked()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// The first signal asks for a tidy end; a second one kills.
	context.AfterFunc(ctx, stop)
	if err := run(ctx, os.Args[1:], os.Stdout, os.Stderr); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "peerbench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (err error) {
	o, err := parseOptions(args, stderr)
	if err != nil {
		return err
	}
	all := plan(o.stored)
	cells, err := o.choose(all)
	if err != nil {
		return err
	}
	if o.list {
		for _, c := range cells {
			fmt.Fprintf(stdout, "%-11s %-18s %s\n", c.section, c.system.Name, strings.Join(c.workloads, ","))
		}
		return nil
	}
	folder, err := os.MkdirTemp(o.dir, "peerbench-")
	if err != nil {
		return fmt.Errorf("%w; give a folder that exists with --dir", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	b := &benchmark{options: o, folder: folder, progress: stderr, results: newResults(all)}
	b.results.Command = strings.Join(append([]string{"peerbench"}, args...), " ")
	cells, err = b.findPrograms(ctx, cells)
	if err != nil {
		return err
	}
	b.results.Machine, err = describeMachine(folder)
	if err != nil {
		return err
	}
	// What was measured before a failure or an interruption is still reported.
	err = b.runRounds(ctx, cells)
	_, writeErr := io.WriteString(stdout, report.Markdown(b.results))
	if o.svg != "" {
		writeErr = errors.Join(writeErr, os.WriteFile(o.svg, []byte(report.Chart(b.results)), 0o644))
	}
	return errors.Join(err, writeErr)
}
