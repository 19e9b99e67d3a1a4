package apitest

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func (c *caller) lookup(key string) reply {
	c.Helper()
	return c.try("logs.lookup", "l", with("", "key", quoted(key)))
}

func TestCompactionTellsTombstoneEmptyAndNullApart(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "l", `{"compact":true}`).has(`{"index_keys":true,"tombstone_age":"24h"}`)
		c.do("logs.batch", "l",
			`{"messages":[{"key":"a","value":1},{"key":"b","value":2},{"key":"c","value":3},{"value":4},{"value":5}]}`)
		messages := []string{`{"key":"a","tombstone":true}`, `{"key":"b","text":""}`, `{"key":"c","value":null}`}
		for _, message := range messages {
			c.do("logs.batch", "l", `{"messages":[`+message+`]}`)
		}
		c.clock.Advance(24*time.Hour - time.Second)
		c.tidy()
		c.contents("logs", "l").shows("messages.#.offset", `[3,4,5,6,7]`)
		c.lookup("a").has(`{"key":"a","offset":5,"tombstone":true}`)

		c.restart()
		c.clock.Advance(time.Second)
		c.tidy()
		c.do("logs.read", "l", `{"from":1}`).
			has(`{"messages":[{"offset":3},{"offset":4},{"offset":6,"key":"b","text":""},{"offset":7,"key":"c","value":null}]}`)
		c.do("logs.get", "l", "").has(`{"stats":{"messages":4,"partitions":[{"earliest":0,"latest":8}]}}`)
		c.lookup("a").fails("not_found")
		c.lookup("b").has(`{"text":""}`)
		c.lookup("c").has(`{"value":null}`)
	})
}

func TestAnEmptyKeyIsAKeyAndAnAbsentOneIsNone(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "l", `{"partitions":12}`)
		c.do("logs.batch", "l", batchOf(100, func(i int) string { return fmt.Sprintf(`{"key":"","value":%d}`, i) })).
			shows("results.#.partition", listOf(100, func(int) string { return "9" }))
		c.fill("logs", "l", 100, 12)
		c.do("logs.read", "l", `{"key":"","max":200}`).values(counting(0, 100))
		c.do("logs.patch", "l", `{"compact":true}`)
		c.tidy()
		c.contents("logs", "l").shows("messages.#", "13").shows("messages.#.key", `[""]`)
		c.lookup("").has(`{"key":"","value":99,"partition":9}`)
	})
}

func TestALookupFindsAnyKeysNewestMessage(t *testing.T) {
	keys := []string{
		"tenant/7?x",
		"tenant",
		"a//b",
		"/",
		"..",
		"a b+c",
		"100%",
		"%2F",
		"café",
		"Tenant",
		"line\nbreak",
		"#",
	}
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "l", `{"partitions":3}`)
		c.do(
			"logs.batch",
			"l",
			batchOf(2*len(keys),
				func(i int) string { return fmt.Sprintf(`{"key":%s,"value":%d}`, quoted(keys[i%len(keys)]), i) }),
		)
		c.lookup("tenant").fails("invalid", `{"index_keys":true}`)
		c.do("logs.patch", "l", `{"index_keys":true}`)
		for i, key := range keys {
			c.lookup(key).has(fmt.Sprintf(`{"log":"l","key":%s,"value":%d}`, quoted(key), len(keys)+i))
		}
		c.lookup("tenant/7").fails("not_found", `"tenant/7"`)
		c.tidy()
		c.do("logs.get", "l", "").shows("stats.messages", fmt.Sprint(2*len(keys)))

		c.try("logs.patch", "l", `{"partitions":4}`).fails("conflict", "key index")
		c.do("logs.truncate", "l", `{"before":"latest"}`)
		c.lookup("tenant").fails("not_found")
		c.do("logs.patch", "l", `{"partitions":4}`)
	})
}

func TestAnExpectationRefusesAWriterThatIsBehind(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "l", "")
		c.do("logs.publish", "l", `{"value":0,"expect_offset":0}`)
		c.try("logs.publish", "l", `{"value":9,"expect_offset":0}`).
			fails("conflict", "would get 1").
			has(`{"error":{"latest":1}}`)
		c.try("logs.publish", "l", `{"value":9,"key":"k","expect_key_offset":-1}`).fails("invalid", "index_keys")

		c.do("logs.patch", "l", `{"index_keys":true}`)
		c.tidy()
		const opening = `{"value":1,"key":"k","id":"open","expect_key_offset":-1}`
		c.do("logs.publish", "l", opening)
		c.do("logs.publish", "l", opening).has(`{"offset":1,"duplicate":true}`)
		c.restart()
		c.try("logs.publish", "l", `{"value":9,"key":"k","expect_key_offset":-1}`).
			fails("conflict").
			has(`{"error":{"key_offset":1}}`)
		c.try("logs.publish", "l", `{"value":9,"expect_key_offset":1}`).fails("invalid", `"key"`)
		const pair = `{"messages":[{"value":2,"key":"k","expect_key_offset":1},{"value":3,"key":"k","expect_key_offset":%d,"expect_offset":3}]}`
		c.try("logs.batch", "l", fmt.Sprintf(pair, 1)).fails("conflict").has(`{"error":{"index":1}}`)
		c.do("logs.batch", "l", fmt.Sprintf(pair, 2))
		c.contents("logs", "l").values(`[0,1,2,3]`)
	})
}

func TestOfRacingWritersWithOneExpectationOneWins(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "l", `{"index_keys":true}`)
	var racing []func() reply
	for _, name := range allProtocols() {
		writer := c.dial(name)
		for range 8 {
			racing = append(racing, writer.begin("logs.publish", "l", `{"value":1,"key":"k","expect_key_offset":-1}`))
		}
	}
	for _, await := range racing {
		if answer := await(); answer.at("offset").Raw != "0" {
			answer.fails("conflict")
		}
	}
	c.contents("logs", "l").values(`[1]`)
}

func TestAReadPicksByKeyAndFilter(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "l", "")
		c.do(
			"logs.batch",
			"l",
			`{"messages":[{"key":"a","value":{"id":9007199254740992}},{"key":"b","value":{"id":9007199254740993}},
			{"key":"a","text":"no JSON"},{"key":"a","value":{"id":9007199254740993},"headers":{"region":"eu"}}]}`,
		)
		for request, want := range map[string]string{
			`{"key":"a"}`: `[0,2,3]`, `{"key":"A"}`: `[]`, `{"filter":"headers.region == 'eu'"}`: `[3]`,
			`{"filter":"value.id == 9007199254740993"}`: `[1,3]`, `{"filter":"value.id > 0","key":"a","from":1}`: `[3]`,
		} {
			c.do("logs.read", "l", request).has(`{"more":false}`).shows("messages.#.offset", want)
		}
		waiting := c.begin("logs.read", "l", `{"key":"c","wait":"47s"}`)
		c.awaitPolls(1)
		c.do("logs.publish", "l", `{"key":"a","value":4}`)
		c.do("logs.publish", "l", `{"key":"c","value":5}`)
		waiting().values(`[5]`)
		c.subscribe(`{"log":"l","key":"a","filter":"value == 4"}`).take(1).values(`[4]`)
	})
}

func TestAFilteredReadScansABoundedAmount(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "l", "")
	for range 20 {
		c.curl("POST /v1/logs/l/messages", strings.Repeat("x", 1<<20)).ok()
	}
	c.do("logs.publish", "l", `{"key":"k","value":1}`)
	for _, name := range allProtocols() {
		reader := c.dial(name)
		page := reader.do("logs.read", "l", `{"filter":"key == 'k'","wait":"47s"}`).has(`{"messages":[],"more":true}`)
		reader.do("logs.read", "l", with(page.nextRead(), "key", `"k"`)).values(`[1]`).has(`{"more":false}`)
	}
	c.subscribe(`{"log":"l","key":"k"}`).take(1).values(`[1]`)
}

func TestABadPositionOrFilterSaysWhatWouldBeValid(t *testing.T) {
	anyProtocol(t, func(c *caller) {
		c.do("logs.put", "l", "")
		c.fill("logs", "l", 0, 2)
		c.as("a", "poll", "").ok()
		cursor := c.do("logs.read", "l", "").at("next").Str
		for _, call := range []func(position string) reply{
			func(position string) reply { return c.try("logs.read", "l", with("", "from", position)) },
			func(position string) reply { return c.try("logs.truncate", "l", with("", "before", position)) },
			func(position string) reply { return c.asks("seek", with("", "to", position)) },
		} {
			malformed := []string{
				"2030-13-01T00:00:00Z", "2030-01-01", "2h", "1.5", "99999999999999999999", cursor[:len(cursor)-1],
			}
			for _, bad := range malformed {
				call(quoted(bad)).fails("invalid", `"earliest"`, "an offset such as", "a time such as", `"next"`)
			}
			for _, outside := range []string{"-1", "3"} {
				call(outside).fails("offset_out_of_range", "from 0 to 2").has(`{"error":{"earliest":0,"latest":2}}`)
			}
		}
		c.try("logs.read", "l", `{"filter":"value.total >"}`).fails("invalid", "filter", "column")
		c.try("logs.read", "l", `{"filter":"total > 1"}`).fails("invalid", "filter", "value", "headers")
		c.contents("logs", "l").values(`[0,1]`)
	})
}
