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
	// Workloads are all of them by default.
	Workloads []string
	// Scale (1) multiplies the number of messages.
	Scale float64
	// Quiet (10 s) is how long a consumer waits for messages that were confirmed before it calls them missing.
	Quiet time.Duration
}

// Check refuses options that Run would refuse.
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

// Run runs the workloads in turn, each on a stream of its own that it deletes
// afterwards. With an error it returns the results of those that passed.
func Run(ctx context.Context, driver Driver, options Options) ([]Result, error) {
	if err := options.Check(); err != nil {
		return nil, err
	}
	scale, quiet := cmp.Or(options.Scale, 1), cmp.Or(options.Quiet, defaultQuiet)
	var results []Result
	for _, s := range []struct {
		// yields names the results of run that are reported.
		yields []string
		create func(context.Context, string) (Stream, error)
		run    func(*trial, context.Context) ([]Result, error)
		shape  shape
	}{
		{[]string{Append, Replay}, driver.CreateLog, (*trial).log, shape{producers: 4, calls: 2000, batch: 500, size: 100}},
		{[]string{Queue}, driver.CreateQueue, (*trial).queue, shape{producers: 4, consumers: 4, calls: 1000, batch: 100, size: 1024}},
		{[]string{Single}, driver.CreateLog, (*trial).log, shape{producers: 64, calls: 1500, batch: 1, size: 1024}},
	} {
		if !slices.ContainsFunc(s.yields, options.wants) {
			continue
		}
		name := s.yields[0]
		stream, err := s.create(ctx, "bench-"+name+"-"+rand.Text()[:10])
		if err != nil {
			return results, err
		}
		s.shape.calls = max(1, int(float64(s.shape.calls)*scale))
		measured, err := s.run(newTrial(name, s.shape, stream, quiet), ctx)
		if err = errors.Join(err, remove(ctx, stream)); err != nil {
			return results, fmt.Errorf("%s: %w", name, err)
		}
		for i, workload := range s.yields {
			if options.wants(workload) {
				results = append(results, measured[i])
			}
		}
	}
	return results, nil
}

// remove cleans up after an interrupted run too.
func remove(ctx context.Context, stream Stream) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	return stream.Delete(ctx)
}
