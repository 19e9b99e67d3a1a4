// Package report turns what was measured into tables, verdicts on the goals, and a chart.
package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/tandem-mq/tandem/bench"
	"github.com/tandem-mq/tandem/cmd/peerbench/internal/process"
	"github.com/tandem-mq/tandem/cmd/peerbench/internal/system"
)

// The sections.
const (
	Throughput = "throughput"
	Kafka      = "kafka"
	Latency    = "latency"
	Filter     = "filter"
	Scaling    = "scaling"
	Idle       = "idle"
	Cluster    = "cluster"
)

// Results is a whole run.
type Results struct {
	Command, Machine string
	// Warnings list what was skipped or failed.
	Warnings []string
	// Rows include those that were not measured.
	Rows []*Row
}

// Row is one workload on one system, with a sample from each round.
type Row struct {
	Section  string
	System   system.System
	Workload string
	Samples  []Sample
	// Failed is set if any round failed. The other rounds then count for nothing.
	Failed bool
}

// Sample is one round of a row. CPU times are those of the timed part.
type Sample struct {
	bench.Result
	Server         process.Usage
	LoadCPU, Ready time.Duration
	Version        string
}

// Find returns the row of a workload on a system, or nil if there is none.
func (r *Results) Find(section, system, workload string) *Row {
	for _, row := range r.Rows {
		if row.Section == section && row.System.Name == system && row.Workload == workload {
			return row
		}
	}
	return nil
}

func (r *Results) where(keep func(*Row) bool) []*Row {
	return slices.DeleteFunc(slices.Clone(r.Rows), func(row *Row) bool { return !keep(row) })
}

// column is the rows of one workload in a section.
func (r *Results) column(section, workload string, keep func(*Row) bool) []*Row {
	return r.where(func(row *Row) bool { return row.Section == section && row.Workload == workload && keep(row) })
}

func (r *Row) measured() bool { return len(r.Samples) > 0 && !r.Failed }

func (r *Row) isTandem() bool { return r.System.Needs == system.NeedsTandem }

func (r *Row) isFloor() bool { return r.System.Name == system.Floor.Name }

func (r *Row) isPeer() bool { return !r.isTandem() && !r.isFloor() }

// figure is one number of a sample.
type figure func(Sample) float64

func rate(s Sample) float64         { return s.Rate }
func p50(s Sample) float64          { return s.P50 }
func p99(s Sample) float64          { return s.P99 }
func peakMB(s Sample) float64       { return float64(s.Server.Peak) / 1e6 }
func residentMB(s Sample) float64   { return float64(s.Server.Resident) / 1e6 }
func readySeconds(s Sample) float64 { return s.Ready.Seconds() }
func corePercent(s Sample) float64  { return 100 * s.Server.CPU.Seconds() / s.Seconds }
func serverMicros(s Sample) float64 { return 1e6 * s.Server.CPU.Seconds() / float64(s.Messages) }
func loadMicros(s Sample) float64   { return 1e6 * s.LoadCPU.Seconds() / float64(s.Messages) }

func (r *Row) sorted(of figure) (values []float64) {
	for _, sample := range r.Samples {
		values = append(values, of(sample))
	}
	slices.Sort(values)
	return values
}

func (r *Row) median(of figure) float64 {
	values := r.sorted(of)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

// String formats the sample for the progress output.
func (s Sample) String() string {
	if s.Workload == Idle {
		return fmt.Sprintf("%s MB, %s%% of a core, ready in %s s",
			number(residentMB(s)), number(corePercent(s)), number(readySeconds(s)))
	}
	return fmt.Sprintf("%10s/s for %.1f s, p50 %s ms, p99 %s ms, %s MB, CPU µs a message: server %s, load %s",
		number(s.Rate), s.Seconds, number(s.P50), number(s.P99),
		number(peakMB(s)), number(serverMicros(s)), number(loadMicros(s)))
}

// number keeps three digits, and groups thousands.
func number(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'e', 2, 64), 64)
	if rounded == 0 {
		return "0"
	}
	text := strconv.FormatFloat(rounded, 'f', max(0, 2-int(math.Floor(math.Log10(rounded)))), 64)
	for at := len(text) - 3; rounded >= 1000 && at > 0; at -= 3 {
		text = text[:at] + "," + text[at:]
	}
	return text
}
