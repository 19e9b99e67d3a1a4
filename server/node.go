package server

import (
	"runtime/metrics"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// describe is the answer to node.get.
func (s *Server) describe() *api.Node {
	space := s.bridge.Store.Space()
	node := &api.Node{
		Version: core.Version(), Started: s.started, State: api.NodeOK, Memory: ownMemory(),
		SyncMS: float64(s.syncs.Average().Microseconds()) / 1000,
		Disk:   api.Disk{Total: space.Total, Free: space.Free, Used: space.Used, MinFree: space.MinFree},
	}
	if space.Full {
		node.State = api.NodeDiskFull
	}
	return node
}

func ownMemory() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}
