package apitest

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/core"
)

func TestANATSConnectionDoesNotWaitBehindAnothersBacklog(t *testing.T) {
	// A connection may have half of IntakeReplies waiting for their sync, so the rest stay in its backlog. The messages
	// are small so that the store keeps room: if both connections waited for that, either could win it.
	const count = core.IntakeReplies / 8 * 5
	d := new(disk)
	c := onlyProtocol(t, overREST, d.install)
	c.do("logs.put", "a", "")
	flood, other, resume := c.nats(), c.nats(), d.stall(c.world)
	for range count {
		c.must(flood.PublishRequest("tandem.logs.publish.a", "unheard", []byte("0")))
	}
	c.must(flood.FlushTimeout(maxWait))
	answer := c.beginNATS(other, &nats.Msg{Subject: "tandem.logs.publish.a", Data: []byte("1")})

	// A connection's requests start in order, so the publish has its offset once the request behind it has started.
	c.beginNATS(other, &nats.Msg{Subject: "tandem.logs.get.a"})
	c.eventually("the other connection's requests have started", func() bool {
		for _, op := range c.server.Operations() {
			if op.Name == "logs.get" {
				return op.Calls() > 0
			}
		}
		return false
	})
	resume()
	if offset := answer().ok().at("offset").Int(); offset >= count {
		t.Errorf("the publish was stored at %d, behind all of the other connection's", offset)
	}
	c.request(flood, "tandem.logs.get.a", "", nil).shows("stats.messages", fmt.Sprint(count+1))
}

func TestANATSConnectionThatFloodsLeavesRoomForOthers(t *testing.T) {
	const size, room = 10_000, 2 << 20
	d := new(disk)
	c := onlyProtocol(t, overREST, d.install, withLimits(func(l *core.Limits) { l.InFlightBytes = room }))
	c.do("logs.put", "a", "")
	flood, resume := c.nats(), d.stall(c.world)
	publish := &nats.Msg{Subject: "tandem.logs.publish.a", Reply: "unheard", Data: []byte(strings.Repeat("x", size))}
	for range (2*core.StagedBytes + 2*room) / size {
		c.must(flood.PublishMsg(publish))
	}
	c.must(flood.FlushTimeout(maxWait))
	other := c.nats()
	answer := c.beginNATS(other, publish)
	c.must(other.FlushTimeout(maxWait))
	resume()
	answer().ok()
	if c.count(`tandem_errors_total{door="nats",kind="busy"}`) == 0 {
		t.Error("the flood was never refused")
	}
}

func TestEachNATSConnectionKeepsItsOrderAcrossKindsOfMessage(t *testing.T) {
	if *throughFollower {
		t.Skip("through a follower, a captured message can overtake a request")
	}
	const connections, count = 3, 1500
	c := onlyProtocol(t, overREST)
	c.captureIntoLog(`{"subjects":["in"]}`)
	var conns []*nats.Conn
	for range connections {
		conns = append(conns, c.nats())
	}
	for i := range count {
		for n, conn := range conns {
			// Runs of each kind grow longer, past the window of captured messages.
			kind := i / (1 + i/100*i/50) % 3
			subject := []string{"in", "tandem.logs.publish.l", "tandem.exchanges.publish.x"}[kind]
			inbox := []string{"", "", "unheard"}[kind]
			c.must(
				conn.PublishMsg(
					&nats.Msg{Subject: subject, Reply: inbox, Data: fmt.Appendf(nil, `{"from":%d,"n":%d}`, n, i)}),
			)
		}
	}
	for n, conn := range conns {
		c.captured(conn).shows(fmt.Sprintf("messages.#(value.from==%d)#.value.n", n), counting(0, count))
	}
}

func TestMoreSubjectsThanNATSLetsAConnectionSubscribeToAreCaptured(t *testing.T) {
	const exchanges = core.NATSSubscriptions/core.CapturedSubjects + 2
	c := onlyProtocol(t, overSocket)
	var answers []func() reply
	for x := range exchanges {
		subjects := listOf(core.CapturedSubjects, func(i int) string { return fmt.Sprintf(`"s%d.%d"`, x, i) })
		answers = append(answers, c.begin("exchanges.put", fmt.Sprint("x", x), `{"ack":true,"subjects":`+subjects+`}`))
	}
	for _, answer := range answers {
		answer().ok()
	}
	conn := c.nats()
	for _, x := range []int{0, exchanges / 2, exchanges - 1} {
		c.request(conn, fmt.Sprintf("s%d.255", x), "1", nil).shows("stream", fmt.Sprintf(`"x%d"`, x))
		c.do("exchanges.get", fmt.Sprint("x", x), "").shows("stats.published", "1")
	}
}

func TestExchangesShareACapturedSubjectUntilTheLastLetsGo(t *testing.T) {
	c := onlyProtocol(t, overREST)
	conn := c.nats()
	c.makeAll("logs", "l")
	for _, name := range []string{"a", "b"} {
		c.do("exchanges.put", name, `{"subjects":["in"]}`)
		c.bind(name, "l", `{"to":{"log":"l"}}`)
	}
	c.must(conn.Publish("in", []byte("1")))
	c.captured(conn).values("[1,1]")
	c.do("exchanges.delete", "a", "")
	c.must(conn.Publish("in", []byte("2")))
	c.captured(conn).values("[1,1,2]")
	c.do("exchanges.patch", "b", `{"subjects":[]}`)
	if _, err := conn.Request("in", nil, maxWait); !errors.Is(err, nats.ErrNoResponders) {
		t.Errorf("a request to a subject that nothing captures gave %v", err)
	}
}

func TestANATSClientThatReadsGetsMoreThanTheBuffersHold(t *testing.T) {
	const count, size = 40, 3 << 20
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", "")
	c.do("logs.publish", "a", textOf(size))
	conn := c.nats()
	answers, err := conn.SubscribeSync(nats.NewInbox())
	c.must(err)
	c.must(answers.SetPendingLimits(-1, -1))
	for i := range count {
		c.must(
			conn.PublishRequest([]string{"tandem.logs.read.a", "tandem.logs.next.a"}[i%2], answers.Subject,
				[]byte(`{"max":1}`)),
		)
	}
	for range count {
		if got := c.nextMsg(answers).Data; len(got) < size {
			t.Fatalf("got %s", got)
		}
	}
}

func TestANATSClientThatDoesNotReadHasFewAnswersLoaded(t *testing.T) {
	const count, size = 60, 3 << 20
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", "")
	c.do("logs.publish", "a", textOf(size))
	c.wire(c.server.NATSURL(),
		"CONNECT {\"verbose\":false}\r\nSUB in 1\r\n"+strings.Repeat("PUB tandem.logs.read.a in 0\r\n\r\n", count))
	c.eventually("its answers pile up", func() bool { return c.count("tandem_nats_buffered_bytes") > 0 })
	if answer := c.request(c.nats(), "tandem.logs.read.a", "", nil).ok(); len(answer.json) < size {
		t.Errorf("another client got %s", answer.json)
	}
	if held := c.count("tandem_nats_buffered_bytes") + c.count("tandem_memory_reserved_bytes"); held > count*size/4 {
		t.Errorf("%d bytes are held", held)
	}
}

func TestAnExchangeThatIsDeletedAsIdleStopsCapturing(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.do("exchanges.put", "brief", `{"subjects":["a"],"idle_timeout":"1m"}`)
	c.do("exchanges.put", "lasting", `{"subjects":["b"],"ack":true}`)
	c.eventually("it is deleted", func() bool {
		c.clock.Advance(time.Minute)
		return c.try("exchanges.get", "brief", "").failed()
	})
	conn := c.nats()
	c.eventually("its subject has no responders", func() bool {
		_, err := conn.Request("a", nil, 50*time.Millisecond)
		return errors.Is(err, nats.ErrNoResponders)
	})
	c.request(conn, "b", "1", nil).shows("stream", `"lasting"`)
}
