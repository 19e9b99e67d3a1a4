package apitest

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tandem-mq/tandem/core"
)

func TestStockPublishAndRequestWork(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "orders.eu", "")
	conn := c.nats()
	c.must(conn.Publish("tandem.logs.publish.orders.eu", []byte("hello")))
	answer, err := conn.Request("tandem.logs.publish.orders.eu", []byte(`{"a":1}`), maxWait)
	c.must(err)
	reply{t: t, json: string(answer.Data)}.has(`{"stream":"orders.eu","seq":2,"partition":0,"offset":1}`)
	c.request(conn, "tandem.logs.publish.orders.eu", "123",
		nats.Header{"Content-Type": {"text/plain"}, "Tandem-Key": {"k"}, "Tag": {"a", "b"}}).
		ok()
	c.contents("logs", "orders.eu").
		has(`{"messages":[{"text":"hello"},{"value":{"a":1}},{"text":"123","key":"k","headers":{"Tag":"a, b"}}]}`)
}

func TestAWrongSubjectGetsAnError(t *testing.T) {
	c := onlyProtocol(t, overREST)
	conn := c.nats()
	for subject, word := range map[string]string{
		"tandem.logs": "unknown operation", "tandem.logs.pubish.a": `did you mean "logs.publish"`,
		"tandem.queues.nxt.a": `did you mean "queues.next"`,
		"tandem.logs.publish": "name", "tandem.logs.list.a": "no name", "tandem.ack.nonsense.q": "receipt",
	} {
		c.request(conn, subject, "", nil).fails("invalid", word)
	}
}

func TestOtherSubjectsAreOrdinaryNATS(t *testing.T) {
	c := onlyProtocol(t, overREST)
	service := c.nats()
	_, err := service.Subscribe("echo.*", func(request *nats.Msg) { _ = request.Respond(request.Data) })
	c.must(err)
	c.must(service.Flush())
	c.request(c.nats(), "echo.1", `{"a":1}`, nil).has(`{"a":1}`)
	if _, err := c.nats().Request("nobody", nil, maxWait); !errors.Is(err, nats.ErrNoResponders) {
		t.Errorf("a request to nobody gave %v", err)
	}
}

func TestStockJetStreamPublishWorks(t *testing.T) {
	const count = 500
	c := onlyProtocol(t, overREST)
	js, err := jetstream.New(c.nats(), jetstream.WithDefaultTimeout(maxWait))
	c.must(err)
	for _, kind := range bothKinds() {
		subject := "tandem." + kind + ".publish.a"
		c.do(kind+".put", "a", "")
		for _, duplicate := range []bool{false, true} {
			ack, err := js.Publish(t.Context(), subject, []byte("0"), jetstream.WithMsgID("x"),
				jetstream.WithExpectStream("a"))
			c.must(err)
			if *ack != (jetstream.PubAck{Stream: "a", Sequence: 1, Duplicate: duplicate}) {
				t.Errorf("%s answered %+v", subject, ack)
			}
		}
		futures := make([]jetstream.PubAckFuture, 2*count)
		for i := range futures {
			futures[i], err = js.PublishAsync(subject, fmt.Append(nil, i/2+1), jetstream.WithMsgID(fmt.Sprint(i/2)))
			c.must(err)
		}
		for i, future := range futures {
			select {
			case err := <-future.Err():
				t.Fatal(err)
			case ack := <-future.Ok():
				if ack.Sequence != uint64(i/2+2) || ack.Duplicate != (i%2 == 1) {
					t.Fatalf("publish %d answered %+v", i, ack)
				}
			}
		}
		c.contents(kind, "a").values(counting(0, count+1)).shows("messages.0.id", `"x"`).lacks("messages.0.headers")
	}
}

func TestAJetStreamPublishHearsOfAFailure(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", "")
	js, err := jetstream.New(c.nats(), jetstream.WithDefaultTimeout(maxWait))
	c.must(err)
	_, missing := js.Publish(t.Context(), "tandem.logs.publish.absent", nil)
	_, elsewhere := js.Publish(t.Context(), "tandem.logs.publish.a", nil, jetstream.WithExpectStream("b"))
	_, unchecked := js.Publish(t.Context(), "tandem.logs.publish.a", nil, jetstream.WithExpectLastMsgID("x"))
	for err, code := range map[error]int{missing: 404, elsewhere: 400, unchecked: 400} {
		failure, ok := errors.AsType[*jetstream.APIError](err)
		if !ok || failure.Code != code || failure.Description == "" {
			t.Errorf("got %v, want an API error with code %d", err, code)
		}
	}
	c.contents("logs", "a").values(`[]`)
}

func TestABurstOfPlainPublishesIsStoredWholeAndInOrder(t *testing.T) {
	const count = 200_000
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", "")
	conn := c.nats()
	body := func(i int) string { return fmt.Sprintf("m%099d", i) }
	for i := range count {
		c.must(conn.Publish("tandem.logs.publish.a", []byte(body(i))))
	}
	c.request(conn, "tandem.logs.get.a", "", nil).shows("stats.messages", fmt.Sprint(count))
	read := 0
	for from := ""; read < count; {
		page := c.try("logs.read", "a", with(from, "max", "10000")).shows("messages.#", "10000")
		for _, text := range page.at("messages.#.text").Array() {
			if text.Str != body(read) {
				t.Fatalf("message %d is %s", read, text)
			}
			read++
		}
		from = page.nextRead()
	}
}

func TestAPlainPublishThatFailsIsLogged(t *testing.T) {
	c := onlyProtocol(t, overREST)
	conn := c.nats()
	for range 3 {
		c.must(conn.Publish("tandem.logs.publish.absent", nil))
	}
	c.request(conn, "tandem.logs.list", "", nil).ok()
	c.must(c.server.Close())
	if !c.log.contains("total=3") || !c.log.contains("absent") {
		t.Error("the log does not count three losses with their cause")
	}
}

func TestOverloadRefusesRequestsAndCountsWhatItDrops(t *testing.T) {
	const size = 4 << 20
	count := (core.DefaultLimits().InFlightBytes+2*core.StagedBytes)/size + 4
	d := new(disk)
	c := onlyProtocol(t, overREST, d.install)
	c.do("logs.put", "a", "")
	conn, resume := c.nats(), d.stall(c.world)
	publish := &nats.Msg{
		Subject: "tandem.logs.publish.a",
		Data:    []byte(strings.Repeat("x", size)),
		Header:  nats.Header{"Content-Type": {"application/octet-stream"}},
	}
	for range count {
		c.must(conn.PublishMsg(publish))
	}
	c.beginNATS(conn, publish)().fails("busy")
	resume()
	c.restart()
	stored := int(c.do("logs.get", "a", "").at("stats.messages").Int())
	if !c.log.contains(fmt.Sprintf("total=%d ", count-stored)) {
		t.Errorf("%d of %d are stored, and the log does not count the rest", stored, count)
	}
}
