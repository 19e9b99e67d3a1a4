package kafkatest

import (
	"encoding/binary"
	"io"
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/server"
)

func TestProduceAndFetchCheckEachTopic(t *testing.T) {
	r := startData(t, 1, func(config *server.Config) { config.Token = "the-admins-secret-for-this-test" })
	r.putLog("out", client.LogSettings{})
	allow := api.Allow{Publish: []string{"t"}, Consume: []string{"out"}}
	token, err := r.native().Token("worker").Put(r.ctx, client.TokenSettings{Allow: allow})
	r.must(err)
	r.connect(11, 12, kgo.SASL(plain.Auth{User: "worker", Pass: token.Secret}.AsMechanism()))

	produce, fetch := dataProduce("t", dataText("v")), dataFetch("out", 0)
	for _, name := range []string{"out", "missing"} {
		produce.Topics = append(produce.Topics, dataProduce(name, dataText("v")).Topics...)
	}
	for _, name := range []string{"t", "missing"} {
		fetch.Topics = append(fetch.Topics, dataFetch(name, 0).Topics...)
	}
	produced := ask[*kmsg.ProduceResponse](r.rig, r.client, produce)
	fetched := ask[*kmsg.FetchResponse](r.rig, r.client, fetch)
	for i, want := range []*kerr.Error{nil, kerr.TopicAuthorizationFailed, kerr.TopicAuthorizationFailed} {
		r.wantCode("producing to "+produce.Topics[i].Topic, produced.Topics[i].Partitions[0].ErrorCode, want)
		r.wantCode("fetching from "+fetch.Topics[i].Topic, fetched.Topics[i].Partitions[0].ErrorCode, want)
	}
}

// franz-go replaces a request's acks with its own, so this test writes to a socket.
func TestProduceAnswersAsItsAcksSay(t *testing.T) {
	r := startData(t, 1)
	conn, err := net.Dial("tcp", r.KafkaAddress())
	r.must(err)
	defer conn.Close()
	deadline, _ := r.ctx.Deadline()
	r.must(conn.SetDeadline(deadline))
	send := func(topic string, acks int16) {
		request := dataProduce(topic, dataText("v"))
		request.Version, request.Acks = 8, acks
		_, err := conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, request, int32(acks)))
		r.must(err)
	}
	receive := func(acks int16) kmsg.ProduceResponseTopicPartition {
		var head struct{ Size, ID int32 }
		r.must(binary.Read(conn, binary.BigEndian, &head))
		body := make([]byte, head.Size-4)
		_, err := io.ReadFull(conn, body)
		r.must(err)
		response := kmsg.ProduceResponse{Version: 8}
		r.must(response.ReadFrom(body))
		if head.ID != int32(acks) {
			t.Fatalf("the request with acks=%d was answered", head.ID)
		}
		return response.Topics[0].Partitions[0]
	}

	send("t", 0)
	send("t", 2)
	send("t", 1)
	r.wantCode("acks=2", receive(2).ErrorCode, kerr.InvalidRequiredAcks)
	if result := receive(1); result.BaseOffset != 1 {
		t.Errorf("the result is %+v", result)
	}
	send("missing", 0)
	if rest, err := io.ReadAll(conn); len(rest) > 0 || err != nil {
		t.Errorf("after a failure with acks=0 the connection has %q, %v", rest, err)
	}
}
