package apitest

import (
	"fmt"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"
)

// subscribe opens a socket with one subscription, whose ref is 1.
func (w *world) subscribe(request string) *socket {
	w.Helper()
	s := w.socket()
	s.ask(with(with(request, "op", `"subscribe"`), "ref", "1")).has(`{"ref":1,"result":{}}`)
	return s
}

// take gathers exactly count messages from the next frames, however they are split, and the last frame's "next".
func (s *socket) take(count int) reply {
	s.Helper()
	var messages []gjson.Result
	var frame reply
	for len(messages) < count {
		frame = s.next().ok().shows("sub", "1")
		messages = append(messages, frame.at("messages").Array()...)
	}
	if len(messages) > count {
		s.Fatalf("got %d messages, want %d", len(messages), count)
	}
	all := batchOf(count, func(i int) string { return messages[i].Raw })
	return reply{t: s.T, json: with(all, "next", quoted(frame.at("next").Str))}
}

// isQuiet checks that no frame comes before the answer to a new request.
func (s *socket) isQuiet() {
	s.Helper()
	s.ask(`{"ref":"quiet","op":"logs.list"}`).shows("ref", `"quiet"`)
}

func TestALogSubscriptionReplaysThenGoesLiveWithNoGap(t *testing.T) {
	const stored, live = 12_000, 1000
	c := onlyProtocol(t, overNATS)
	c.do("logs.put", "a", "")
	c.fill("logs", "a", 0, stored/2)
	c.fill("logs", "a", stored/2, stored/2)
	var s *socket
	for i := range live {
		c.begin("logs.publish", "a", fmt.Sprintf(`{"value":%d}`, stored+i))
		if i == live/4 {
			s = c.subscribe(`{"log":"a","from":"earliest"}`)
		}
	}
	got := s.take(stored + live).values(counting(0, stored+live))
	c.fill("logs", "a", 7, 2)
	s.take(2).values(`[7,8]`)
	c.subscribe(with(got.nextRead(), "log", `"a"`)).take(2).values(`[7,8]`)
}

func TestALogSubscriptionStartsWhereItIsTold(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", `{"partitions":2}`)
	c.fill("logs", "a", 0, 6)
	latest, one := c.subscribe(`{"log":"a","from":"latest"}`), c.subscribe(`{"log":"a","partition":1,"from":2}`)
	c.do("logs.patch", "a", `{"partitions":3}`)
	c.do("logs.publish", "a", `{"partition":2,"value":6}`)
	c.do("logs.publish", "a", `{"partition":1,"value":7}`)
	latest.take(2).shows("messages.#(partition==2).value", "6").shows("messages.#(partition==1).value", "7")
	one.take(2).values(`[5,7]`)

	s := c.socket()
	s.ask(`{"ref":1,"op":"subscribe","log":"a","partition":0,"from":99}`).fails("offset_out_of_range").shows("ref", "1")
	s.ask(`{"ref":1,"op":"subscribe","log":"absent"}`).fails("not_found")
	s.ask(`{"ref":1,"op":"subscribe","queue":"absent"}`).fails("not_found")
	s.ask(`{"ref":1,"op":"subscribe","log":"a","from":"latest"}`).ok()
	s.ask(`{"ref":1,"op":"subscribe","log":"a"}`).fails("conflict")
}

func TestAQueueSubscriptionHoldsAtMostItsPrefetch(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.queue("", 10)
	single := c.subscribe(`{"queue":"q"}`)
	single.take(1).values(`[1]`)
	s := c.subscribe(`{"queue":"q","prefetch":3}`)
	got := s.take(3).values(`[2,3,4]`)
	c.counts(`{"ready":6,"leased":4,"consumers":2}`)
	c.do("queues.ack", "q", got.receipts(0, 1))
	s.take(2).values(`[5,6]`)
	c.do("queues.nack", "q", got.receipts(2))
	s.take(1).values(`[7]`)
	c.counts(`{"ready":3,"leased":4,"delayed":1}`)
	s.isQuiet()
	single.isQuiet()
}

func TestASubscriptionsLeaseRunsOutLikeAnyOther(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.queue("", 1)
	s := c.subscribe(`{"queue":"q","lease":"5s"}`)
	first := s.take(1)
	c.clock.Advance(5 * time.Second)
	second := s.take(1).has(`{"messages":[{"seq":1,"attempt":2}]}`)
	const ack = `"op":"queues.ack","name":"q",`
	s.ask("{" + ack + first.receipts()[1:]).fails("stale_receipt")
	s.ask("{"+ack+second.receipts()[1:]).shows("result.done", "1")
}

func TestAnEndedSubscriptionsMessagesAreReadyAtOnce(t *testing.T) {
	t.Parallel()
	for way, end := range map[string]func(*socket){
		"close":       func(s *socket) { s.must(s.conn.Close(websocket.StatusNormalClosure, "")) },
		"drop":        func(s *socket) { s.must(s.conn.CloseNow()) },
		"unsubscribe": func(s *socket) { s.ask(`{"ref":2,"op":"unsubscribe","sub":1}`).has(`{"ref":2,"result":{}}`) },
	} {
		t.Run(way, func(t *testing.T) {
			c := onlyProtocol(t, overREST)
			c.queue("", 3)
			s := c.subscribe(`{"queue":"q","prefetch":5}`)
			c.do("queues.ack", "q", s.take(3).receipts(1))
			successor := c.subscribe(`{"queue":"q","prefetch":5}`)
			end(s)
			successor.take(2).has(`{"messages":[{"seq":1,"attempt":2},{"seq":3,"attempt":2}]}`)
			c.counts(`{"consumers":1}`)
		})
	}
}

func TestNothingFollowsAnUnsubscribeAndItsRefIsFree(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", "")
	s := c.subscribe(`{"log":"a"}`)
	s.ask(`{"ref":2,"op":"unsubscribe","sub":1}`).ok().shows("ref", "2")
	c.fill("logs", "a", 0, 1)
	s.ask(`{"ref":3,"op":"unsubscribe","sub":1}`).fails("not_found").shows("ref", "3")
	s.send(`{"ref":1,"op":"subscribe","log":"a","from":"latest"}`)
	s.send(`{"ref":4,"op":"unsubscribe","sub":1}`)
	s.send(`{"ref":1,"op":"subscribe","log":"a"}`)
	for _, ref := range []string{"1", "4", "1"} {
		s.next().ok().shows("ref", ref)
	}
	s.take(1).values(`[0]`)
}

func TestDeletionEndsASubscriptionWithAnError(t *testing.T) {
	c := onlyProtocol(t, overREST)
	for _, kind := range []string{"log", "queue"} {
		c.do(kind+"s.put", "a", "")
		c.fill(kind+"s", "a", 0, 1)
		s := c.subscribe(with("", kind, `"a"`))
		s.take(1)
		c.do(kind+"s.delete", "a", "")
		c.do(kind+"s.put", "a", "")
		c.fill(kind+"s", "a", 1, 2)
		s.next().fails("not_found", "deleted").shows("sub", "1")
		s.isQuiet()
	}
}

func TestAPatternSubscriptionSharesItsPrefetchAndOutlivesAQueue(t *testing.T) {
	c := onlyProtocol(t, overREST)
	s := c.subscribe(`{"queue":"jobs.*","prefetch":2}`)
	for _, name := range []string{"mail", "jobs.a", "jobs.b"} {
		c.do("queues.put", name, "")
	}
	c.fill("queues", "mail", 1, 2)
	c.fill("queues", "jobs.a", 1, 2)
	got := s.take(2).shows("messages.#.queue", `["jobs.a","jobs.a"]`)
	c.fill("queues", "jobs.b", 1, 2)
	c.do("queues.ack", "jobs.*", got.receipts(0))
	s.take(1).has(`{"messages":[{"queue":"jobs.b","seq":1}]}`)
	c.do("queues.delete", "jobs.a", "")
	s.take(1).has(`{"messages":[{"queue":"jobs.b","seq":2}]}`)
}
