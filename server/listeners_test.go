package server

import (
	"bytes"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/gateway/monitor"
)

func TestAnotherBrokersProtocolIsServedWhereItIsNamedOrElseAtItsUsualAddress(t *testing.T) {
	for _, test := range []struct {
		given     string
		openUsual bool
		want      string
	}{
		{"", false, ""}, {"", true, "usual"}, {"named", false, "named"}, {"named", true, "named"}, {Off, true, ""},
	} {
		spec, isServed := foreignProtocol{given: test.given, usual: "usual"}.spec(test.openUsual)
		if !isServed {
			spec.address = ""
		}
		if spec.address != test.want || spec.optional != (test.want == "usual") {
			t.Errorf("%+v: got %+v, served: %t", test, spec, isServed)
		}
	}
}

func TestATakenAddressIsSkippedOnlyIfNobodyAskedForIt(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	var log bytes.Buffer
	config := Config{Data: t.TempDir(), HTTP: "127.0.0.1:0", NATS: "127.0.0.1:0", Kafka: taken.Addr().String()}
	if _, err := Start(config); err == nil || !strings.Contains(err.Error(), "choose another with --kafka") {
		t.Errorf("a named address: %v", err)
	}

	config.Kafka = ""
	config.Logger = slog.New(slog.NewTextHandler(&log, nil))
	kafka := config.foreignProtocols()[0]
	kafka.usual = taken.Addr().String()
	spec, _ := kafka.spec(true)
	s := newServer(config.withDefaults())
	if err := s.start(append(config.protocols(), spec)); err != nil {
		t.Error(err)
	}
	if len(s.Listeners()) != 0 || s.connectionsOf(monitor.Kafka) != 0 {
		t.Errorf("it listens at %v", s.Listeners())
	}
	if err := s.Close(); err != nil || !strings.Contains(log.String(), "Kafka's clients are not served") {
		t.Errorf("got %v and the log %s", err, &log)
	}
}

func TestTheUsualAddressIsOpenOnBothLoopbacks(t *testing.T) {
	probe, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip("this machine has no IPv6")
	}
	_ = probe.Close()
	s := newServer(Config{}.withDefaults())
	defer s.Close()
	spec, _ := foreignProtocol{label: monitor.Kafka, usual: "127.0.0.1:0"}.spec(true)
	ports, err := s.openPorts([]protocolSpec{spec})
	if err != nil {
		t.Fatal(err)
	}
	_, port, _ := net.SplitHostPort(s.KafkaAddress())
	for _, host := range []string{"::1", "127.0.0.1"} {
		dialled, dialErr := net.Dial("tcp", net.JoinHostPort(host, port))
		if dialErr != nil {
			t.Fatal(dialErr)
		}
		accepted, err := ports[monitor.Kafka].Accept()
		if err != nil || accepted.RemoteAddr().String() != dialled.LocalAddr().String() {
			t.Fatalf("%s: %v", host, err)
		}
		_, _ = dialled.Close(), accepted.Close()
	}
}

func TestANodeAnnouncesAnAddressThatClientsCanReachOrNone(t *testing.T) {
	for _, test := range []struct{ kafka, advertise, cluster, clusterAdvertise, want string }{
		{"10.0.0.1:9092", "", ":6222", "", "10.0.0.1:9092"},
		{":9092", "public:19092", "10.0.0.1:6222", "", "public:19092"},
		{"0.0.0.0:9092", "", "10.0.0.1:6222", "", "10.0.0.1:9092"},
		{"[::]:9092", "", ":6222", "n1:6222", "n1:9092"},
		{":9092", "", "0.0.0.0:6222", "", ""},
	} {
		cluster := &Cluster{Address: test.cluster, Advertise: test.clusterAdvertise}
		s := newServer(Config{Kafka: test.kafka, KafkaAdvertise: test.advertise, Cluster: cluster}.withDefaults())
		s.addresses[monitor.Kafka], _ = net.ResolveTCPAddr("tcp", test.kafka)
		if got := s.announcedKafka(); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestKafkaBeyondLoopbackNeedsAToken(t *testing.T) {
	for _, address := range []string{":9092", "0.0.0.0:9092", "[::]:9092", "broker.example:9092"} {
		config := Config{Data: t.TempDir(), HTTP: "127.0.0.1:0", NATS: "127.0.0.1:0", Kafka: address}
		if err := config.withDefaults().check(); err == nil || !strings.Contains(err.Error(), "give --token") {
			t.Errorf("%s: %v", address, err)
		}
	}
}
