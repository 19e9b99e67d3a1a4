package apitest

import (
	"fmt"
	"net/url"
	"testing"
	"time"
)

func TestAKeyGoesWhereKafkaPutsIt(t *testing.T) {
	keys := []string{"21", "foobar", "abc", "", "user-7", "café"}
	anyProtocol(t, func(c *caller) {
		placements := map[string][]int{
			"3": {0, 0, 0, 0, 2, 0}, "10": {0, 6, 7, 1, 4, 4}, "12": {0, 6, 3, 9, 8, 6},
		}
		for partitions, want := range placements {
			c.do("logs.put", partitions, with("", "partitions", partitions))
			message := func(i int) string { return with(`{"value":1}`, "key", quoted(keys[i])) }
			batch := c.do("logs.batch", partitions, batchOf(len(keys), message))
			for i := range keys {
				batch.shows(fmt.Sprintf("results.%d.partition", i), fmt.Sprint(want[i]))
				c.do("logs.publish", partitions, message(i)).shows("partition", fmt.Sprint(want[i]))
			}
		}
		c.do("logs.publish", "12", `{"key":"foobar","partition":11,"value":1}`).has(`{"partition":11,"offset":0}`)
		c.try("logs.publish", "12", `{"partition":12,"value":1}`).fails("invalid", "0 to 11")
	})
}

func TestKeylessMessagesAreSpreadEvenly(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "a", `{"partitions":4}`)
		for range 8 {
			c.do("logs.publish", "a", `{"value":1}`)
		}
		c.do("logs.get", "a", "").shows("stats.partitions.#.latest", `[2,2,2,2]`)
		for _, size := range []int{3, 3, 10, 1, 103} {
			c.fill("logs", "a", 0, size)
		}
		c.do("logs.get", "a", "").shows("stats.partitions.#.latest", `[32,32,32,32]`).shows("stats.messages", "128")
	})
}

func TestAReadStartsAtAnOffsetOrAnEnd(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "a", "")
		c.do("logs.read", "a", "").has(`{"messages":[],"more":false}`)
		c.fill("logs", "a", 0, 150)
		for _, body := range []string{"", `{"from":"earliest"}`, `{"from":0}`} {
			c.do("logs.read", "a", body).
				values(counting(0, 100)).
				shows("messages.#.offset", counting(0, 100)).
				shows("more", "true")
		}
		c.do("logs.read", "a", `{"from":148}`).values(`[148,149]`).shows("more", "false").lacks("messages.0.receipt")
		c.do("logs.read", "a", `{"from":"7","max":2}`).values(`[7,8]`)
		c.do("logs.read", "a", `{"from":150}`).values(`[]`)
		for _, outside := range []string{`{"from":151}`, `{"from":-1}`} {
			c.try("logs.read", "a", outside).fails("offset_out_of_range").has(`{"error":{"earliest":0,"latest":150}}`)
		}
		c.try("logs.read", "a", `{"from":"yesterday"}`).fails("invalid", "earliest", "latest")
		end := c.do("logs.read", "a", `{"from":"latest"}`).values(`[]`)
		c.fill("logs", "a", 150, 1)
		c.do("logs.read", "a", end.nextRead()).values(`[150]`)
	})
}

func TestAReadStartsAtATime(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "a", "")
		for i := range 4 {
			c.fill("logs", "a", 2*i, 2)
			c.clock.Advance(time.Hour)
		}
		for from, want := range map[string]string{
			"1900-01-01T00:00:00Z":           counting(0, 8),
			"2030-01-01T01:00:00Z":           counting(2, 6),
			"2030-01-01T01:00:00.000000001Z": counting(4, 4),
			"2030-01-01T05:00:00+02:00":      counting(6, 2),
			"9999-01-01T00:00:00Z":           `[]`,
		} {
			c.do("logs.read", "a", with("", "from", quoted(from))).values(want)
		}
		c.clock.Jump(-24 * time.Hour)
		c.fill("logs", "a", 8, 1)
		c.do("logs.read", "a", `{"from":"2030-01-01T03:00:00Z"}`).
			values(`[6,7,8]`).
			shows("messages.0.time", `"2030-01-01T03:00:00Z"`)
	})
}

func TestCursorsGiveEachMessageOnceAndInOrder(t *testing.T) {
	const count = 300
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "a", `{"partitions":3}`)
		c.do("logs.batch", "a",
			batchOf(count/2, func(i int) string { return fmt.Sprintf(`{"key":"k%d","value":%d}`, i%11, i) }))
		page := c.do("logs.read", "a", `{"max":7}`)
		c.do("logs.patch", "a", `{"partitions":5}`)
		c.fill("logs", "a", count/2, count/2)
		c.restart()
		seen, next := map[int64]bool{}, map[int64]int64{}
		for ; ; page = c.do("logs.read", "a", with(page.nextRead(), "max", "7")) {
			for _, message := range page.at("messages").Array() {
				partition, value := message.Get("partition").Int(), message.Get("value").Int()
				if seen[value] || message.Get("offset").Int() != next[partition] {
					c.Fatalf("%s comes twice or out of order", message)
				}
				seen[value] = true
				next[partition]++
			}
			if cursor := page.at("next").Str; cursor != url.QueryEscape(cursor) {
				c.Fatalf("the cursor %q is not URL-safe", cursor)
			}
			if !page.at("more").Bool() {
				break
			}
		}
		if len(seen) != count {
			c.Errorf("read %d messages, want %d", len(seen), count)
		}
	})
}

func TestAReadCanKeepToOnePartition(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "a", `{"partitions":2}`)
		c.do("logs.batch", "a",
			batchOf(8, func(i int) string { return fmt.Sprintf(`{"partition":%d,"value":%d}`, i%2, i) }))
		c.try("logs.read", "a", `{"from":1}`).fails("invalid", `"partition"`)
		c.try("logs.read", "a", `{"partition":2}`).fails("invalid", "0 to 1")
		page := c.do("logs.read", "a", `{"from":1,"partition":1,"max":1}`).values(`[3]`)
		c.do("logs.read", "a", page.nextRead()).values(`[5,7]`)
		c.try("logs.read", "a", with(page.nextRead(), "partition", "0")).fails("invalid")
	})
}

func TestAForeignOrDamagedCursorIsRefused(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "a", "")
		c.do("logs.put", "b", "")
		page := c.do("logs.read", "a", "")
		c.try("logs.read", "b", page.nextRead()).fails("invalid", "another log")
		cursor := page.at("next").Str
		c.try("logs.read", "a", with("", "from", quoted(cursor[:len(cursor)-2]))).fails("invalid", "cursor")
	})
}

func TestALongReadEndsWithAMessageItsWaitOrItsLog(t *testing.T) {
	const wait = `{"from":"latest","wait":"47s","max":10}`
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "a", `{"partitions":2}`)
		c.fill("logs", "a", 0, 2)
		readers := make([]func() reply, 3)
		for i := range readers {
			readers[i] = c.begin("logs.read", "a", wait)
		}
		c.awaitPolls(len(readers))
		c.fill("logs", "a", 2, 1)
		for _, read := range readers {
			read().values(`[2]`)
		}

		read := c.begin("logs.read", "a", wait)
		c.awaitPolls(1)
		c.clock.Advance(longWait)
		empty := read().ok().values(`[]`)
		c.fill("logs", "a", 3, 1)
		c.do("logs.read", "a", empty.nextRead()).values(`[3]`)

		read = c.begin("logs.read", "a", wait)
		c.awaitPolls(1)
		c.do("logs.delete", "a", "")
		read().fails("not_found")
	})
}
