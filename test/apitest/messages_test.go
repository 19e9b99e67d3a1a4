package apitest

import (
	"encoding/base64"
	"fmt"
	"testing"
)

func allBytes() string {
	bytes := make([]byte, 256)
	for i := range bytes {
		bytes[i] = byte(i)
	}
	return string(bytes)
}

func inBase64(bytes string) string { return quoted(base64.StdEncoding.EncodeToString([]byte(bytes))) }

func TestABodyIsReadBackInTheFieldItWasSentIn(t *testing.T) {
	bodies := [][2]string{
		{"value", `null`}, {"text", `""`}, {"tombstone", `true`}, {"base64", `""`}, {"value", `""`},
		{"value", `{ "b" : 1.10, "a":[9007199254740993, 1E+2, -0], "a":"\u00e9\/<\ud800" }`},
		{"text", `"123"`}, {"text", `"é😀\n\"\\\u0000"`}, {"base64", inBase64("123")}, {"base64", inBase64(allBytes())},
	}
	eachProtocol(t, func(c *caller) {
		for _, kind := range bothKinds() {
			c.do(kind+".put", "a", "")
			c.do(kind+".batch", "a",
				batchOf(len(bodies), func(i int) string { return with("", bodies[i][0], bodies[i][1]) }))
		}
		c.restart()
		for _, kind := range bothKinds() {
			got := c.contents(kind, "a")
			for i, body := range bodies {
				for _, field := range []string{"value", "text", "base64", "tombstone"} {
					got.shows(fmt.Sprintf("messages.%d.%s", i, field), map[string]string{body[0]: body[1]}[field])
				}
			}
		}
	})
}

func TestAMessageHasExactlyOneBody(t *testing.T) {
	eachProtocol(t, func(c *caller) {
		c.do("logs.put", "a", "")
		invalid := []string{
			`{}`, `{"key":"k"}`, `{"value":1,"text":"a"}`, `{"text":"","tombstone":true}`, `{"tombstone":false}`,
		}
		for _, message := range invalid {
			c.try("logs.batch", "a", `{"messages":[`+message+`]}`).fails("invalid", "exactly one")
		}
	})
}

func TestAMessagesFieldsAreKept(t *testing.T) {
	const message = `{"key":"k/1?","id":"m-1","route":"a.b","content_type":"application/x-thing","reply_to":"replies",
		"correlation_id":"c 1","headers":{"Region":"eu","trace-id":"é","empty":""},"value":{"a":1}}`
	eachProtocol(t, func(c *caller) {
		places := map[string]string{
			"logs":   `{"log":"a","partition":0,"offset":0}`,
			"queues": `{"queue":"a","seq":1,"attempt":1}`,
		}
		for kind, place := range places {
			c.do(kind+".put", "a", "")
			c.do(kind+".publish", "a", message)
			c.do(kind+".publish", "a", `{"key":"","text":"an empty key"}`)
			c.do(kind+".publish", "a", `{"text":"no key"}`)
			c.do(kind+".publish", "a", `{"key":"k","tombstone":true}`)
			c.contents(kind, "a").
				has(`{"messages":[`+message+`,{"key":""},{"text":"no key"},{"key":"k","tombstone":true}]}`).
				has(`{"messages":[`+with(place, "time", quoted(c.clock.now()))+`,{},{},{}]}`).
				shows("messages.0.headers|@keys|#", "3").
				lacks("messages.2.key", "messages.2.headers", "messages.2.content_type")
		}
	})
}

func TestNoProtocolAltersABody(t *testing.T) {
	const exact = `{"n":1.10,"big":9007199254740993}`
	const headers = `{"note":"one\r\ntwo\n","café":" crème ","a b:c":"d"}`
	eachProtocol(t, func(c *caller) {
		for _, kind := range bothKinds() {
			c.do(kind+".put", "a", "")
			messages := []string{
				with("", "value", exact), with("", "base64", inBase64(allBytes())), with("", "value", exact),
			}
			for _, message := range messages {
				c.do(kind+".publish", "a", message)
			}
			c.do(kind+".batch", "a", `{"messages":[{"value":1,"headers":`+headers+`}]}`)
			for _, name := range allProtocols() {
				reader := c.dial(name)
				got := reader.contents(kind, "a").
					shows("messages.0.value", exact).
					shows("messages.1.base64", inBase64(allBytes())).
					shows("messages.2.value", exact).
					has(`{"messages":[{},{},{},{"headers":` + headers + `}]}`)
				if kind == "queues" {
					reader.do("queues.nack", "a", with(got.receipts(), "release", "true"))
				}
			}
			conn := c.nats()
			plain := c.nextOf(conn, kind+".next.a", `{"max":3}`, 3)
			for i, want := range []string{exact, allBytes(), exact} {
				if string(plain[i].Data) != want {
					c.Errorf("%s.next gave %q, want %q", kind, plain[i].Data, want)
				}
			}
		}
	})
}

func TestABatchIsAllOrNothing(t *testing.T) {
	eachProtocol(t, func(c *caller) {
		for _, kind := range bothKinds() {
			c.do(kind+".put", "a", "")
			for _, bad := range []string{
				`{"base64":"!"}`, `{"text":5}`, `{"text":"\ud800"}`,
				`{"value":1,"key":5}`, `{"value":1,"headers":{"a":1}}`,
				`{"value":1,"headers":{"a":"1","a":"2"}}`, `{"value":1,"id":""}`, `{"value":01}`, `"text"`,
			} {
				c.try(kind+".batch", "a", `{"messages":[{"id":"first","value":1},`+bad+`,{"value":3}]}`).
					fails("invalid", "messages[1]").shows("error.index", "1")
			}
			c.try(kind+".batch", "a", `{"messages":[{"id":"first","value":1},{"value":2,"partition":1}]}`).
				fails("invalid", "partition")
			c.try(kind+".batch", "a", `{"messages":[{"id":"first","value":1},{"value":2`).fails("invalid")
			c.try(kind+".batch", "a", "").fails("invalid", "messages")
			c.do(kind+".batch", "a", `{"messages":[]}`).has(`{"results":[]}`)
			c.contents(kind, "a").values(`[]`)
		}
		const good = `{"messages":[{"id":"first","value":1},{"value":2}]}`
		c.do("logs.batch", "a", good).shows("results", `[{"partition":0,"offset":0},{"partition":0,"offset":1}]`)
		c.do("queues.batch", "a", good).shows("results", `[{"seq":1},{"seq":2}]`)
	})
}

func TestABatchComesInThreeForms(t *testing.T) {
	t.Parallel()
	w := start(t)
	for _, name := range []protocol{overREST, overNATS} {
		c := w.dial(name)
		for i, body := range []string{
			`{"messages":[{"value":[1]},{"id":"x","value":2}]}`,
			` [{"value":[1]}, {"value":2}] `,
			"{\"value\":[1]}\n{\"value\":2}",
			"\xef\xbb\xbf{\"id\":\"x\",\"value\":[1]}\r\n\r\n{\"value\":2}\r\n",
		} {
			log := fmt.Sprint(name, i)
			c.do("logs.put", log, "")
			c.do("logs.batch", log, body).shows("results.#.offset", `[0,1]`)
			c.try("logs.batch", log, "{\"value\":1}\n{\"value\":2}\n{\"value\":}\n").fails("invalid", "line 3")
			c.contents("logs", log).values(`[[1],2]`)
		}
	}
}
