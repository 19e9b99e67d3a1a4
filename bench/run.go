package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// The workloads.
const (
	Append = "append"
	Replay = "replay"
	Queue  = "queue"
	Single = "single"
)

// Workloads returns every workload's name, in the order in which they run.
func Workloads() []string { return []string{Append, Replay, Queue, Single} }

const (
	// maxScale keeps a message's number within 31 bits.
	maxScale       = 500
	cleanupTimeout = 30 * time.Second
	defaultQuiet   = 10 * time.Second
)

// Options choose what [Run] runs. Zero values are the defaults.
type Options struct {
	// Workloads names the workloads to run. The default is all of them.
	Workloads []string
	// Scale multiplies the number of messages. The default is 1.
	Scale float64
	// Quiet is how long a consumer waits for confirmed messages before it reports them missing. The default is 10 s.
	Quiet time.Duration
	// Unordered accepts a log that returns one producer's messages out of order, as one of several partitions does.
	Unordered bool
	// Watch is called just before the timed part of each chosen workload, and what it returns just after.
	Watch func(workload string) (stop func())
}

// Check returns the error that [Run] would return for invalid options.
func (o Options) Check() error {
	for _, name := range o.Workloads {
		if !slices.Contains(Workloads(), name) {
			return core.Unknown("workload", name, Workloads())
		}
	}
	if math.IsNaN(o.Scale) || o.Scale < 0 || o.Scale > maxScale {
		return core.Errorf(core.Invalid, "the scale is %v; it must be above 0 and at most %d", o.Scale, maxScale)
	}
	return nil
}

func (o Options) wants(workload string) bool {
	return len(o.Workloads) == 0 || slices.Contains(o.Workloads, workload)
}

func (o Options) watch(workload string) (stop func()) {
	if o.Watch == nil || !o.wants(workload) {
		return func() {}
	}
	return o.Watch(workload)
}

// Run runs the workloads in turn, each on a stream of its own that it deletes
// afterwards. With an error it returns the results of those that passed.
func Run(ctx context.Context, driver Driver, options Options) ([]Result, error) {
	if err := options.Check(); err != nil {
		return nil, err
	}
	scale := cmp.Or(options.Scale, 1)
	var results []Result
	for _, s := range []struct {
		// yields names the results of run that are reported.
		yields []string
		create createFunc
		run    runFunc
		shape  shape
	}{
		{
			[]string{Append, Replay}, driver.CreateLog, (*trial).log,
			shape{producers: 4, calls: 2000, batch: 500, size: 100},
		},
		{
			[]string{Queue}, driver.CreateQueue, (*trial).queue,
			shape{producers: 4, consumers: 4, calls: 1000, batch: 100, size: 1024},
		},
		{[]string{Single}, driver.CreateLog, (*trial).log, shape{producers: 64, calls: 1500, batch: 1, size: 1024}},
	} {
		if !slices.ContainsFunc(s.yields, options.wants) {
			continue
		}
		s.shape.calls = max(1, int(float64(s.shape.calls)*scale))
		measured, err := newTrial(s.yields[0], s.shape, options).runOnNewStream(ctx, s.create, s.run)
		if err != nil {
			return results, err
		}
		for i, workload := range s.yields {
			if options.wants(workload) {
				results = append(results, measured[i])
			}
		}
	}
	return results, nil
}

type (
	createFunc func(ctx context.Context, name string) (Stream, error)
	runFunc    func(*trial, context.Context) ([]Result, error)
)

// runOnNewStream creates a stream, runs the trial on it and deletes it.
func (t *trial) runOnNewStream(ctx context.Context, create createFunc, run runFunc) (results []Result, err error) {
	t.stream, err = create(ctx, "bench-"+t.name+"-"+rand.Text()[:10])
	if err != nil {
		return nil, err
	}
	results, err = run(t, ctx)
	err = errors.Join(err, remove(ctx, t.stream))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.name, err)
	}
	return results, nil
}

// remove deletes the stream even if ctx has been cancelled.
func remove(ctx context.Context, stream Stream) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	return stream.Delete(ctx)
}
