package apitest

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestMaxBytesNeverTakesALogsNewestMessage(t *testing.T) {
	large := quoted(strings.Repeat("x", 2000))
	anyProtocol(t, func(c *caller) {
		for _, partitions := range []int{1, 3} {
			name := fmt.Sprint("a", partitions)
			c.do("logs.put", name, fmt.Sprintf(`{"max_bytes":1000,"partitions":%d}`, partitions))
			c.fill("logs", name, 0, 5)
			c.clock.Advance(time.Second)
			c.do("logs.publish", name, `{"partition":0,"value":`+large+`}`)
			c.tidy()
			c.contents("logs", name).values(`[` + large + `]`)

			c.clock.Advance(time.Second)
			c.do("logs.publish", name, fmt.Sprintf(`{"partition":%d,"value":7}`, partitions-1))
			c.tidy()
			c.contents("logs", name).values(`[7]`)
		}
	})
}

func TestMaxBytesKeepsTheLastOfEachPartitionOfTheNewestBatch(t *testing.T) {
	large := quoted(strings.Repeat("x", 2000))
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "a", `{"max_bytes":1000,"partitions":2}`)
		c.do("logs.batch", "a",
			`{"messages":[{"partition":1,"value":1},{"partition":1,"value":2},{"partition":0,"value":`+large+`}]}`)
		c.tidy()
		c.do("logs.read", "a", `{"partition":0}`).values(`[` + large + `]`)
		c.do("logs.read", "a", `{"partition":1}`).values(`[2]`)
	})
}

func TestDropOldestNeverTakesAQueuesNewestMessage(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.queue(`{"max_messages":1,"overflow":"drop_oldest"}`, 1)
		leased := c.contents("queues", "q")
		c.fill("queues", "q", 2, 2)
		c.peek("all").values(`[1,3]`)
		c.do("queues.ack", "q", leased.receipts())

		c.do("queues.publish", "q", `{"value":4,"delay":"1h"}`)
		c.do("queues.publish", "q", `{"value":5,"delay":"1m"}`)
		c.peek("all").values(`[5]`)
		c.do("queues.patch", "q", `{"max_bytes":1}`)
		c.peek("all").values(`[5]`)
	})
}
