package bench_test

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/bench"
	"github.com/tandem-mq/tandem/bench/floor"
	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/server/servertest"
)

const tiny = 0.003

// tandem returns a driver of a server that must be empty again when the test ends.
func tandem(t *testing.T) bench.Driver {
	c, err := client.New(servertest.Start(t).HTTPURL())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		defer c.Close()
		for log, err := range c.Logs(context.Background()) {
			t.Errorf("left behind: %v, %v", log, err)
		}
		for queue, err := range c.Queues(context.Background()) {
			t.Errorf("left behind: %v, %v", queue, err)
		}
	})
	return bench.Tandem{Client: c}
}

func TestWorkloadsPassOnBothServers(t *testing.T) {
	folder := t.TempDir()
	for _, driver := range []bench.Driver{tandem(t), floor.Driver{Folder: folder}} {
		results, err := bench.Run(t.Context(), driver, bench.Options{Scale: tiny})
		if err != nil || len(results) != 4 {
			t.Fatalf("%T: %v, %v", driver, results, err)
		}
		for i, r := range results {
			if r.Workload != bench.Workloads()[i] || r.Messages != []int{12_000, 12_000, 1200, 256}[i] || r.Rate <= 0 ||
				r.P50 <= 0 ||
				r.P99 < r.P50 {
				t.Errorf("%T: %+v", driver, r)
			}
		}
	}
	if left, _ := os.ReadDir(folder); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestFaultsAreCaught(t *testing.T) {
	driver := tandem(t)
	for _, c := range []struct {
		workloads, want string
		spoil           func(bodies [][]byte) [][]byte
	}{
		{"append queue single", "1 missing, 0 doubled, 0 altered", func(b [][]byte) [][]byte { return b[1:] }},
		{"append queue", "1 missing, 1 doubled, 0 altered", func(b [][]byte) [][]byte { return append(b[1:], b[1]) }},
		{"append queue single", "1 missing, 0 doubled, 1 altered", func(b [][]byte) [][]byte {
			b[0][50] ^= 1
			return b
		}},
		{"append", "1 missing, 0 doubled, 1 altered", func(b [][]byte) [][]byte { b[0] = b[0][:99]; return b }},
		{"append", "1 missing, 0 doubled, 1 altered", func(b [][]byte) [][]byte { b[0][0] = 'f'; return b }},
		{"append", "0 altered, 1 out of order", func(b [][]byte) [][]byte { b[0], b[1] = b[1], b[0]; return b }},
	} {
		for workload := range strings.FieldsSeq(c.workloads) {
			options := bench.Options{Workloads: []string{workload}, Scale: tiny, Quiet: 50 * time.Millisecond}
			_, err := bench.Run(t.Context(), &faulty{Driver: driver, spoil: c.spoil}, options)
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: got %v, want %q", workload, err, c.want)
			}
		}
	}
}

func TestAnInterruptedRunCleansUp(t *testing.T) {
	for _, workload := range []string{bench.Append, bench.Queue} {
		ctx, cancel := context.WithCancel(t.Context())
		driver := &faulty{Driver: tandem(t), spoil: func(b [][]byte) [][]byte { cancel(); return b }}
		if _, err := bench.Run(ctx, driver, bench.Options{Workloads: []string{workload}, Scale: tiny}); err == nil {
			t.Errorf("%s passed", workload)
		}
	}
}

func TestSteadyLatencyCountsFromWhenAMessageWasDue(t *testing.T) {
	// All four producers stall at first. Few messages are in those calls, but most fall due meanwhile.
	const stall = 300 * time.Millisecond
	driver := &faulty{Driver: tandem(t), spoil: func(b [][]byte) [][]byte { time.Sleep(stall); return b }}
	result, err := bench.RunSteady(t.Context(), driver, 200*time.Millisecond, bench.Options{})
	if err != nil || result.Messages != 2000 || result.P50 < 100 {
		t.Errorf("%+v, %v", result, err)
	}
}

func TestSteadyCatchesALoss(t *testing.T) {
	driver := &faulty{Driver: tandem(t), spoil: func(b [][]byte) [][]byte { return b[1:] }}
	_, err := bench.RunSteady(t.Context(), driver, 0, bench.Options{Quiet: 50 * time.Millisecond})
	if err == nil || !strings.Contains(err.Error(), "1 missing") {
		t.Error(err)
	}
}

// faulty spoils the first batch published to its one stream.
type faulty struct {
	bench.Driver
	bench.Stream
	spoil func([][]byte) [][]byte
	once  sync.Once
}

func (f *faulty) CreateLog(ctx context.Context, name string) (_ bench.Stream, err error) {
	f.Stream, err = f.Driver.CreateLog(ctx, name)
	return f, err
}

func (f *faulty) CreateQueue(ctx context.Context, name string) (_ bench.Stream, err error) {
	f.Stream, err = f.Driver.CreateQueue(ctx, name)
	return f, err
}

func (f *faulty) Producer(ctx context.Context) (bench.Producer, error) {
	inner, err := f.Stream.Producer(ctx)
	return faultyProducer{f, inner}, err
}

type faultyProducer struct {
	fault *faulty
	inner bench.Producer
}

func (p faultyProducer) Publish(ctx context.Context, bodies [][]byte) error {
	p.fault.once.Do(func() { bodies = p.fault.spoil(slices.Clone(bodies)) })
	return p.inner.Publish(ctx, bodies)
}
