package main

import (
	"github.com/tandem-mq/tandem/bench"
	"github.com/tandem-mq/tandem/cmd/peerbench/internal/report"
	"github.com/tandem-mq/tandem/cmd/peerbench/internal/system"
)

// cell is what runs on one fresh start of a system: one workload, or an append and its replay.
type cell struct {
	section   string
	system    system.System
	workloads []string
}

// plan lists every cell. Cells that are compared run next to each other, so that they see the same noise.
func plan(storedMegabytes int) (cells []cell) {
	add := func(section string, workloads []string, systems ...system.System) {
		for _, s := range systems {
			cells = append(cells, cell{section, s, workloads})
		}
	}
	log, queue, single := []string{bench.Append, bench.Replay}, []string{bench.Queue}, []string{bench.Single}
	add(report.Throughput, log, system.Tandem, system.TandemJSON,
		system.JetStream, system.JetStreamSynced, system.Redis, system.RabbitStream, system.Floor)
	add(report.Throughput, queue, system.Tandem, system.TandemJSON,
		system.JetStream, system.JetStreamSynced, system.Redis, system.Quorum, system.Floor)
	add(report.Throughput, single, system.Tandem, system.TandemJSON, system.TandemNATS, system.TandemWebSocket,
		system.JetStream, system.JetStreamSynced, system.Redis, system.Quorum, system.RabbitStream, system.Floor)
	add(report.Kafka, log, system.TandemKafka, system.Kfake, system.TandemKafkaSnappy, system.KfakeSnappy, system.Floor)
	add(report.Kafka, single, system.TandemKafka, system.Kfake)
	add(report.Latency, []string{bench.Steady}, system.Tandem, system.TandemHousekeeping,
		system.JetStreamSynced, system.Redis, system.Quorum)
	add(report.Filter, queue, system.Tandem, system.TandemBinding, system.TandemFiltered)
	add(report.Scaling, log, system.Partitions(10, false), system.Partitions(100, false),
		system.Partitions(10, true), system.Partitions(100, true))
	add(report.Scaling, queue, system.Queues(10), system.Queues(100), system.Subscribers(100), system.Subscribers(1000),
		system.Stored(storedMegabytes), system.Stored(10*storedMegabytes))
	add(report.Idle, []string{report.Idle}, system.Tandem)
	add(report.Cluster, queue, system.TandemCluster, system.JetStreamCluster)
	return cells
}

// newResults has a row for all that could be measured, so that a goal can tell what it lacks.
func newResults(cells []cell) *report.Results {
	results := &report.Results{}
	for _, c := range cells {
		for _, workload := range c.workloads {
			results.Rows = append(results.Rows, &report.Row{Section: c.section, System: c.system, Workload: workload})
		}
	}
	return results
}
