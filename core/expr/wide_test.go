package expr

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
)

func wideRecord(t *testing.T) core.Record {
	header := func(name string, value any) core.Header {
		made, err := core.NewHeader(name, value)
		if err != nil {
			t.Fatal(err)
		}
		return made
	}
	message := core.Message{
		Key: []byte{0xff}, Timestamp: new(int64(1500)),
		TypedHeaders: []core.Header{
			header("a", "first"), header("a", "last"), header("n", int16(7)), header("ok", true), header("none", nil),
			header("raw", []byte{0xfe}), header("big", uint64(math.MaxUint64)), header("price", json.Number("1.10")),
			header("at", time.UnixMilli(0)), header("nan", math.NaN()),
			header("death", []any{[]core.Header{header("count", 2)}}),
		},
		Properties: &core.Properties{Protocol: "amqp", Values: []core.Header{header("app_id", "shop")}},
	}
	return core.Record{Kind: core.Tombstone, Fields: message.AppendFields(nil)}
}

func TestWideVariables(t *testing.T) {
	expectResults(t, wideRecord(t), [][2]string{
		{`[timestamp, timestamp > 1000, toBase64(key), properties.app_id]`, `[1500,true,"/w==","shop"]`},
		{`[headers.a, headers.n, headers.ok, headers.raw, headers.none]`, `["last","7","true",null,null]`},
		{`let h = headers; [h.a, h.n, h.ok, h.raw, h.none]`, `["last","7","true",null,null]`},
		{`let h = typed_headers; [h.a, h.n + 1, h.ok, toBase64(h.raw)]`, `["last",8,true,"/g=="]`},
		{`let h = typed_headers; [h.big, h.price, h.nan, h.death[0].count]`, `[18446744073709551615,1.10,null,2]`},
		{`["none" in typed_headers, typed_headers.none, typed_headers.at.Year()]`, `[true,null,1970]`},
	})
	expectResults(t, order(), [][2]string{
		{`[timestamp, typed_headers, properties]`, `[null,{"region":"eu","x-empty":""},{}]`},
	})
}

func TestAnExpressionMayStillDeclareTheNameOfAWideVariable(t *testing.T) {
	const declares = `let timestamp = 3; let properties = 4; timestamp + properties`
	expectResults(t, wideRecord(t), [][2]string{{declares, `7`}})
	for source, want := range map[string]bool{declares: false, `value.timestamp`: false, `timestamp > 0`: true} {
		if got := NeedsWideFormat(defaults(), nil, &source); got != want {
			t.Errorf("%s: got %v", source, got)
		}
	}
}

func TestABinaryHeaderMayBecomeTheKey(t *testing.T) {
	key, err := CompileKey(`typed_headers.raw`, defaults())
	if err != nil {
		t.Fatal(err)
	}
	if got, err := key.Apply(input(wideRecord(t))); string(got) != "\xfe" {
		t.Errorf("got %q, %v", got, err)
	}
}
