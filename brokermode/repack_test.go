package brokermode_test

import (
	"bytes"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

func TestADeliveryOnItsWayFollowsItsRepackedBatch(t *testing.T) {
	r := newQueueRig(t)
	r.put("q", `{}`)
	var messages []core.Message
	for i := range 200 {
		messages = append(messages, core.Message{Body: bytes.Repeat([]byte{byte(i + 1)}, 1000)})
	}
	r.must(r.publish("q", messages...))
	var ack []api.Receipt
	for _, d := range r.receive("q", api.ReceiveRequest{Max: 197}) {
		ack = append(ack, d.Receipt)
	}
	onItsWay := r.engine.Receive(&api.ReceiveRequest{Target: api.Target{Name: "q"}, Max: 3, Ack: ack})
	r.reclaim()
	snapshot := r.store.Snapshot()
	defer snapshot.Close()
	if use, err := snapshot.Use(1); err != nil || use.References != 0 {
		t.Fatalf("the batch was not repacked: %+v, %v", use, err)
	}
	answer, err := onItsWay.Finish(t.Context())
	r.must(err)
	delivered := deliveriesOf(&answer.Messages)
	r.wantSeqs(delivered, 198, 199, 200)
	for _, d := range delivered {
		if !bytes.Equal(d.Body, messages[d.Seq-1].Body) || d.Attempt != 1 {
			t.Errorf("seq %d is message %d, at attempt %d", d.Seq, d.Body[0], d.Attempt)
		}
	}
}
