package bench

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Steady names the result of [RunSteady].
const Steady = "steady"

// SteadyRate is the messages a second of [RunSteady]. They fall due in equal bursts, one each tick.
const SteadyRate = 10_000

const (
	tick    = time.Millisecond
	perTick = int(SteadyRate * tick / time.Second)
)

// RunSteady sends 1 KB messages through a queue at [SteadyRate] for about the given time. A message's
// latency runs from when it was due, so a broker that holds up its producers is charged for the wait.
// Of the options it reads Quiet and Watch.
func RunSteady(ctx context.Context, driver Driver, length time.Duration, options Options) (Result, error) {
	s := shape{producers: 4, consumers: 4, batch: 100, size: 1024}
	s.calls = max(1, int(length/tick)*perTick/(s.producers*s.batch))
	options.Workloads = nil
	results, err := newTrial(Steady, s, options).runOnNewStream(ctx, driver.CreateQueue, (*trial).steady)
	if err != nil {
		return Result{}, err
	}
	return results[0], nil
}

func (t *trial) steady(ctx context.Context) ([]Result, error) {
	plan := &schedule{total: t.verifier.total}
	latencies := make([]time.Duration, plan.total)
	delivered := func(number int) { latencies[number] = time.Since(plan.due(number)) }
	run := &queueRun{trial: t, ackWait: 50 * time.Millisecond, delivered: delivered}
	return run.run(ctx, func(ctx context.Context, producers []Producer) ([]time.Duration, error) {
		return latencies, runParallel(ctx, len(producers), func(ctx context.Context, worker int) error {
			bodies := slices.Collect(slices.Chunk(make([]byte, t.batch*t.size), t.size))
			for first, count := plan.take(t.batch); count > 0; first, count = plan.take(t.batch) {
				for i, body := range bodies[:count] {
					t.verifier.fill(body, first+i)
				}
				if err := producers[worker].Publish(ctx, bodies[:count]); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	})
}

// schedule hands the messages that are due to whichever producer is free.
type schedule struct {
	total int
	begin sync.Once
	start time.Time

	mu   sync.Mutex
	next int
}

// due returns when a message should be published. The first call starts the clock.
func (s *schedule) due(number int) time.Time {
	s.begin.Do(func() { s.start = time.Now() })
	return s.start.Add(time.Duration(number/perTick) * tick)
}

// take waits until a message is due, and returns up to most of those that are. At the end it returns none.
func (s *schedule) take(most int) (first, count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	time.Sleep(time.Until(s.due(s.next)))
	due := (int(time.Since(s.start)/tick) + 1) * perTick
	first, s.next = s.next, min(due, s.next+most, s.total)
	return first, s.next - first
}
