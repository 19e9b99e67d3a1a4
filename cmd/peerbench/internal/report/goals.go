package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/bench"
	"github.com/tandem-mq/tandem/cmd/peerbench/internal/system"
)

// goal bounds a figure of one row: as a ratio to the best of its rivals or, without rivals, in its unit.
type goal struct {
	text    string
	subject *Row
	rivals  []*Row
	of      figure
	// bound is the least allowed, or with ceiling the most.
	bound   float64
	ceiling bool
	unit    string
}

func goals(r *Results) (all []goal) {
	among := func(systems ...system.System) func(*Row) bool {
		return func(row *Row) bool {
			return slices.ContainsFunc(systems, func(s system.System) bool { return s.Name == row.System.Name })
		}
	}
	faster := func(text, section string, subject system.System, workload string, bound float64, rival func(*Row) bool) {
		all = append(all, goal{
			text:    text,
			subject: r.Find(section, subject.Name, workload),
			rivals:  r.column(section, workload, rival),
			of:      rate,
			bound:   bound,
		})
	}
	faster("Go client: append", Throughput, system.Tandem, bench.Append, 1.5, (*Row).isPeer)
	faster("Go client: replay", Throughput, system.Tandem, bench.Replay, 3, (*Row).isPeer)
	faster("Go client: queue", Throughput, system.Tandem, bench.Queue, 2.5, (*Row).isPeer)
	faster("Single publishes over NATS", Throughput, system.TandemNATS, bench.Single, 1.25, (*Row).isPeer)
	faster("Single publishes over WebSocket", Throughput, system.TandemWebSocket, bench.Single, 1.25, (*Row).isPeer)
	faster("Single publishes over REST", Throughput, system.TandemJSON, bench.Single, 0.8, (*Row).isFloor)
	for _, workload := range []string{bench.Append, bench.Replay, bench.Queue} {
		faster("JSON routes: "+workload, Throughput, system.TandemJSON, workload, 1,
			among(system.JetStream, system.JetStreamSynced, system.Redis))
	}
	faster("Kafka's protocol: append", Kafka, system.TandemKafka, bench.Append, 0.8, among(system.Kfake))
	faster("Kafka's protocol: replay", Kafka, system.TandemKafka, bench.Replay, 0.9, among(system.Kfake))
	faster("Kafka's protocol: single publishes", Kafka, system.TandemKafka, bench.Single, 0.8, among(system.Kfake))
	sooner := func(text string, subject system.System) {
		all = append(all, goal{
			text:    text,
			subject: r.Find(Latency, subject.Name, bench.Steady),
			rivals:  r.column(Latency, bench.Steady, (*Row).isPeer),
			of:      p99,
			bound:   1,
			ceiling: true,
		})
	}
	sooner("Delivery p99 at a steady rate", system.Tandem)
	sooner("Delivery p99 during retention and compaction", system.TandemHousekeeping)
	faster("A body filter on a binding", Filter, system.TandemFiltered, bench.Queue, 0.5,
		among(system.Tandem, system.TandemBinding))
	for _, workload := range bench.Workloads() {
		// Each system of this section is followed by the same one at ten times the size.
		for pair := range slices.Chunk(r.column(Scaling, workload, (*Row).isTandem), 2) {
			text := fmt.Sprintf("Ten times as much, %s: %s", pair[1].System.Name, workload)
			faster(text, Scaling, pair[1].System, workload, 0.8, among(pair[0].System))
		}
	}
	idle := r.Find(Idle, system.Tandem.Name, Idle)
	all = append(all,
		goal{text: "Idle: memory", subject: idle, of: residentMB, bound: 50, ceiling: true, unit: " MB"},
		goal{text: "Idle: share of a core", subject: idle, of: corePercent, bound: 1, ceiling: true, unit: "%"},
		goal{text: "Time to ready", subject: idle, of: readySeconds, bound: 0.3, ceiling: true, unit: " s"})
	faster("Three nodes: queue", Cluster, system.TandemCluster, bench.Queue, 2, (*Row).isPeer)
	return all
}

// evaluate returns the goal's line of the table, or nil if its subject was not run.
func (g goal) evaluate() []string {
	if g.subject == nil || len(g.subject.Samples) == 0 && !g.subject.Failed {
		return nil
	}
	unit, direction := cmp.Or(g.unit, "x"), "at least"
	if g.ceiling {
		direction = "at most"
	}
	line := func(measured, against, verdict string) []string {
		return []string{g.text, fmt.Sprint(direction, " ", g.bound, unit), measured, against, verdict}
	}
	if g.subject.Failed {
		return line("", "", "**failed**")
	}
	value, against := g.subject.median(g.of), ""
	best, absent := g.bestRival()
	if best != nil {
		value, against = value/best.median(g.of), best.System.Name
	} else if g.unit == "" {
		return line("", "", "not measured")
	}
	verdict := "met"
	if g.ceiling && value > g.bound || !g.ceiling && value < g.bound {
		verdict = "**missed**"
	}
	if len(absent) > 0 {
		verdict += ", without " + strings.Join(absent, ", ")
	}
	return line(number(value)+unit, against, verdict)
}

func (g goal) bestRival() (best *Row, absent []string) {
	for _, rival := range g.rivals {
		if !rival.measured() {
			absent = append(absent, rival.System.Name)
		} else if best == nil || g.ceiling == (rival.median(g.of) < best.median(g.of)) {
			best = rival
		}
	}
	return best, absent
}
