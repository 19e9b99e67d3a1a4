package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/bench"
	"github.com/tandem-mq/tandem/bench/floor"
	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/server"
)

// benchmark is one run of the bench command.
type benchmark struct {
	connect                 func(address string) (*client.Client, error)
	options                 bench.Options
	server, folder, profile string
	floor, json             bool
}

func newBenchCommand() *cobra.Command {
	b := &benchmark{}
	cmd := &cobra.Command{
		Use:   "bench [WORKLOAD...]",
		Short: "Measure throughput and latency, checking every message",
		Long: `Run the workloads, all of them by default, with every publish and ack synced:

  append  4 producers, batches of 500 x 100 B, to a log
  replay  one reader reads that back
  queue   4 producers and 4 consumers, batches of 100 x 1 KB, until all are acked
  single  64 connections, one 1 KB publish in flight on each

It fails if a message is lost, doubled or altered, and deletes what it made.
The server is a temporary one in this process unless --server is given.`,
		Example: `  tandem bench --floor
  tandem bench queue --server http://127.0.0.1:4280 --scale 0.1`,
		ValidArgs: bench.Workloads(),
		RunE: func(cmd *cobra.Command, args []string) error {
			b.options.Workloads = args
			switch {
			case b.server != "" && b.profile != "":
				return usageError(cmd, errors.New("--cpuprofile sees only the temporary server; leave out --server"))
			case b.options.Scale == 0:
				return usageError(cmd, errors.New("--scale must be above 0"))
			}
			err := b.run(cmd.Context(), newOutput(cmd.OutOrStdout(), b.json))
			return explain(cmd.Context(), err)
		},
	}
	flags := cmd.Flags()
	// TANDEM_SERVER is not read: load should reach a real server only on purpose.
	flags.StringVar(&b.server, "server", "", "the `URL` of a running server to load")
	b.connect = addCredentials(cmd)
	flags.Float64Var(&b.options.Scale, "scale", 1,
		"multiply the number of messages; at 1 a workload writes up to 400 MB")
	flags.BoolVar(&b.floor, "floor", false,
		"also run a bare HTTP server that only checksums and syncs, and print the ratio to it")
	flags.StringVar(&b.folder, "dir", "",
		"the `folder` for temporary data, on the disk to measure (default: the system's)")
	flags.StringVar(&b.profile, "cpuprofile", "",
		"write a CPU profile of the temporary server and its load to this `file`")
	flags.BoolVar(&b.json, "json", false, "print JSON")
	return cmd
}

func (b *benchmark) run(ctx context.Context, out *output) (err error) {
	if err := b.options.Check(); err != nil {
		return err
	}
	folder, err := os.MkdirTemp(b.folder, "tandem-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	var report benchReport
	report.Tandem, err = b.runTandem(ctx, folder)
	if err != nil {
		return err
	}
	if b.floor {
		report.Floor, err = bench.Run(ctx, floor.Driver{Folder: folder}, b.options)
		if err != nil {
			return fmt.Errorf("floor: %w", err)
		}
	}
	return out.report(report, report.String())
}

func (b *benchmark) runTandem(ctx context.Context, folder string) (results []bench.Result, err error) {
	address := b.server
	if address == "" {
		config := server.Config{Data: filepath.Join(folder, "data"), HTTP: "127.0.0.1:0", NATS: "127.0.0.1:0"}
		temporary, startErr := server.Start(config)
		if startErr != nil {
			return nil, startErr
		}
		defer func() { err = errors.Join(err, temporary.Close()) }()
		address = temporary.HTTPURL()
	}
	c, err := b.connect(address)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	if b.profile != "" {
		file, createErr := os.Create(b.profile)
		if createErr != nil {
			return nil, createErr
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		if err := pprof.StartCPUProfile(file); err != nil {
			return nil, err
		}
		defer pprof.StopCPUProfile()
	}
	return bench.Run(ctx, bench.Tandem{Client: c}, b.options)
}

type benchReport struct {
	Tandem []bench.Result `json:"tandem"`
	// Floor is empty, or has the same workloads in the same order.
	Floor []bench.Result `json:"floor,omitempty"`
}

// String formats the results as a table.
func (r benchReport) String() string {
	rows := [][]string{{"WORKLOAD", "MESSAGES", "MSG/S", "MB/S", "P50", "P99"}}
	if r.Floor != nil {
		rows[0] = append(rows[0], "FLOOR MSG/S", "RATIO")
	}
	for i, result := range r.Tandem {
		row := fmt.Sprintf("%s %d %.0f %.1f %.2fms %.2fms",
			result.Workload, result.Messages, result.Rate, result.Megabytes, result.P50, result.P99)
		if r.Floor != nil {
			row += fmt.Sprintf(" %.0f %.2f", r.Floor[i].Rate, result.Rate/r.Floor[i].Rate)
		}
		rows = append(rows, strings.Fields(row))
	}
	return table(rows) + "\nEvery message came back once and unaltered.\n"
}
