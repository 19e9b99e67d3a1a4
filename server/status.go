package server

import (
	"runtime/metrics"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway/monitor"
	"github.com/tandem-mq/tandem/internal/memory"
)

// describe answers the operation node.get.
func (s *Server) describe() *api.Node {
	space := s.backend.space()
	node := &api.Node{
		Version: core.Version(), Started: s.started, State: api.NodeOK, Memory: processMemory(),
		SyncMS: float64(s.syncs.Average().Microseconds()) / 1000,
		Disk:   api.Disk{Total: space.Total, Free: space.Free, Used: space.Used, MinFree: space.MinFree},
	}
	node.Connections = api.Connections{
		HTTP:      s.protocols[monitor.REST].Connections(),
		WebSocket: s.protocols[monitor.WebSocket].Connections(),
		NATS:      s.protocols[monitor.NATS].Connections(),
		Kafka:     s.connectionsOf(monitor.Kafka),
	}

	if !s.backend.hasLeader() {
		node.State = api.NodeNoLeader
	} else if space.Full {
		node.State = api.NodeDiskFull
	}
	return node
}

// report adds the metrics that are computed when they are scraped, as opposed to counted as things happen.
func (s *Server) report(scrape *monitor.Scrape) error {
	node := s.describe()
	diskFull := s.backend.space().Full
	scrape.Gauge("build_info", "Always 1; the label has the version.", 1, "version", node.Version)
	scrape.Gauge("disk_full", "1 while publishes are refused for want of disk space.", oneIf(diskFull))
	scrape.Gauge("disk_free_bytes", "Free space under the data folder.", float64(node.Disk.Free))
	scrape.Gauge("disk_min_free_bytes", "The free space below which publishes are refused.", float64(node.Disk.MinFree))
	scrape.Gauge("disk_used_bytes", "The size of the data folder.", float64(node.Disk.Used))

	for label, p := range s.protocols {
		scrape.Gauge("connections", "Open connections.", float64(p.Connections()), "door", string(label))
		if r, ok := p.(reporter); ok {
			r.Report(scrape)
		}
	}

	load := s.gateway.Load
	scrape.Gauge("subscriptions", "Open WebSocket subscriptions.", float64(load.Subscriptions.Used()))
	scrape.Gauge("waiting_calls", "Long polls under way.", float64(load.Waiting.Used()))
	scrape.Gauge("request_bytes", "The size of the requests that have arrived and are not yet answered.",
		float64(load.Requests.Used()))
	scrape.Gauge("answer_bytes", "The size of the large answers that are being written or wait to be.",
		float64(load.Answers.Bytes()))
	scrape.Gauge("nats_buffered_bytes",
		"What NATS clients have yet to read, and the large messages that they are sending.",
		float64(s.nats.BufferedBytes()))

	s.reportMemory(scrape)
	for _, op := range s.Operations() {
		scrape.Counter("requests_total", "Well-formed requests, of all protocols.", op.Calls(), "operation", op.Name)
	}
	return s.backend.report(scrape)
}

func (s *Server) reportMemory(scrape *monitor.Scrape) {
	var reserved int64
	for pool := range memory.Pools {
		used := s.memory.Used(pool)
		reserved += used
		scrape.Gauge("memory_pool_bytes", "The reserved memory, by what it is for.",
			float64(used), "pool", pool.String())
	}
	scrape.Gauge("memory_reserved_bytes", "The memory that is reserved for work in progress.", float64(reserved))
	scrape.Gauge("memory_budget_bytes", "The memory that may be reserved.", float64(s.memory.Limit()))
}

// oneIf turns a condition into the value of a gauge.
func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

// processMemory returns the bytes that the Go runtime holds and has not given back to the system.
func processMemory() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}
