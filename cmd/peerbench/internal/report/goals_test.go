package report

import (
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/bench"
	"github.com/tandem-mq/tandem/cmd/peerbench/internal/system"
)

// row has a round for each value, which is both its rate and its p99.
func row(section string, s system.System, workload string, values ...float64) *Row {
	r := &Row{Section: section, System: s, Workload: workload}
	for _, value := range values {
		r.Samples = append(r.Samples, Sample{Result: bench.Result{Messages: 1, Rate: value, P99: value}})
	}
	return r
}

func TestGoalsCompareMediansWithTheBestRival(t *testing.T) {
	broken := row(Throughput, system.JetStream, bench.Queue, 9000)
	broken.Failed = true
	markdown := Markdown(&Results{Rows: []*Row{
		row(Throughput, system.Tandem, bench.Append, 9000, 600, 10),
		row(Throughput, system.TandemJSON, bench.Append, 150, 250),
		row(Throughput, system.Redis, bench.Append, 250),
		row(Throughput, system.RabbitStream, bench.Append, 400),
		row(Throughput, system.Floor, bench.Append, 5000),
		row(Throughput, system.Tandem, bench.Replay, 5),
		row(Throughput, system.Tandem, bench.Queue, 300),
		row(Throughput, system.Redis, bench.Queue, 100),
		row(Throughput, system.Quorum, bench.Queue),
		broken,
		row(Latency, system.Tandem, bench.Steady, 2),
		row(Latency, system.TandemHousekeeping, bench.Steady, 5),
		row(Latency, system.Quorum, bench.Steady, 40),
		row(Latency, system.Redis, bench.Steady, 4),
		row(Scaling, system.Queues(10), bench.Queue, 100),
		row(Scaling, system.Queues(100), bench.Queue, 79),
	}})
	_, table, _ := strings.Cut(markdown, "| Result |\n|---|---|---|---|---|\n")
	const want = `| Go client: append | at least 1.5x | 1.50x | rabbitmq-stream | met |
| Go client: replay | at least 3x |  |  | not measured |
| Go client: queue | at least 2.5x | 3.00x | redis | met, without rabbitmq-quorum, jetstream |
| JSON routes: append | at least 1x | 0.800x | redis | **missed** |
| Delivery p99 at a steady rate | at most 1x | 0.500x | redis | met |
| Delivery p99 during retention and compaction | at most 1x | 1.25x | redis | **missed** |
| Ten times as much, queues-100: queue | at least 0.8x | 0.790x | queues-10 | **missed** |
`
	if table != want {
		t.Errorf("got:\n%s\nwant:\n%s", table, want)
	}
}

func TestNumbersKeepThreeDigits(t *testing.T) {
	formatted := map[float64]string{
		0: "0", 0.04567: "0.0457", 9.996: "10.0", 999.6: "1,000", 615_400: "615,000", 1_284_000: "1,280,000",
	}
	for value, want := range formatted {
		if got := number(value); got != want {
			t.Errorf("%v: got %s, want %s", value, got, want)
		}
	}
}
