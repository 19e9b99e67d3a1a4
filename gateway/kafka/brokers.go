package kafka

import (
	"crypto/tls"
	"encoding/base64"
	"hash/fnv"
	"net"
	"strconv"

	"github.com/tandem-mq/tandem/core/api"
)

// loneBrokerID is the id of a server that is not part of a cluster.
const loneBrokerID = 1

// broker is a node as Kafka's clients see it.
type broker struct {
	id   int32
	host string
	port int32
}

// brokers lists the nodes that serve Kafka. leader is the one to name as the leader of every partition, the
// coordinator of everything and the controller.
func (s *session) brokers() (all []broker, leader broker) {
	self := s.ownBroker()
	if s.protocol.options.Cluster == nil {
		return []broker{self}, self
	}
	_, view := s.protocol.options.Cluster()
	return listBrokers(view, self, s.protocol.options.Advertise != "")
}

// listBrokers is brokers for a cluster's node. Any node serves any request, so naming the leader only saves a hop, and
// the node names itself whenever the client may not reach the leader.
func listBrokers(view *api.Cluster, self broker, isAdvertised bool) (all []broker, leader broker) {
	self.id = brokerID(view.Node)
	leader = self
	mayNameOther := isAdvertised || !isOnOtherNetwork(view, self)
	for _, node := range view.Nodes {
		if node.Name == view.Node {
			all = append(all, self)
			continue
		}
		other := brokerAt(brokerID(node.Name), node.Kafka)
		// Nodes that each listen on their own machine's loopback announce the same address.
		isElsewhere := other.host != "" && (other.host != self.host || other.port != self.port)
		// Without a leader, it may be this node that is cut off, and the client had better try those that seem down.
		mayBeUp := node.Role != api.RoleDown || view.Leader == ""
		if !isElsewhere || !mayBeUp {
			continue
		}
		all = append(all, other)
		if node.Name == view.Leader && mayNameOther {
			leader = other
		}
	}
	return all, leader
}

// isOnOtherNetwork reports whether the client has reached this node at another IP address than the one that it
// announces. It then may have no route to those that the others announce.
func isOnOtherNetwork(view *api.Cluster, reached broker) bool {
	for _, node := range view.Nodes {
		if node.Name == view.Node {
			announced, used := net.ParseIP(brokerAt(0, node.Kafka).host), net.ParseIP(reached.host)
			return announced != nil && used != nil && !announced.Equal(used)
		}
	}
	return false
}

// ownBroker describes this node to this client. A port on every interface is described by the address that the client
// has reached, which is known to work. Under TLS the name that it asked for is better, since the certificate has that.
func (s *session) ownBroker() broker {
	if advertised := s.protocol.options.Advertise; advertised != "" {
		return brokerAt(loneBrokerID, advertised)
	}
	self := brokerAt(loneBrokerID, s.protocol.port.Addr().String())
	if net.ParseIP(self.host).IsUnspecified() {
		self = brokerAt(loneBrokerID, s.conn.LocalAddr().String())
	}
	if secure, ok := s.conn.(*tls.Conn); ok {
		if name := secure.ConnectionState().ServerName; name != "" {
			self.host = name
		}
	}
	return self
}

// brokerAt returns a broker without a host if the address is empty.
func brokerAt(id int32, address string) broker {
	host, port, _ := net.SplitHostPort(address)
	number, _ := strconv.ParseUint(port, 10, 16)
	return broker{id: id, host: host, port: int32(number)}
}

// brokerID depends on nothing but the name, so it stays the same while other nodes come and go. It is in the lower
// half of the range, since Java's client numbers its connections to coordinators down from the top.
func brokerID(node string) int32 {
	const ids = 1_000_000_000
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(node))
	return int32(hash.Sum32() % ids)
}

// clusterID is the same on all nodes. It has the form of Kafka's, which is that of a topic's id.
func (s *session) clusterID() string {
	var journal uint64
	if s.protocol.options.Cluster != nil {
		journal, _ = s.protocol.options.Cluster()
	}
	id := topicID(journal)
	return base64.RawURLEncoding.EncodeToString(id[:])
}
