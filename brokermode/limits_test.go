package brokermode_test

import (
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

func TestDropOldestSparesOnlyTheNewestMessage(t *testing.T) {
	r := newQueueRig(t)
	r.put("q", `{"overflow":"drop_oldest"}`)
	r.must(r.publish("q", core.Message{}, core.Message{Priority: 1}))
	r.wantSeqs(r.receive("q", api.ReceiveRequest{}), 2)
	r.put("q", `{"overflow":"drop_oldest","max_messages":1}`)
	r.wantSeqs(r.peek("q", api.PeekRequest{}), 2)

	r.must(r.publish("q", core.Message{}))
	r.tick()
	r.wantSeqs(r.peek("q", api.PeekRequest{}), 2, 3)
}
