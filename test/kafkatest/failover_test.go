package kafkatest

import (
	"fmt"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/tandem-mq/tandem/internal/porttest"
	"github.com/tandem-mq/tandem/server"
	"github.com/tandem-mq/tandem/server/servertest"
)

func TestEveryNodeNamesTheLeaderAndAClientThatKnewOnlyThatOneOutlivesIt(t *testing.T) {
	t.Parallel()
	cluster := servertest.StartCluster(t, withKafka, withSASLAdmin)
	leader := newRig(t, cluster.Leader())
	clusterIDs := map[string]bool{}
	for _, node := range cluster.Nodes {
		w := newRig(t, node).dialWire()
		w.logIn(saslAdminSecret)
		got := wireAsk[*kmsg.MetadataResponse](w, &kmsg.MetadataRequest{Version: 12})
		clusterIDs[*got.ClusterID] = true
		addresses := map[int32]string{}
		for _, broker := range got.Brokers {
			addresses[broker.NodeID] = net.JoinHostPort(broker.Host, fmt.Sprint(broker.Port))
		}
		if len(addresses) != 3 || addresses[got.ControllerID] != leader.KafkaAddress() || len(clusterIDs) != 1 {
			t.Fatalf("got %+v, want the leader at %s and one of the ids %v", got, leader.KafkaAddress(), clusterIDs)
		}
	}

	cl := leader.kafka(
		kgo.SASL(plain.Auth{User: "anybody", Pass: saslAdminSecret}.AsMechanism()),
		kgo.AllowAutoTopicCreation(), kgo.DefaultProduceTopic("orders"), kgo.ConsumeTopics("orders"),
		kgo.MetadataMinAge(50*time.Millisecond), // only so that the test does not wait for five seconds
	)
	const records = 20
	for offset := range int64(records) {
		if offset == records/2 {
			leader.must(leader.Close())
		}
		record, err := cl.ProduceSync(leader.ctx, kgo.StringRecord(strconv.FormatInt(offset, 10))).First()
		leader.must(err)
		if record.Offset != offset {
			t.Fatalf("record %d is at offset %d", offset, record.Offset)
		}
	}
	for next := 0; next < records; {
		fetches := cl.PollFetches(leader.ctx)
		leader.must(fetches.Err())
		for _, record := range fetches.Records() {
			if string(record.Value) != strconv.Itoa(next) {
				t.Fatalf("got %q, want %d", record.Value, next)
			}
			next++
		}
	}
}

func TestANodeWithoutALeaderDoesNotCallATokenWrong(t *testing.T) {
	t.Parallel()
	peers := []string{porttest.Reserve(t), porttest.Reserve(t), porttest.Reserve(t)}
	r := start(t, withSASLAdmin, func(config *server.Config) {
		config.Cluster = &server.Cluster{Node: "n1", Address: peers[0], Peers: peers, Secret: "the cluster's secret"}
	})
	w := r.dialWire()
	wireAsk[*kmsg.SASLHandshakeResponse](w, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
	w.send(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("\x00\x00one that it has not heard of")})
	w.expectClosed()
}
