package apitest

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats.go"
)

// getsBack checks that the queue "q" has those values ready, at their first attempt, and empties it.
func (c *caller) getsBack(first, count int) {
	c.Helper()
	c.eventually("they are ready again",
		func() bool { return c.do("queues.get", "q", "").at("stats.ready").Int() == int64(count) })
	got := c.contents("queues", "q").values(counting(first, count))
	got.shows("messages.#.attempt", listOf(count, func(int) string { return "1" }))
	c.do("queues.ack", "q", got.receipts())
}

func (c *caller) keepsWhatReachesNobody() {
	conn := c.nats()
	// A request behind it on the same connection shows that a receive has been processed.
	send := func(operation, inbox string) {
		c.must(conn.PublishRequest("tandem.queues."+operation+".q", inbox, []byte(`{"max":5}`)))
		c.request(conn, "tandem.queues.get.q", "", nil).ok()
	}
	c.do("queues.put", "q", "")
	for _, settings := range []string{`{"subjects":[]}`, `{"subjects":[">"]}`, `{"subjects":["*.*","*.>"]}`} {
		c.do("exchanges.put", "x", settings)
		for _, inbox := range []string{nats.NewInbox(), "replies.mine", "tandem.nobody"} {
			for _, operation := range []string{"next", "receive"} {
				c.fill("queues", "q", 1, 5)
				send(operation, inbox)
				c.getsBack(1, 5)
			}
			c.fill("queues", "q", 1, 5)
			once, err := conn.SubscribeSync(inbox)
			c.must(err)
			c.must(once.AutoUnsubscribe(1))
			send("next", inbox)
			got := c.nextMsg(once)
			c.isMsg(got, "1")
			c.getsBack(2, 4)
			c.request(conn, got.Reply, "", nil).shows("done", "1")
		}
	}
}

func TestMessagesThatReachNobodyAreReadyAgain(t *testing.T) {
	onlyProtocol(t, overREST).keepsWhatReachesNobody()
}

func TestMessagesThatReachNobodyOnAFollowerAreReadyAgain(t *testing.T) {
	n := startNodes(t, 3)
	n.at(n.Follower()).dial(overREST).keepsWhatReachesNobody()
}

func TestAnInboxIsHeardByAWildcardOrThroughAnotherConnection(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.queue("", 4)
	c.do("exchanges.put", "x", `{"subjects":[">"]}`)
	for i, subject := range []string{"a.replies", "*.replies"} {
		sub := c.listen(subject)
		c.must(c.nats().PublishRequest("tandem.queues.next.q", "a.replies", []byte(`{"max":2}`)))
		c.isMsg(c.nextMsg(sub), fmt.Sprint(2*i+1))
		c.isMsg(c.nextMsg(sub), fmt.Sprint(2*i+2))
		c.must(sub.Unsubscribe())
	}
}

func TestAStatusMessageIsNoAck(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.queue("", 1)
	conn := c.nats()
	got := c.nextOf(conn, "queues.next.q", "", 1)[0]
	c.requestRaw(got.Reply, "NATS/1.0 503\r\n\r\n", "").fails("invalid", "status")
	c.counts(`{"leased":1}`)
	c.request(conn, got.Reply, "", nats.Header{"Status": {"done"}}).shows("done", "1")
}
