package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/bench"
	"github.com/tandem-mq/tandem/cmd/peerbench/internal/system"
)

// traffic describes a workload.
func traffic(workload string) string {
	return map[string]string{
		bench.Append: "4 producers, batches of 500 x 100 B",
		bench.Replay: "one reader, up to 10,000 at a time",
		bench.Queue:  "4 producers and 4 consumers, batches of 100 x 1 KB, until all are acked",
		bench.Single: "64 connections, one 1 KB publish in flight on each",
		bench.Steady: "10,000 x 1 KB a second through a queue, timed from when each was due until it arrived",
		Idle:         "a new, empty server",
	}[workload]
}

const legend = "Figures are medians of the rounds. Each round starts the system afresh, " +
	"and checks that every message comes back once and unaltered.\n" +
	"Bodies are random text. Outside the latency section, p50 and p99 are of one publish call, or of one read. " +
	"Memory is the peak resident\n" +
	"size of the server's processes. Kafka and Redpanda were not measured."

type document struct{ strings.Builder }

func (d *document) paragraph(format string, args ...any) { fmt.Fprintf(d, format+"\n\n", args...) }

// table leaves out its heading too if there are no lines.
func (d *document) table(heading string, head []string, lines [][]string) {
	if len(lines) == 0 {
		return
	}
	d.paragraph("%s", heading)
	fmt.Fprintf(d, "| %s |\n|%s\n", strings.Join(head, " | "), strings.Repeat("---|", len(head)))
	for _, line := range lines {
		fmt.Fprintf(d, "| %s |\n", strings.Join(line, " | "))
	}
	d.WriteString("\n")
}

// Markdown is the whole report, with the goals last.
func Markdown(r *Results) string {
	var d document
	d.paragraph("# Tandem beside other brokers\n\n    %s\n\n%s\n\n%s", r.Command, r.Machine, legend)
	for _, warning := range r.Warnings {
		d.paragraph("> %s", warning)
	}
	d.systems(r)
	d.summary(r)
	for _, section := range []string{Throughput, Kafka, Latency, Filter, Scaling, Idle, Cluster} {
		for _, workload := range append(bench.Workloads(), bench.Steady, Idle) {
			d.details(r, section, workload)
		}
	}
	var verdicts [][]string
	for _, g := range goals(r) {
		if line := g.evaluate(); line != nil {
			verdicts = append(verdicts, line)
		}
	}
	d.table("## Goals", []string{"Goal", "Target", "Measured", "Against", "Result"}, verdicts)
	return strings.TrimSuffix(d.String(), "\n")
}

// eachSystem keeps the first measured row of each system: Tandem's, then the peers', then the floor's.
func eachSystem(rows []*Row) (firsts []*Row) {
	for _, kind := range []func(*Row) bool{(*Row).isTandem, (*Row).isPeer, (*Row).isFloor} {
		for _, row := range rows {
			sameSystem := func(first *Row) bool { return first.System.Name == row.System.Name }
			if kind(row) && row.measured() && !slices.ContainsFunc(firsts, sameSystem) {
				firsts = append(firsts, row)
			}
		}
	}
	return firsts
}

func (d *document) systems(r *Results) {
	var lines [][]string
	var above system.System
	for _, row := range eachSystem(r.Rows) {
		s := row.System
		switch {
		case s.Driven == above.Driven:
			lines[len(lines)-1][0] += ", " + s.Name
		case s.Syncs == above.Syncs:
			lines = append(lines, []string{s.Name, row.Samples[0].Version, "The same", s.Driven})
		default:
			lines = append(lines, []string{s.Name, row.Samples[0].Version, s.Syncs, s.Driven})
		}
		above = s
	}
	d.table("## Systems", []string{"System", "Version", "What it syncs", "How it is driven"}, lines)
}

func (d *document) summary(r *Results) {
	var lines [][]string
	for _, first := range eachSystem(r.where(func(row *Row) bool { return row.Section == Throughput })) {
		line := []string{label(first)}
		for _, workload := range bench.Workloads() {
			text := ""
			if row := r.Find(Throughput, first.System.Name, workload); row != nil && row.measured() {
				text = number(row.median(rate))
			}
			line = append(line, text)
		}
		lines = append(lines, line)
	}
	d.table("## Messages a second", append([]string{"System"}, bench.Workloads()...), lines)
}

func label(row *Row) string {
	if row.System.Unsynced {
		return row.System.Name + " (not synced)"
	}
	return row.System.Name
}

func capitalized(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

type tableColumn struct {
	head string
	text func(*Row) string
}

func medianOf(head string, of figure) tableColumn {
	return tableColumn{head, func(row *Row) string { return number(row.median(of)) }}
}

func rangeOf(of figure) tableColumn {
	return tableColumn{"Range", func(row *Row) string {
		values := row.sorted(of)
		return number(values[0]) + " to " + number(values[len(values)-1])
	}}
}

func (d *document) details(r *Results, section, workload string) {
	columns := []tableColumn{medianOf("Messages a second", rate), rangeOf(rate)}
	if best, _ := (goal{rivals: r.column(section, workload, (*Row).isPeer), of: rate}).bestRival(); best != nil {
		ratio := func(s Sample) float64 { return s.Rate / best.median(rate) }
		columns = append(columns, medianOf("Ratio to "+best.System.Name, ratio))
	}
	columns = append(columns, medianOf("p50 ms", p50), medianOf("p99 ms", p99))
	if section == Latency {
		columns = []tableColumn{
			medianOf("p50 ms", p50), medianOf("p99 ms", p99), rangeOf(p99), medianOf("Messages a second", rate),
		}
	}
	columns = append(columns, medianOf("Memory MB", peakMB),
		medianOf("Server CPU µs a message", serverMicros), medianOf("Load CPU µs a message", loadMicros))
	if section == Idle {
		columns = []tableColumn{
			medianOf("Resident MB", residentMB),
			medianOf("% of a core", corePercent),
			medianOf("Seconds to ready", readySeconds),
		}
	}
	head := []string{"System", "Rounds"}
	for _, column := range columns {
		head = append(head, column.head)
	}
	var lines [][]string
	for _, row := range r.column(section, workload, (*Row).measured) {
		line := []string{label(row), fmt.Sprint(len(row.Samples))}
		for _, column := range columns {
			line = append(line, column.text(row))
		}
		lines = append(lines, line)
	}
	heading := fmt.Sprintf("## %s: %s\n\n%s.", capitalized(section), workload, capitalized(traffic(workload)))
	d.table(heading, head, lines)
}
