package kafka

import "net"

// broker is a node as Kafka's clients see it.
type broker struct {
	id   int32
	host string
	port int32
}

// brokers lists the nodes that serve Kafka. leader is the one to name as the leader of every partition, the
// coordinator of everything and the controller. STUB(front)
func (s *session) brokers() (all []broker, leader broker) {
	local := s.conn.LocalAddr().(*net.TCPAddr)
	leader = broker{id: 1, host: local.IP.String(), port: int32(local.Port)}
	return []broker{leader}, leader
}

// clusterID is the same on all nodes. STUB(front)
func (s *session) clusterID() string { return "tandem" }
