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
	return kafka.New(s.gateway, kafka.Options{AutoCreate: !s.config.KafkaNoAutoCreate})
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
