package apitest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/client"
)

func TestEscapedNamesWorkWhereverNamesDo(t *testing.T) {
	longest := client.EscapeName("jobs." + strings.Repeat("@", 250))
	eachProtocol(t, func(c *caller) {
		for i, name := range []string{client.EscapeName("jobs..celery@host.*"), longest} {
			for _, kind := range []string{"logs", "queues", "exchanges"} {
				c.makeAll(kind, name)
			}
			c.bind(name, name, `{"to":{"log":`+quoted(name)+`}}`)
			c.do("feeds.put", name, `{"log":`+quoted(name)+`,"to":{"queue":`+quoted(name)+`}}`)
			c.grant(name, `{"view":[`+quoted(name)+`]}`)
			c.do("exchanges.publish", name, `{"value":1}`)
			c.restart()

			worker := c.withNew(fmt.Sprint("worker", i), `{"consume":["jobs.#"]}`)
			worker.do("groups.poll", name, `{"group":`+quoted(name)+`,"member":"m"}`).values(`[1]`)
			c.eventually("the feed has moved it", func() bool {
				return c.do("queues.get", name, "").at("stats.ready").Int() == 1
			})
			received := worker.contents("queues", "jobs.#").shows("messages.0.queue", quoted(name))
			worker.do("queues.ack", name, received.receipts())
		}
		c.withNew("one", `{"view":[`+quoted(longest)+`]}`).do("logs.list", "", "").
			shows("items.#.name", "["+quoted(longest)+"]")
		c.try("logs.put", "a~2ab", "").fails("invalid", `spelled "a~2Ab"`)
	}, withToken)
}

func TestAQueueWithTheLongestNameIsAckedOverNATSAndMeasured(t *testing.T) {
	name := client.EscapeName(strings.Repeat("@", 255))
	c := onlyProtocol(t, overNATS)
	c.makeAll("queues", name)
	c.fill("queues", name, 0, 1)
	conn := c.nats()
	message := c.nextOf(conn, "queues.next."+name, "", 1)[0]
	c.request(conn, message.Reply, "+ACK", nil).has(`{"done":1}`)
	if got := c.metric(`tandem_queue_acked_total{queue="` + name + `"}`); got != "1" {
		t.Errorf("the metric is %q", got)
	}
}
