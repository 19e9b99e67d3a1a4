package expr

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core"
)

// itemsRecord is a body of just under that size.
func itemsRecord(size int) core.Record {
	body := []byte(`{"items":[`)
	for i := 0; len(body) < size-100; i++ {
		body = fmt.Appendf(body, `{"id":%d,"price":2.50,"sku":"item-%d"},`, i*7919%100_003, i)
	}
	return jsonRecord(string(body[:len(body)-1]) + `]}`)
}

// doubled starts an expression in which v60 holds the seed 2^60 times.
func doubled(seed, double string) string {
	source := "let v0 = " + seed + "; "
	for i := range 60 {
		source += fmt.Sprintf("let v%d = %s; ", i+1, strings.ReplaceAll(double, "@", fmt.Sprint("v", i)))
	}
	return source
}

// expectBounded runs source on a decoded message, which leaves only what the budget pays for.
func expectBounded(t *testing.T, source string, in *Input) {
	t.Helper()
	in.body.value()
	in.readText(nil)
	budget := baseBudget + budgetPerByte*len(in.record.Body)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := in.Work()
	_, err := transform(t, source, in)
	runtime.ReadMemStats(&after)
	expectError(t, source[max(len(source)-80, 0):], err, core.TransformFailed, "too much work or memory")
	if work := in.Work() - start; work > budget+failureCost {
		t.Errorf("%s: work %d, budget %d", source, work, budget)
	}
	if allocated := int(after.TotalAlloc - before.TotalAlloc); allocated > 4*budget {
		t.Errorf("%s: allocated %d bytes, budget %d", source, allocated, budget)
	}
}

func TestRunawayExpressionsEnd(t *testing.T) {
	arrays, objects := doubled("[1]", "[@, @]"), doubled("{}", "{a: @, b: @}")
	sources := []string{
		doubled(`"x"`, "@ + @") + "v60",
		doubled("[1]", "concat(@, @)") + "v60",
		arrays + "v60",
		arrays + "v60 == v60",
		arrays + "v60 in [v60]",
		arrays + "flatten(v60)",
		arrays + "max(v60)",
		arrays + "mean(v60)",
		arrays + "string(v60)",
		arrays + "uniq([v60, v60])",
		objects + "toJSON(v60)",
		objects + "v60 != v60",
		`1..1000000000`,
		`-9223372036854775807..9223372036854775807`,
		`reduce(1..100, #acc + #acc, "x")`,
		`repeat(text, 100000)`,
		`replace(text, "", text)`,
		`join(map(value.items, .sku), text)`,
		`trim(text, text)`,
		`int(repeat("9", 100000)) % 7`,
	}
	for _, costly := range []string{
		`count(value.items, .id < 0)`, `map(value.items, ({a: #}))`, `filter(value.items, true)`,
		`sortBy(value.items, .id)`,
		`groupBy(value.items, .id)`, `reverse(value.items)`, `uniq(value.items)`, `value == value`, `1 in value.items`,
		`text contains "?"`, `text matches "a.*z"`, `text < text`, `len(text)`, `upper(text)`, `split(text, "")`,
		`toBase64(text)`,
		`fromJSON(text)`, `toJSON(value)`, `({(text): 1})`, `value[text]`, `now().Format(text)`, `timezone("UTC")`,
	} {
		sources = append(sources, "map(value.items, "+costly+")")
	}
	in := input(itemsRecord(64 << 10))
	for _, source := range sources {
		expectBounded(t, source, in)
	}
}

func TestTheLargestBody(t *testing.T) {
	if testing.Short() {
		t.Skip("long, and on one goroutine")
	}
	in := input(itemsRecord(defaults().MessageBytes))
	for _, source := range []string{
		`value`, `count(value.items, .price > 1 && .sku != "")`, `sum(value.items, .price * .id)`,
		`map(value.items, ({id: .id}))`,
		`sortBy(value.items, .id)[0]`, `value == value`, `text matches "(?i)error|fatal"`, `lower(text) contains "?"`,
		`len(split(text, ","))`,
	} {
		if _, err := transform(t, source, in); err != nil {
			t.Errorf("%s: %v", source, err)
		}
	}
	for _, source := range []string{
		`all(value.items, all(value.items, .id >= 0))`, `text matches "(.*e){200}x"`, `split(text + text, "")`,
		`repeat(text, 100)`,
	} {
		expectBounded(t, source, in)
	}
	_, err := transform(t, `[value, value]`, in)
	expectError(t, "a doubled body", err, core.TransformFailed, "--max-message")
}

func TestAFieldInALoopIsFoundOnce(t *testing.T) {
	padding := strings.Repeat(" ", 100_000)
	in := input(jsonRecord(padding + `{"a":1,"b":2` + padding + `}`))
	got, err := transform(t, `count(1..1000, value.a == 1 && value.none == nil)`, in)
	if got != "1000" || in.Work() > 10*len(padding) {
		t.Errorf("got %s, %v, for %d work", got, err, in.Work())
	}
}

func TestSharedValuesAreNeverPrinted(t *testing.T) {
	for _, use := range []string{
		`value[@]`, `value.items[@:]`, `{(@): 1}`, `fromPairs([@, 1])`, `int(@)`, `join(@)`, `now().Add(@)`, `(@) + 1`,
	} {
		source := doubled("value", "[@, @]") + strings.ReplaceAll(use, "@", "get([v60], 0) ?? value")
		if _, err := transform(t, source, input(order())); err == nil {
			t.Errorf("%s did not fail", use)
		}
	}
}

func TestDeepValuesFail(t *testing.T) {
	_, err := transform(t, `let v = reduce(1..2000, [#acc], 0); v == v`, input(order()))
	expectError(t, "deep equality", err, core.TransformFailed, "nested more than 1000 deep")
}

func TestCompilingIsBounded(t *testing.T) {
	_, err := CompileFilter(strings.Repeat("(", 100)+"value"+strings.Repeat(" ?: true)", 100), defaults())
	expectError(t, "nested ?:", err, core.Invalid, "too many parts")
	for _, class := range []string{`[B-\x{1e942}]`, `\pL`} {
		_, err = CompileFilter("key matches `(?i)"+strings.Repeat(class, 200)+"`", defaults())
		expectError(t, class, err, core.Invalid, "too many Unicode classes")
	}
	for _, wrap := range []string{
		"max(@, 1)", "trim(@)", "sort(@)", "map(value, @)", "reduce(value, #, @)", "sum(@)", "get(@, 1)",
		"now().Add(@)", "value.f(@)", "value[@]", "value[@:]",
	} {
		source := "value"
		for range 100 {
			source = strings.Replace(wrap, "@", source, 1)
		}
		// Whether it is accepted does not matter, only that the checker comes back.
		if _, err := CompileTransform(source, defaults()); err != nil {
			expectError(t, wrap, err, core.Invalid, "column")
		}
	}
}

func TestWorkIsRepeatable(t *testing.T) {
	const source = `[keys(value), value.customer == {name: "", tier: "gold"}, ` +
		`merge(value, value.customer), sort(value.tags)]`
	seen := map[int]bool{}
	for range 20 {
		in := input(order())
		if _, err := transform(t, source, in); err != nil {
			t.Fatal(err)
		}
		seen[in.Work()] = true
	}
	if len(seen) != 1 {
		t.Errorf("work varies: %v", seen)
	}
}
