package server

import (
	"fmt"
	"net"
	"strconv"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/gateway/kafka"
	"github.com/tandem-mq/tandem/gateway/monitor"
)

func newKafkaProtocol(s *Server) protocol {
	options := kafka.Options{AutoCreate: !s.config.KafkaNoAutoCreate, TLS: s.tls, Advertise: s.advertisedKafka()}
	if node, ok := s.backend.(*clusterNode); ok {
		options.Cluster = node.identify
	}
	return kafka.New(s.gateway, options)
}

// advertisedKafka returns the address that every client is told to reach this server at. It is empty unless the
// configuration has a name or an address for that: each client is then told the one that it has reached.
func (s *Server) advertisedKafka() string {
	host, _, _ := net.SplitHostPort(s.config.Kafka)
	if s.config.KafkaAdvertise != "" || host == "" || net.ParseIP(host) != nil {
		return s.config.KafkaAdvertise
	}
	return s.kafkaAt(host)
}

// announcedKafka returns the address that the other nodes of a cluster give their clients for this one. A node that
// listens on every interface assumes that clients reach it at the host where its peers do.
func (s *Server) announcedKafka() string {
	if s.KafkaAddress() == "" {
		return ""
	}
	if advertised := s.advertisedKafka(); advertised != "" {
		return advertised
	}
	for _, address := range []string{s.KafkaAddress(), s.config.Cluster.Advertise, s.config.Cluster.Address} {
		if host, _, _ := net.SplitHostPort(address); !isWildcard(host) {
			return s.kafkaAt(host)
		}
	}
	s.config.Logger.Warn("the other nodes cannot tell Kafka's clients where this one is, " +
		"so those may not find it in a failover; give --kafka-advertise")
	return ""
}

// kafkaAt joins a host to the port that is open for Kafka's clients.
func (s *Server) kafkaAt(host string) string {
	_, port, _ := net.SplitHostPort(s.KafkaAddress())
	return net.JoinHostPort(host, port)
}

// KafkaAddress returns the host and port where Kafka's clients connect, or "" if they are not served.
func (s *Server) KafkaAddress() string {
	if address := s.addresses[monitor.Kafka]; address != nil {
		return address.String()
	}
	return ""
}

func (c Config) checkKafka() error {
	if c.KafkaAdvertise == "" {
		return nil
	}
	host, port, _ := net.SplitHostPort(c.KafkaAdvertise)
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 || isWildcard(host) {
		return fmt.Errorf("--kafka-advertise: %s is not an address that clients can connect to; "+
			"write it as HOST:PORT, such as broker.example.com:9092", core.Quote(c.KafkaAdvertise))
	}
	return nil
}

// isWildcard reports whether a host stands for every interface.
func isWildcard(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }
