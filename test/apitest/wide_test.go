package apitest

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/store"
)

const (
	wideHeaders = `[{"name":"a","type":"text","value":"1"},{"name":"n","type":"int32","value":-7},` +
		`{"name":"a","type":"text","value":"2"},{"name_base64":"/g==","type":"bytes","base64":"AP8="},` +
		`{"name":"","type":"null","value":null},` +
		`{"name":"t","type":"table","value":[{"name":"p","type":"decimal","value":"1.10"}]}]`
	wideProperties = `{"protocol":"amqp","values":[{"name":"app_id","type":"text","value":"shop"}]}`
	// wideFields are written as a read gives them, and are published as they are.
	wideFields = `"key_base64":"AP8=","timestamp":-9007199254740993,"headers":{"n":"-7","a":"2"},` +
		`"typed_headers":` + wideHeaders + `,"properties":` + wideProperties
	wideMessage = `{` + wideFields + `,"value":1}`
)

// isWide checks that the message at a path has wideFields.
func (r reply) isWide(path string) reply {
	r.t.Helper()
	for name, want := range gjson.Parse("{" + wideFields + "}").Map() {
		r.shows(path+"."+name, want.Raw)
	}
	return r.lacks(path + ".key")
}

// hasWideFormat reports whether the data folder has left the first release's format.
func (w *world) hasWideFormat() bool {
	w.Helper()
	text, err := os.ReadFile(filepath.Join(w.server.Config.Data, "FORMAT"))
	w.must(err)
	return strings.Contains(string(text), fmt.Sprint(store.WideFormat))
}

func TestAWideMessageComesBackAsItWasPublished(t *testing.T) {
	eachProtocol(t, func(c *caller) {
		for _, kind := range bothKinds() {
			c.makeAll(kind, "a")
			c.do(kind+".publish", "a", wideMessage)
			c.do(kind+".batch", "a", `{"messages":[`+wideMessage+`]}`)
		}
		c.transact(publishOp("log a", wideMessage), publishOp("queue a", wideMessage)).ok()
		c.restart()
		for _, kind := range bothKinds() {
			c.contents(kind, "a").values(`[1,1,1]`).isWide("messages.0").isWide("messages.1").isWide("messages.2")
		}
	})
}

func TestABadWideFieldIsRefusedWithItsCause(t *testing.T) {
	eachProtocol(t, func(c *caller) {
		c.makeAll("logs", "a")
		manyHeaders := listOf(65, func(int) string { return `{"name":"a","value":1}` })
		for fields, words := range map[string]string{
			`"key_base64":"!"`:                                            "standard alphabet",
			`"key":"a","key_base64":"AP8="`:                               "given twice",
			`"timestamp":"yesterday"`:                                     "whole number",
			`"typed_headers":[{"name":"a","type":"int8","value":128}]`:    "of type int8",
			`"typed_headers":[{"name":"a","type":"int32","base64":"AA"}]`: "of type int32",
			`"typed_headers":[{"name":"a","type":"integer","value":1}]`:   "unknown type",
			`"typed_headers":[{"value":1}]`:                               `"name"`,
			`"typed_headers":[{"name":"a","value":{"b":1}}]`:              `"type":"table"`,
			`"properties":{"values":[]}`:                                  "name of their protocol",
			`"packing":1`:                                                 "unknown message field",
		} {
			c.try("logs.publish", "a", `{`+fields+`,"value":1}`).fails("invalid", words)
		}
		c.try("logs.publish", "a", `{"value":1,"typed_headers":`+manyHeaders+`}`).fails("too_large", "--max-headers")
		c.contents("logs", "a").values(`[]`)
	})
}

func TestABinaryKeyIsFoundAndFiltersSeeTheWideFields(t *testing.T) {
	eachProtocol(t, func(c *caller) {
		c.do("logs.put", "a", `{"index_keys":true}`)
		c.do("logs.batch", "a", `{"messages":[`+wideMessage+
			`,{"key":"AP8=","timestamp":"2026-01-01T00:00:00Z","value":2},{"value":3}]}`)
		c.do("logs.read", "a", `{"key_base64":"AP8="}`).values(`[1]`)
		c.try("logs.read", "a", `{"key_base64":"AP8=","key":"k"}`).fails("invalid", "keep one")
		c.subscribe(`{"log":"a","from":"earliest","key_base64":"AP8="}`).take(1).isWide("messages.0")
		if c.over != overREST {
			c.do("logs.lookup", "a", `{"key_base64":"AP8="}`).shows("value", "1")
		}
		for filter, want := range map[string]string{
			`typed_headers.n < 0 && typed_headers.t.p > 1`: `[1]`, `headers.a == "2"`: `[1]`,
			`timestamp == 1767225600000`: `[2]`, `timestamp == nil`: `[3]`,
			`key == fromBase64("AP8=") && properties.app_id == "shop"`: `[1]`,
		} {
			c.do("logs.read", "a", with("", "filter", quoted(filter))).values(want)
		}
	})
}

func TestWideFieldsPassThroughBindingsFeedsRedrivesAndBackups(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.makeAll("exchanges", "x")
	c.do("logs.put", "l", `{"compression":"zstd"}`)
	c.queue("", 0)
	c.bind("x", "b", `{"to":{"log":"l"},"transform":"value + typed_headers.n"}`)
	c.do("feeds.put", "f", `{"log":"l","to":{"queue":"q"},"filter":"timestamp < 0","transform":"value * 2"}`)
	c.prepare("t", publishOp("exchange x", wideMessage)).ok()
	c.restart()
	c.do("transactions.commit", "t", "")
	c.feedShows(`{"moved":1}`)
	c.do("queues.nack", "q", with(c.contents("queues", "q").receipts(), "dead", "true"))
	c.do("queues.redrive", "q", "")

	copied := c.restored(c.backup())
	copied.contents("logs", "l").values(`[-6]`).isWide("messages.0")
	copied.contents("queues", "q").values(`[-12]`).isWide("messages.0")
}

func TestTheGoClientPublishesAgainWhatItRead(t *testing.T) {
	c := onlyProtocol(t, overREST)
	c.do("logs.put", "a", `{"index_keys":true}`)
	c.do("logs.publish", "a", wideMessage)
	log := c.goClient().Log("a")
	found, err := log.Lookup(c.Context(), []byte{0, 0xff})
	c.must(err)
	if got := found.TypedHeaders[1].Decode(); got != int32(-7) || found.Headers["n"] != "-7" {
		t.Errorf("header n is %#v, and %q as text", got, found.Headers["n"])
	}
	_, err = log.Publish(c.Context(), &found.Message)
	c.must(err)
	c.contents("logs", "a").isWide("messages.1")

	page, err := log.Read(c.Context(), client.ReadOptions{Key: found.Key})
	c.must(err)
	for delivery := range page.All {
		if !reflect.DeepEqual(delivery.Message, found.Message) || page.Len() != 2 {
			t.Errorf("got %+v among %d", delivery.Message, page.Len())
		}
	}
}

func TestOnlyANewFeatureRaisesTheFormat(t *testing.T) {
	needsOwnDisk(t)
	longPattern := quoted(strings.Repeat("~40", 100))
	for what, use := range map[string][3]string{
		"a timestamp":       {"logs.publish", "l", `{"timestamp":1,"value":1}`},
		"a binary key":      {"exchanges.publish", "x", `{"key_base64":"/w==","value":1}`},
		"a transaction":     {"transactions.run", "", opsOf(publishOp("queue q", wideMessage))},
		"a log":             {"logs.put", "a~40b", ""},
		"a queue":           {"queues.put", "a~40b", ""},
		"an exchange":       {"exchanges.put", "a~40b", ""},
		"a group":           {"groups.poll", "l", `{"group":"a~40b","member":"m"}`},
		"a binding":         {"bindings.put", "x", `{"binding":"a~40b","to":{"log":"l"}}`},
		"a binding's key":   {"bindings.put", "x", `{"binding":"b","to":{"log":"l"},"key":"timestamp"}`},
		"a binding pattern": {"bindings.put", "x", `{"binding":"b","to":{"log":"l"},"pattern":` + longPattern + `}`},
		"a feed":            {"feeds.put", "a~40b", `{"log":"l","to":{"queue":"q"}}`},
		"a feed's filter":   {"feeds.put", "f", `{"log":"l","to":{"queue":"q"},"filter":"timestamp > 0"}`},
		"a token":           {"tokens.put", "a~40b", `{"allow":{"view":["#"]}}`},
		"a token's pattern": {"tokens.put", "t", `{"allow":{"view":[` + longPattern + `]}}`},
	} {
		t.Run(what, func(t *testing.T) {
			c := onlyProtocol(t, overREST, withToken)
			c.captureIntoLog("")
			c.queue("", 0)
			c.do("logs.publish", "l", `{"key_base64":"YQ==","typed_headers":[{"name":"a","value":"b"}],"value":1}`)
			c.do("logs.read", "l", `{"filter":"timestamp == nil"}`)
			c.do("exchanges.try", "x", `{"message":`+wideMessage+`}`)
			if c.hasWideFormat() {
				t.Fatal("the format rose before anything needed it")
			}
			c.do(use[0], use[1], use[2])
			if !c.hasWideFormat() {
				t.Error("the format did not rise")
			}
		})
	}
}

func TestAFollowerPassesOnWideMessages(t *testing.T) {
	n := startNodes(t, 3)
	c := n.at(n.followers()[0]).dial(overREST)
	c.do("logs.put", "a", `{"index_keys":true}`)
	c.eventually("every node has said what it can read", func() bool {
		return !c.try("logs.publish", "a", wideMessage).failed()
	})
	c.do("logs.read", "a", `{"key_base64":"AP8="}`).values(`[1]`).isWide("messages.0")
}
