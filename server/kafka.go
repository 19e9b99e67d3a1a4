package server

import (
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
