package apitest

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func (c *caller) tidy() {
	c.Helper()
	c.must(c.server.Tidy())
}

func TestTruncateDeletesBeforeAPositionAndOffsetsGoOn(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "l", "")
		c.fill("logs", "l", 0, 6)
		c.clock.Advance(time.Second)
		c.fill("logs", "l", 6, 2)
		one, four := c.do("logs.read", "l", `{"max":1}`), c.do("logs.read", "l", `{"max":4}`)
		c.do("logs.truncate", "l", `{"before":2}`).has(`{"done":2,"partitions":[{"earliest":2,"latest":8}]}`)
		c.do("logs.truncate", "l", `{"before":1}`).has(`{"done":0}`)
		c.try("logs.read", "l", one.nextRead()).
			fails("offset_out_of_range", "2 to 8").
			has(`{"error":{"earliest":2,"latest":8}}`)
		c.do("logs.truncate", "l", four.passing("before")).has(`{"done":2}`)
		c.do("logs.truncate", "l", with("", "before", quoted(c.clock.now()))).has(`{"done":2}`)
		c.contents("logs", "l").values(`[6,7]`)
		c.try("logs.truncate", "l", "").fails("invalid", `"before"`)
		c.try("logs.truncate", "l", `{"before":9}`).fails("offset_out_of_range", "6 to 8")

		c.do("logs.truncate", "l", `{"before":"latest"}`)
		c.tidy()
		c.restart()
		c.do("logs.get", "l", "").has(`{"stats":{"messages":0,"bytes":0,"partitions":[{"earliest":8,"latest":8}]}}`)
		c.do("logs.publish", "l", `{"value":8}`).has(`{"offset":8}`)

		c.do("logs.patch", "l", `{"partitions":2}`)
		c.fillPartition(1, 9, 2)
		c.try("logs.truncate", "l", `{"before":1}`).fails("invalid", `"partition"`)
		c.do("logs.truncate", "l", `{"before":1,"partition":1}`).has(`{"done":1}`)
		c.contents("logs", "l").values(`[8,10]`)
	})
}

func TestRetentionTakesTheOldestOfTheWholeLog(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "l", `{"partitions":2}`)
		for i, partition := range []int{0, 1, 1, 0, 1, 0} {
			c.fillPartition(partition, i, 1)
			c.clock.Advance(1000 * time.Hour)
		}
		c.tidy()
		each := c.do("logs.get", "l", "").
			has(`{"max_age":null,"max_bytes":null,"stats":{"messages":6}}`).
			at("stats.bytes").
			Int() /
			6
		c.do("logs.patch", "l", `{"max_age":"5000h"}`)
		c.tidy()
		c.contents("logs", "l").values(`[2,3,4,5]`)
		c.do("logs.patch", "l", fmt.Sprintf(`{"max_bytes":%d}`, 2*each))
		c.tidy()
		c.contents("logs", "l").values(`[4,5]`)
		c.try("logs.patch", "l", `{"max_bytes":0}`).fails("invalid", "max_bytes")
	})
}

func TestTheBackgroundAloneCompactsAndRetains(t *testing.T) {
	c := onlyProtocol(t, overREST)
	logs := map[string]string{
		"compacted": `{"compact":true}`, "aged": `{"max_age":"30s"}`, "sized": `{"max_bytes":9}`,
	}
	for name, settings := range logs {
		c.do("logs.put", name, settings)
	}
	for round := range 2 {
		for _, name := range []string{"compacted", "aged", "sized"} {
			c.do("logs.batch", name,
				batchOf(3, func(i int) string { return fmt.Sprintf(`{"key":"k","value":%d}`, 3*round+i) }))
		}
		// A timer that is set only after this counts from before it, so one step is enough.
		c.clock.Advance(time.Minute)
		c.eventually("the old messages are gone", func() bool {
			return c.do("logs.list", "", "").at("items.#.stats.messages").Raw == `[0,1,1]`
		})
		c.contents("logs", "compacted").values(counting(3*round+2, 1))
		c.contents("logs", "sized").values(counting(3*round+2, 1))
	}
}

func TestALogsDiskSpaceComesBack(t *testing.T) {
	t.Parallel()
	const count, size = 24, 1 << 20
	for way, call := range map[string][2]string{
		"truncate":  {"logs.truncate", `{"before":23}`},
		"max_bytes": {"logs.patch", `{"max_bytes":"2MB"}`},
		"compact":   {"logs.patch", `{"compact":true}`},
	} {
		t.Run(way, func(t *testing.T) {
			c := onlyProtocol(t, overREST)
			c.do("logs.put", "l", "")
			for range count {
				c.curl("POST /v1/logs/l/messages?key=k", strings.Repeat("x", size)).ok()
			}
			full := c.journalBytes()
			c.do(call[0], "l", call[1])
			if left := c.journalBytes(); full < count*size || left > full/4 {
				t.Errorf("the journal went from %d to %d bytes", full, left)
			}
			c.restart()
			c.contents("logs", "l").shows("messages.#.offset", `[23]`)
		})
	}
}

func TestZstdShrinksALogAndNotItsMessages(t *testing.T) {
	const count = 200
	anyProtocol(t, func(c *caller) {
		size := func() int64 { return c.do("logs.get", "l", "").at("stats.bytes").Int() }
		message := func(i int) string {
			return fmt.Sprintf(`{"value":{"n":%d,"note":%q}}`, i, strings.Repeat("again and ", 10))
		}
		c.try("logs.put", "l", `{"compression":"lz4"}`).fails("invalid", "none", "zstd")
		c.do("logs.put", "l", "")
		c.do("logs.batch", "l", batchOf(count, message))
		plain := size()
		c.do("logs.patch", "l", `{"compression":"zstd"}`)
		c.restart()
		c.do("logs.batch", "l", batchOf(count, message))
		if packed := size() - plain; packed <= 0 || packed > plain/4 {
			c.Errorf("%d bytes were stored as %d", plain, packed)
		}
		c.do("logs.patch", "l", `{"compression":"none"}`)
		c.restart()
		c.contents("logs", "l").has(batchOf(2*count, func(i int) string { return message(i % count) }))
	})
}
