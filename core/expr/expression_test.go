package expr

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/tandem-mq/tandem/core"
)

const orderBody = `{"id":9007199254740993,"total":150,"price":1.10,"big":123456789012345678901234567890,"note":null,
	"customer":{"name":"Zoë","tier":"gold"},"tags":["b","a","b"],"at":"2030-01-02T03:04:05Z","half":"\ud800",
	"items":[{"sku":"x","qty":2,"price":2.50},{"sku":"y","qty":1,"price":10},{"sku":"z","qty":2,"price":0.5}]}`

func defaults() *core.Limits { return new(core.DefaultLimits()) }

func input(record core.Record) *Input {
	in := new(Input)
	in.Reset(record)
	return in
}

func jsonRecord(body string) core.Record { return core.Record{Kind: core.JSON, Body: []byte(body)} }

func order() core.Record {
	record := jsonRecord(orderBody)
	record.Fields = core.AppendField(record.Fields, core.FieldKey, "k1")
	record.Fields = core.AppendField(record.Fields, core.FieldRoute, "order.paid")
	record.Fields = core.AppendHeader(record.Fields, "region", "eu")
	record.Fields = core.AppendHeader(record.Fields, "x-empty", "")
	record.Fields = core.AppendNumber(record.Fields, core.FieldPriority, 7)
	return record
}

func transform(t testing.TB, source string, in *Input) (string, error) {
	t.Helper()
	compiled, err := CompileTransform(source, defaults())
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	kind, body, err := compiled.Apply(in)
	if err == nil && (kind != core.JSON || !core.IsJSON(body, defaults().JSONDepth)) {
		t.Fatalf("%s gave kind %d, %q", source, kind, body)
	}
	return string(body), err
}

func expectResults(t *testing.T, record core.Record, cases [][2]string) {
	t.Helper()
	for _, c := range cases {
		if got, err := transform(t, c[0], input(record)); err != nil || got != c[1] {
			t.Errorf("%s = %s, %v; want %s", c[0], got, err, c[1])
		}
	}
}

func expectError(t *testing.T, what string, err error, kind core.Kind, part string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), part) {
		t.Errorf("%.80s: got %v; want %s with %q", what, err, kind, part)
	}
}

func TestVariables(t *testing.T) {
	const all = `[value, text, key, headers, route, priority]`
	for want, record := range map[string]core.Record{
		`[[1],"[1]",null,{},"",0]`:  jsonRecord("[1]"),
		`[null,"[1]",null,{},"",0]`: {Kind: core.Text, Body: []byte("[1]")},
		`[null,"é",null,{},"",0]`:   {Kind: core.Bytes, Body: []byte("é")},
		`[null,null,null,{},"",0]`:  {Kind: core.Bytes, Body: []byte{0xff}},
		`[null,null,"",{},"",0]`:    {Kind: core.Tombstone, Fields: core.AppendField(nil, core.FieldKey, "")},
	} {
		expectResults(t, record, [][2]string{{all, want}})
	}
	expectResults(t, order(), [][2]string{
		{`[key, route, priority, headers]`, `["k1","order.paid",7,{"region":"eu","x-empty":""}]`},
		{`[headers.region, headers["x-empty"], headers.none, headers?.none, headers[key]]`, `["eu","",null,null,null]`},
		{
			`["region" in headers, headers.none == nil, headers.none == "", headers.none ?? "d"]`,
			`[true,true,false,"d"]`,
		},
	})
	expectResults(t, core.Record{Kind: core.Tombstone}, [][2]string{
		{`[value?.a.b, key == "a", key != "a", key startsWith "a", text matches "a"]`, `[null,false,true,false,false]`},
	})
}

func TestLanguage(t *testing.T) {
	expectResults(t, order(), [][2]string{
		{
			`{total: value.total, who: value.customer.name, (key): 1, 2: nil}`,
			`{"2":null,"k1":1,"total":150,"who":"Zoë"}`,
		},
		{
			`[value.none?.a.b, value?.customer?.tier, value.note?.[0], value.note?.[1:], value.note?.Unix(), 1]`,
			`[null,"gold",null,null,null,1]`,
		},
		{
			`[value.none?.a ?? 3, value.tags[-1], value.tags[1:], route[:5], value.at[0]]`,
			`[3,"b",["a","b"],"order",50]`,
		},
		{`let n = value.total; if 100 < n <= 150 { "mid" } else { "out" }`, `"mid"`},
		{
			`[value.total in 1..1000000000, 1.5 in 1..2, "a" in value.tags, "q" not in ["a"], 1..3]`,
			`[true,false,true,true,[1,2,3]]`,
		},
		{`[route matches "^order\\.", route contains "r.p", route endsWith "x"]`, `[true,true,false]`},
		{`value.items | filter(.qty > 1) | map(.sku) | join(",")`, `"x,z"`},
		{
			`[sum(value.items, .qty * .price), sum([1, 2]), count([true, false]), reduce(1..4, #acc * #, 1)]`,
			`[16,3,1,24]`,
		},
		{`[all(value.items, .qty > 0), findIndex(value.tags, # == "a"), map(value.tags, #index)]`, `[true,1,[0,1,2]]`},
		{`map(sortBy(value.items, .qty, "desc"), .sku)`, `["x","z","y"]`},
		{`let g = groupBy(value.items, .qty); [keys(g), map(g[2], .sku)]`, `[["1","2"],["x","z"]]`},
		{
			`[sort(value.tags), uniq(value.tags), value.tags, uniq([1, 1.0, [1], [1]])]`,
			`[["a","b","b"],["b","a"],["b","a","b"],[1,[1]]]`,
		},
		{`let p = map(value.items, .price); [min(p), max(p, 3), median(p), mean(1, [2, 3])]`, `[0.5,10,2.5,2]`},
		{
			`[first(value.tags), last([]), get(value.tags, 9), take(value.tags, 1), reverse([1, 2])]`,
			`["b",null,null,["b"],[2,1]]`,
		},
		{
			`[flatten([1, [nil, [2]]]), concat([1], [2]), concat([], []), split("a,b", ",")]`,
			`[[1,null,2],[1,2],[],["a","b"]]`,
		},
		{`merge(fromPairs(toPairs(value.customer)), {tier: 1})`, `{"name":"Zoë","tier":1}`},
		{
			`[values(value.customer), len(value.customer.name), upper(key), trim("-a-", "-"), replace(key, "k", "kk")]`,
			`[["Zoë","gold"],3,"K1","a","kk1"]`,
		},
		{
			`[value.customer == {tier: "gold", name: "Zoë"}, ` +
				`value.items[0] == {sku: "x", qty: 2.0, price: 2.5}, value.tags == ["b"]]`,
			`[true,true,false]`,
		},
		{
			`[toJSON(value.tags), fromJSON("[1.0]"), string(value.price), string([1])]`,
			`["[\"b\",\"a\",\"b\"]",[1.0],"1.10","[1]"]`,
		},
		{
			`let at = date(value.at); [at + duration("1h"), at.Year(), at.Month(), at.Unix() % 60, at - at]`,
			`["2030-01-02T04:04:05Z",2030,1,5,"0s"]`,
		},
		{`[date(value.at).In(timezone("UTC")).Format("15:04"), now() > date("2020-01-01")]`, `["03:04",true]`},
		{`[value.half, type(value.half), "a\n\""]`, `["\ud800","string","a\n\""]`},
	})
}

func TestFailuresAreOneClearLine(t *testing.T) {
	for _, c := range [][2]string{
		{`value.none > 1`, "at column 12: cannot compare nil with a number"},
		{"1 +\n value.none.a", `at line 2, column 13: cannot read "a" of nil`},
		{`value.tags[3]`, `an array has no "3"`},
		{`value.total && true`, "found int, expected bool"},
		{`upper(value.price)`, "found float, expected string"},
		{`map(value.customer, #)`, "found an object, expected an array"},
		{`value.total / 0`, "+Inf"},
		{`[0 / 0]`, "NaN"},
		{`value.total % 0`, "division by zero"},
		{`value.customer.name[:3]`, "not UTF-8"},
		{`timezone("UTC")`, "JSON cannot hold"},
		{`reduce(1..129, [#acc], 0)`, "--max-json-depth"},
		{`int("\n\x1b[2J" + repeat("x", 5000))`, "int("},
	} {
		_, err := transform(t, c[0], input(order()))
		expectError(t, c[0], err, core.TransformFailed, c[1])
		if err != nil && (len(err.Error()) > 300 || strings.ContainsAny(err.Error(), "\n\x1b")) {
			t.Errorf("%s: %q is not fit for a log", c[0], err)
		}
	}
}

func TestCompileErrors(t *testing.T) {
	for _, c := range []struct {
		source, part string
		column       int
	}{
		{`value.a > > 1`, "unexpected token", 11},
		{`"é" == totl`, "unknown name totl; " + knownNames, 8},
		{`$env.key == "a"`, knownNames, 1},
		{`nope(1)`, "unknown function nope", 1},
		{`map(value, {a: 1})`, "needs parentheses", 14},
		{` `, "empty", 1},
		{`headers.n > 5`, "mismatched types", 11},
		{`let value = 1; value > 0`, "cannot redeclare", 5},
		{`key matches "("`, "missing closing )", 13},
		{`key matches route`, "one quoted string", 13},
		{`key matches "(abc){1000}"`, "smaller repeat counts", 13},
		{`b"a" == nil`, "use a string", 1},
		{`key`, "true or false", 1},
		{`nil`, "true or false", 1},
		{`value.a + value.b`, "true or false", 1},
		{`{a: true}`, "true or false", 1},
	} {
		_, err := CompileFilter(c.source, defaults())
		expectError(t, c.source, err, core.Invalid, c.part)
		var column int
		if err != nil && (!core.AsError(err).Detail("column", &column) || column != c.column) {
			t.Errorf("%s: column %d; want %d", c.source, column, c.column)
		}
	}
	_, err := CompileTransform(strings.Repeat(" ", 4096)+"1", defaults())
	expectError(t, "a long source", err, core.TooLarge, "--max-expression")
	_, err = CompileKey("[key]", defaults())
	expectError(t, "an array as a key", err, core.Invalid, "a key must be")
}

func TestFilterFromManyGoroutines(t *testing.T) {
	filter, err := CompileFilter(`value.ok`, defaults())
	if err != nil {
		t.Fatal(err)
	}
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			var in Input
			for range 50 {
				for body, want := range map[string][2]bool{
					`{"ok":true}`:  {true},
					`{"ok":false}`: {},
					`{"ok":1}`:     {false, true},
					`{}`:           {false, true},
				} {
					in.Reset(jsonRecord(body))
					if got, err := filter.Match(&in); got != want[0] || errors.Is(err, core.Invalid) != want[1] {
						t.Errorf("%s: %v, %v", body, got, err)
					}
				}
			}
		})
	}
	group.Wait()
}

func TestKeys(t *testing.T) {
	apply := func(source string) ([]byte, error) {
		key, err := CompileKey(source, defaults())
		if err != nil {
			t.Fatal(err)
		}
		return key.Apply(input(order()))
	}
	for source, want := range map[string]string{
		`value.customer.name`: "Zoë", `value.id`: "9007199254740993", `value.price`: "1.10",
		`value.total / 4`: "37.5", `priority > 1`: "true", `""`: "", `repeat("k", 1024)`: strings.Repeat("k", 1024),
	} {
		if got, err := apply(source); err != nil || got == nil || string(got) != want {
			t.Errorf("%s = %q, %v; want %q", source, got, err, want)
		}
	}
	if got, err := apply(`value.none`); got != nil || err != nil {
		t.Errorf("nil gave %q, %v", got, err)
	}
	for source, part := range map[string]string{
		`value.tags`:         "not an array",
		`repeat("k", 1025)`:  "--max-key",
		`fromBase64("/w==")`: "not UTF-8",
		`1 / 0`:              "+Inf",
	} {
		_, err := apply(source)
		expectError(t, source, err, core.TransformFailed, part)
	}
}
