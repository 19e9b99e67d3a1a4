package transport

import (
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// JetStream wants limits. The stream is bounded by its trimming, and nothing is kept in memory.
const (
	journalStoreBytes  = 1 << 50
	journalMemoryBytes = 1 << 20
	removalTimeout     = 5 * time.Second
)

// namelessPrefix comes before the id of a node that has not been up since this one started. No real name has a dot.
const namelessPrefix = "unknown."

// Stream is this node's copy of a replicated stream.
type Stream struct {
	Metadata map[string]string
	// First and Last are sequence numbers. First is past Last if it is empty.
	First, Last, Bytes uint64
	// Nodes are those that should hold a copy.
	Nodes []string
	// Current is how many other nodes have synced all that is committed. Only the stream's leader knows.
	Current int
}

// Inner is the account that only the cluster's nodes are in.
func (s *Server) Inner() *Account { return s.inner }

// Stream returns nil if this node has no copy.
func (s *Server) Stream(name string) *Stream {
	info, err := s.nats.Jsz(&server.JSzOptions{Account: journalAccount, Accounts: true, Streams: true, Config: true})
	if err != nil {
		return nil
	}
	for _, account := range info.AccountDetails {
		for _, found := range account.Streams {
			if found.Name != name || found.Config == nil {
				continue
			}
			stream := &Stream{Metadata: found.Config.Metadata, First: max(found.State.FirstSeq, 1), Last: found.State.LastSeq, Bytes: found.State.Bytes}
			if found.Cluster != nil {
				for _, peer := range found.Cluster.Replicas {
					if strings.Contains(peer.Name, " ") {
						peer.Name = namelessPrefix + peer.Peer
					}
					stream.Nodes = append(stream.Nodes, peer.Name)
					if peer.Current {
						stream.Current++
					}
				}
			}
			return stream
		}
	}
	return nil
}

// LeadsStream is no lease: a leader that is cut off takes many seconds to notice.
func (s *Server) LeadsStream(name string) bool {
	return s.nats.JetStreamIsStreamLeader(journalAccount, name)
}

// StepDown hands the stream to another node, if this one leads it.
func (s *Server) StepDown(name string) {
	if s.LeadsStream(name) {
		_ = s.nats.JetStreamStepdownStream(journalAccount, name) // it fails if there is no stream to lead
	}
}

// StopJetStream leaves the rest of the server running.
func (s *Server) StopJetStream() error { return s.nats.ShutdownJetStream() }

// ResetJetStream deletes this node's copy of every stream, and has it fetch them again.
func (s *Server) ResetJetStream() error {
	if err := s.StopJetStream(); err != nil {
		return err
	}
	if err := s.cluster.wipe(); err != nil {
		return err
	}
	return s.RestartJetStream()
}

// RunsJetStream is false once that has been stopped, or has stopped by itself.
func (s *Server) RunsJetStream() bool { return s.nats.JetStreamEnabled() }

// RestartJetStream has it go on from its files, unless they are damaged, whether it runs or not.
func (s *Server) RestartJetStream() error {
	if err := s.StopJetStream(); err != nil {
		return err
	}
	return s.cluster.startMending(s.log.logger, func() error {
		if err := s.cluster.checkRaftLogs(); err != nil {
			return err
		}
		err := s.nats.EnableJetStream(&server.JetStreamConfig{StoreDir: s.cluster.Dir, MaxStore: journalStoreBytes, MaxMemory: journalMemoryBytes, SyncAlways: true})
		if err != nil {
			// Half started, it would pass for running, and nobody would try again.
			return errors.Join(s.cluster.startError(err), s.StopJetStream())
		}
		return nil
	})
}

// RemoveNode has JetStream forget a node, and give its copies to another.
func (s *Server) RemoveNode(name string) error {
	conn, err := s.system.Connect(nats.Name("tandem-removal"))
	if err != nil {
		return err
	}
	defer conn.Close()
	removal := server.JSApiMetaServerRemoveRequest{Server: name}
	if id, nameless := strings.CutPrefix(name, namelessPrefix); nameless {
		removal = server.JSApiMetaServerRemoveRequest{Peer: id}
	}
	request, _ := json.Marshal(removal)
	reply, err := conn.Request(server.JSApiRemoveServer, request, removalTimeout)
	if err != nil {
		return err
	}
	var answer server.JSApiMetaServerRemoveResponse
	if err := json.Unmarshal(reply.Data, &answer); err != nil {
		return err
	}
	return answer.ToError()
}
