package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// replayBatch is how many messages one read of a log asks for.
const replayBatch = 10_000

// shape is a workload's traffic: each producer makes calls publishes of batch messages of size bytes.
type shape struct{ producers, consumers, calls, batch, size int }

func (s shape) perProducer() int { return s.calls * s.batch }

// trial is one run of a shape on one stream.
type trial struct {
	shape
	name     string
	options  Options
	stream   Stream
	verifier *verifier
}

func newTrial(name string, s shape, options Options) *trial {
	options.Quiet = cmp.Or(options.Quiet, defaultQuiet)
	return &trial{shape: s, name: name, options: options, verifier: newVerifier(s.producers*s.perProducer(), s.size)}
}

// timed measures work, which returns the latencies to report.
func (t *trial) timed(workload string, work func() ([]time.Duration, error)) (Result, error) {
	stop := t.options.watch(workload)
	start := time.Now()
	latencies, err := work()
	elapsed := time.Since(start)
	stop()
	if err != nil {
		return Result{}, err
	}
	return newResult(workload, t.verifier, elapsed, latencies), nil
}

// log times the publishing and then the reading back.
func (t *trial) log(ctx context.Context) ([]Result, error) {
	producers, err := openMany(t.producers, func() (Producer, error) { return t.stream.Producer(ctx) })
	if err != nil {
		return nil, err
	}
	appended, err := t.timed(t.name, func() ([]time.Duration, error) { return t.produce(ctx, producers) })
	if err != nil {
		return nil, err
	}
	replayed, err := t.replay(ctx)
	if err != nil {
		return nil, err
	}
	return []Result{appended, replayed}, t.verify(ctx, t.verifier.total)
}

// produce publishes every message and returns how long each call took.
func (t *trial) produce(ctx context.Context, producers []Producer) ([]time.Duration, error) {
	calls := make([]time.Duration, t.producers*t.calls)
	return calls, runParallel(ctx, t.producers, func(ctx context.Context, worker int) error {
		bodies := slices.Collect(slices.Chunk(make([]byte, t.batch*t.size), t.size))
		for call := worker * t.calls; call < (worker+1)*t.calls; call++ {
			for i, body := range bodies {
				t.verifier.fill(body, call*t.batch+i)
			}
			start := time.Now()
			if err := producers[worker].Publish(ctx, bodies); err != nil {
				return err
			}
			calls[call] = time.Since(start)
		}
		return nil
	})
}

func (t *trial) replay(ctx context.Context) (Result, error) {
	reader, err := t.stream.Consumer(ctx, replayBatch)
	if err != nil {
		return Result{}, err
	}
	read, perProducer, newest := 0, uint32(t.perProducer()), make([]int, t.producers)
	check := func(body []byte) {
		read++
		if number, ok := t.verifier.check(body); ok && !t.options.Unordered {
			producer := uint32(number) / perProducer
			if number < newest[producer] {
				t.verifier.disordered.Add(1)
			}
			newest[producer] = number
		}
	}
	return t.timed(Replay, func() (calls []time.Duration, err error) {
		for before := -1; err == nil && before < read && read < t.verifier.total; {
			before = read
			start := time.Now()
			err = reader.Fetch(ctx, t.options.Quiet, check)
			calls = append(calls, time.Since(start))
		}
		return calls, err
	})
}

// verify checks the bodies, and then the broker's own count, which reveals extra messages and lost acks.
func (t *trial) verify(ctx context.Context, want int) error {
	if err := t.verifier.verify(); err != nil {
		return err
	}
	held, err := t.stream.Len(ctx)
	if err == nil && held != want {
		return fmt.Errorf("the broker holds %d messages at the end, not %d", held, want)
	}
	return err
}

func openMany[T any](count int, open func() (T, error)) (all []T, err error) {
	all = make([]T, count)
	for i := 0; i < count && err == nil; i++ {
		all[i], err = open()
	}
	return all, err
}

// runParallel runs workers concurrently. The first failure stops the others and is returned.
func runParallel(ctx context.Context, workers int, work func(ctx context.Context, worker int) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var group sync.WaitGroup
	for worker := range workers {
		group.Go(func() {
			if err := work(ctx, worker); err != nil {
				fail(err)
			}
		})
	}
	group.Wait()
	return context.Cause(ctx)
}
