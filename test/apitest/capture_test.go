package apitest

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/nats-io/nats.go"
)

// listen subscribes a stock client of its own.
func (w *world) listen(subject string) *nats.Subscription {
	w.Helper()
	conn := w.nats()
	sub, err := conn.SubscribeSync(subject)
	w.must(err)
	w.must(conn.Flush())
	return sub
}

// captureIntoLog has the exchange "x" put all that it takes in the log "l".
func (c *caller) captureIntoLog(settings string) {
	c.Helper()
	c.fanOut(settings)
	c.makeAll("logs", "l")
	c.bind("x", "l", `{"to":{"log":"l"}}`)
}

// captured reads the log "l" behind all that conn has sent.
func (c *caller) captured(conn *nats.Conn) reply {
	c.Helper()
	return c.request(conn, "tandem.logs.read.l", `{"max":10000}`, nil).ok()
}

func TestCaptureTakesEachMessageOnceAndInOrder(t *testing.T) {
	const count = 600
	anyProtocol(t, func(c *caller) {
		c.captureIntoLog(`{"subjects":["order.*","order.>","*.paid","order.*"]}`)
		for round := range 2 {
			conn := c.nats()
			for i := range count {
				c.must(
					conn.Publish([]string{"order.paid", "order.eu.new", "bill.paid"}[i%3],
						[]byte(strconv.Itoa(round*count+i))),
				)
				c.must(conn.Publish("bill.new", nil))
			}
			c.captured(conn).values(counting(0, (round+1)*count)).shows("messages.1.route", `"order.eu.new"`)
			c.restart()
		}
		c.do("exchanges.patch", "x", `{"subjects":[]}`)
		conn := c.nats()
		c.must(conn.Publish("order.paid", nil))
		c.captured(conn).shows("messages.#", fmt.Sprint(2*count))
	})
}

func TestWideningACaptureLosesNothingOnItsWay(t *testing.T) {
	const steps, each = 12, 400
	c := onlyProtocol(t, overREST)
	c.captureIntoLog(`{"subjects":["a.a.a.a.a.a.a.a.a.a.a.a.a.a"]}`)
	conn, subject := c.nats(), "a.a.a.a.a.a.a.a.a.a.a.a.a.a"
	for step := range steps {
		// The protocol takes the change behind the first half, while the second is on its way.
		var changed func() reply
		for i := range each {
			c.must(conn.Publish(subject, []byte(strconv.Itoa(step*each+i))))
			if i == 0 {
				changed = c.beginNATS(
					conn,
					&nats.Msg{
						Subject: "tandem.exchanges.patch.x",
						Data:    fmt.Appendf(nil, `{"subjects":["%s>"]}`, subject[:2*(steps-step)]),
					},
				)
			}
		}
		changed().ok()
	}
	c.captured(conn).values(counting(0, steps*each))
}

func TestCaptureAnswersOnlyWithAck(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.captureIntoLog(`{"subjects":["ask"]}`)
	conn := c.nats()
	silent := c.inbox(conn,
		&nats.Msg{Subject: "ask", Data: []byte("1"), Header: nats.Header{"tandem-route": {"mine"}, "Tag": {"t"}}})
	c.captured(conn).
		has(`{"messages":[{"value":1,"route":"ask","headers":{"Tag":"t"},"reply_to":` + quoted(silent.Subject) + `}]}`)
	if pending, _, _ := silent.Pending(); pending > 0 {
		t.Error("the request was answered")
	}
	c.do("exchanges.patch", "x", `{"ack":true}`)
	for _, duplicate := range []string{"", "true"} {
		c.request(conn, "ask", "2", nats.Header{nats.MsgIdHdr: {"m"}}).
			has(`{"stream":"x","routed":[{"log":"l","offset":1}]}`).
			shows("duplicate", duplicate)
	}
	c.request(conn, "ask", "3", nats.Header{"Tandem-Priority": {"high"}}).fails("invalid", "priority")
	c.captured(conn).values(`[1,2]`).lacks("messages.1.reply_to")
}

func TestCaptureLeavesOutReservedSubjectsAndItsOwnOutput(t *testing.T) {
	c := onlyProtocol(t, overREST)
	refusals := map[string]string{
		"tandem.>": "reserved", "_INBOX.a": "reserved", "$JS.>": "reserved",
		"a.>.b": "at the end", "a b": "words", "": "words",
	}
	for subject, word := range refusals {
		c.try("exchanges.put", "x", `{"subjects":[`+quoted(subject)+`]}`).fails("invalid", "subjects", word)
	}
	c.captureIntoLog(`{"subjects":[">"]}`)
	c.bind("x", "out", `{"to":{"subject":"out"}}`)
	out, conn := c.listen("out"), c.nats()
	for i, subject := range []string{"_INBOX.a", "$X.a", "in"} {
		c.must(conn.Publish(subject, []byte(strconv.Itoa(i))))
	}
	if sent := c.nextMsg(out); string(sent.Data) != "2" {
		t.Errorf("the subject got %s", sent.Data)
	}
	c.captured(conn).values(`[2]`)
}
