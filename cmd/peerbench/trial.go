package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/tandem-mq/tandem/bench"
	"github.com/tandem-mq/tandem/cmd/peerbench/internal/process"
	"github.com/tandem-mq/tandem/cmd/peerbench/internal/report"
	"github.com/tandem-mq/tandem/cmd/peerbench/internal/system"
)

const (
	// firstScale gives each producer about one call.
	firstScale = 0.001
	// scalePerSecond bounds a workload at 400 MB for each second that it should last.
	scalePerSecond = 1
	// longer is how many times as long as a workload the latency and idle cells are.
	longer = 3
)

// trial is one round of a cell, on a system that has started.
type trial struct {
	cell
	options *options
	round   int
	running *system.Running
	ready   time.Duration
	// costs and failure are gathered by watch.
	costs   []cost
	failure error
}

// cost is what a timed part used. The server's memory is as at its end.
type cost struct {
	server process.Usage
	load   time.Duration
}

func (t *trial) measure(ctx context.Context) (samples []report.Sample, err error) {
	var results []bench.Result
	switch t.section {
	case report.Idle:
		results, err = t.idle(ctx)
	case report.Latency:
		results, err = t.steady(ctx)
	default:
		results, err = t.throughput(ctx)
	}
	err = errors.Join(err, t.failure)
	if err != nil {
		return nil, err
	}
	for i, result := range results {
		samples = append(samples, report.Sample{
			Result: result, Server: t.costs[i].server, LoadCPU: t.costs[i].load,
			Ready: t.ready, Version: t.running.Version,
		})
	}
	return samples, nil
}

func (t *trial) throughput(ctx context.Context) (_ []bench.Result, err error) {
	options := bench.Options{
		Workloads: t.workloads, Scale: t.options.scale, Unordered: t.system.Unordered, Watch: t.watch,
	}
	if options.Scale == 0 {
		options.Scale, err = t.warmUp(ctx)
		if err != nil {
			return nil, err
		}
	}
	return bench.Run(ctx, t.running.Driver, options)
}

// warmUp runs the workload at growing sizes, and returns the size that should take the intended time.
// The systems differ a thousandfold in speed, so no one size would do.
func (t *trial) warmUp(ctx context.Context) (float64, error) {
	options := bench.Options{Workloads: t.workloads[:1], Scale: firstScale, Unordered: t.system.Unordered}
	if t.workloads[0] == bench.Replay {
		options.Workloads = []string{bench.Append}
	}
	for most := scalePerSecond * t.options.seconds; ; {
		results, err := bench.Run(ctx, t.running.Driver, options)
		if err != nil {
			return 0, err
		}
		short := t.options.seconds / results[0].Seconds
		fitting := min(options.Scale*short, most)
		if short <= 12 && options.Scale > firstScale || options.Scale >= most/8 {
			return fitting, nil
		}
		options.Scale = max(2*options.Scale, fitting/8)
	}
}

func (t *trial) steady(ctx context.Context) ([]bench.Result, error) {
	warm, length := t.running.Driver, longer*t.options.length()
	if busy, ok := warm.(interface{ Undisturbed() bench.Driver }); ok {
		warm, length = busy.Undisturbed(), max(length, system.HousekeepingTime)
	}
	if _, err := bench.RunSteady(ctx, warm, t.options.length()/4, bench.Options{}); err != nil {
		return nil, err
	}
	result, err := bench.RunSteady(ctx, t.running.Driver, length, bench.Options{Watch: t.watch})
	return []bench.Result{result}, err
}

// idle lets the work of starting die down, and then watches.
func (t *trial) idle(ctx context.Context) ([]bench.Result, error) {
	pause := func(length time.Duration) {
		select {
		case <-time.After(length):
		case <-ctx.Done():
		}
	}
	pause(t.options.length() / 2)
	defer t.watch(report.Idle)()
	start := time.Now()
	pause(longer * t.options.length())
	return []bench.Result{{Workload: report.Idle, Seconds: time.Since(start).Seconds()}}, ctx.Err()
}

// watch records the cost of a timed part, and its profiles if they are wanted.
func (t *trial) watch(workload string) (stop func()) {
	usage := func(ids ...int) process.Usage {
		used, err := process.UsageOf(ids...)
		t.fail(err)
		return used
	}
	stopProfiles := t.startProfiles(workload)
	serverBefore, loadBefore := usage(t.running.IDs()...), usage(os.Getpid())
	return func() {
		server, load := usage(t.running.IDs()...), usage(os.Getpid())
		server.CPU -= serverBefore.CPU
		t.costs = append(t.costs, cost{server, load.CPU - loadBefore.CPU})
		stopProfiles()
	}
}

func (t *trial) fail(err error) { t.failure = errors.Join(t.failure, err) }
