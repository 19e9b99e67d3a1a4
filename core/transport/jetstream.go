package transport

import (
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// JetStream requires limits, but these are not meant to be reached: the stream is bounded by being trimmed, and
// nothing is stored in memory.
const (
	journalStoreBytes  = 1 << 50
	journalMemoryBytes = 1 << 20
)

const removalTimeout = 5 * time.Second

// namelessPrefix and a peer's id stand in for the name of a node that has not been up since this one started, and
// whose name JetStream therefore does not know. No real name has a dot.
const namelessPrefix = "unknown."

// Stream is this node's copy of a replicated stream.
type Stream struct {
	// Metadata is from the stream's configuration.
	Metadata map[string]string
	// First and Last are sequence numbers, and First is past Last if the stream is empty. Bytes is its size.
	First, Last, Bytes uint64
	// Nodes are those that should hold a copy.
	Nodes []string
	// Current is how many other nodes have synced all that is committed. Only the stream's leader knows.
	Current int
}

// Inner returns the account for traffic between the cluster's nodes. No client can enter it.
func (s *Server) Inner() *Account { return s.internal }

// Stream describes this node's copy of a stream. It returns nil if there is none.
func (s *Server) Stream(name string) *Stream {
	info, err := s.nats.Jsz(&server.JSzOptions{Account: journalAccount, Accounts: true, Streams: true, Config: true})
	if err != nil {
		return nil
	}
	for _, account := range info.AccountDetails {
		for _, found := range account.Streams {
			if found.Name == name && found.Config != nil {
				return describeStream(&found)
			}
		}
	}
	return nil
}

func describeStream(detail *server.StreamDetail) *Stream {
	stream := &Stream{
		Metadata: detail.Config.Metadata,
		First:    max(detail.State.FirstSeq, 1),
		Last:     detail.State.LastSeq,
		Bytes:    detail.State.Bytes,
	}
	if detail.Cluster == nil {
		return stream
	}
	for _, peer := range detail.Cluster.Replicas {
		// In place of a name that it does not know, JetStream gives a sentence.
		if strings.Contains(peer.Name, " ") {
			peer.Name = namelessPrefix + peer.Peer
		}
		stream.Nodes = append(stream.Nodes, peer.Name)
		if peer.Current {
			stream.Current++
		}
	}
	return stream
}

// LeadsStream reports whether this node believes that it leads a stream. That is no guarantee: a leader that is cut
// off from the others takes many seconds to notice.
func (s *Server) LeadsStream(name string) bool {
	return s.nats.JetStreamIsStreamLeader(journalAccount, name)
}

// StepDown hands the stream to another node, if this one leads it.
func (s *Server) StepDown(name string) {
	if s.LeadsStream(name) {
		_ = s.nats.JetStreamStepdownStream(journalAccount, name) // it fails if there is no stream to lead
	}
}

// StopJetStream stops JetStream, and leaves the rest of the server running.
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

// RunsJetStream reports whether JetStream is running. It may have been stopped, or have stopped by itself.
func (s *Server) RunsJetStream() bool { return s.nats.JetStreamEnabled() }

// RestartJetStream starts JetStream afresh, whether it is running or not. It keeps its files, unless they are
// damaged.
func (s *Server) RestartJetStream() error {
	if err := s.StopJetStream(); err != nil {
		return err
	}
	return s.cluster.startOrRepair(s.log.logger, func() error {
		if err := s.cluster.checkRaftLogs(); err != nil {
			return err
		}
		err := s.nats.EnableJetStream(&server.JetStreamConfig{
			StoreDir: s.cluster.Dir, MaxStore: journalStoreBytes, MaxMemory: journalMemoryBytes, SyncAlways: true,
		})
		if err != nil {
			// Left half started, it would seem to be running, and nobody would try again.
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
