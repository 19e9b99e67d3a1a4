package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/tandem-mq/tandem/cmd/peerbench/internal/report"
)

// cellGrace is how long a cell may take beyond a generous multiple of its intended length.
const cellGrace = 2 * time.Minute

// benchmark is one run of the command.
type benchmark struct {
	*options
	folder   string
	progress io.Writer
	results  *report.Results
}

// runRounds goes on after a cell fails, and returns an error at the end.
func (b *benchmark) runRounds(ctx context.Context, cells []cell) error {
	failures, start := 0, time.Now()
	for round := 1; round <= b.rounds; round++ {
		for _, c := range cells {
			samples, err := b.runCell(ctx, c, round)
			if ctx.Err() != nil {
				warning := fmt.Sprintf("INTERRUPTED in round %d of %d.", round, b.rounds)
				b.results.Warnings = append(b.results.Warnings, warning)
				return errors.New("interrupted")
			}
			for i, workload := range c.workloads {
				row := b.results.Find(c.section, c.system.Name, workload)
				outcome := fmt.Sprint("FAILED: ", err)
				if err == nil {
					row.Samples = append(row.Samples, samples[i])
					outcome = samples[i].String()
				} else {
					row.Failed = true
				}
				fmt.Fprintf(b.progress, "[%3.0fs] round %d %-10s %-17s %-6s %s\n",
					time.Since(start).Seconds(), round, c.section, c.system.Name, workload, outcome)
			}
			if err != nil {
				failures++
				cause, _, _ := strings.Cut(err.Error(), "\n")
				warning := fmt.Sprintf("FAILED in round %d: %s, %s: %s", round, c.section, c.system.Name, cause)
				b.results.Warnings = append(b.results.Warnings, warning)
			}
		}
	}
	if failures > 0 {
		return fmt.Errorf("%d cells failed", failures)
	}
	return nil
}

// runCell returns a sample for each of the cell's workloads.
func (b *benchmark) runCell(ctx context.Context, c cell, round int) ([]report.Sample, error) {
	limit := cellGrace + 30*b.length()
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no result after %s", limit))
	defer cancel()
	// No cell pays for the garbage or the deleted files of the one before it.
	debug.FreeOSMemory()
	syncFolder(b.folder)
	start := time.Now()
	running, err := c.system.Start(ctx, b.programs, b.folder)
	if err != nil {
		return nil, err
	}
	t := &trial{cell: c, options: b.options, round: round, running: running, ready: time.Since(start)}
	var samples []report.Sample
	done := make(chan error, 1)
	go func() {
		var err error
		samples, err = t.measure(ctx)
		running.Disconnect()
		done <- err
	}()
	select {
	case err := <-done:
		return samples, errors.Join(err, running.Exited(), running.Close())
	case <-ctx.Done():
		// Some clients take no context, and are left behind.
		return nil, errors.Join(context.Cause(ctx), running.Close())
	}
}

func syncFolder(path string) {
	if folder, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0); err == nil {
		_ = syscall.Fsync(folder)
		_ = syscall.Close(folder)
	}
}
