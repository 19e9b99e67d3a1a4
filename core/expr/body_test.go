package expr

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
)

// jsonText draws JSON with few names, so that they repeat, some by way of an escape.
func jsonText(t *rapid.T, depth int) string {
	shape := rapid.IntRange(0, 7).Draw(t, "shape")
	if depth > 2 || shape == 7 || depth > 0 && shape > 2 {
		scalars := []string{`1`, `2.50`, `null`, `true`, `"a"`, `"\n"`, `"\udc00"`, `99999999999999999999`}
		return rapid.SampledFrom(scalars).Draw(t, "scalar")
	}
	parts := make([]string, rapid.IntRange(0, 6).Draw(t, "size"))
	for i := range parts {
		parts[i] = jsonText(t, depth+1)
	}
	if shape == 2 {
		return "[" + strings.Join(parts, ",") + "]"
	}
	for i := range parts {
		names := rapid.SampledFrom([]string{`"a"`, `"b"`, `"c"`, `"ab"`, `"\u0061"`, `""`})
		parts[i] = names.Draw(t, "name") + " : " + parts[i]
	}
	return " {" + strings.Join(parts, ", ") + "} "
}

func TestFieldsAgreeWithTheWholeBody(t *testing.T) {
	paths := rapid.SampledFrom([]string{`.a`, `.b`, `.c`, `["ab"]`, `[""]`, `.none`, `?.a`, `?.a?.b`, `.b.a`, `?.c.a`})
	var reused Input
	rapid.Check(t, func(r *rapid.T) {
		record := jsonRecord(jsonText(r, 0))
		reused.Reset(record)
		for _, path := range rapid.SliceOfN(paths, 1, 6).Draw(r, "paths") {
			lazy, lazyErr := transform(t, "           value"+path, &reused)
			whole, wholeErr := transform(t, "let v = value; v"+path, input(record))
			if lazy != whole || fmt.Sprint(lazyErr) != fmt.Sprint(wholeErr) {
				r.Fatalf("%s of %s: %s, %v; but whole: %s, %v", path, record.Body, lazy, lazyErr, whole, wholeErr)
			}
		}
	})
}

func TestTheLastOfARepeatedNameCounts(t *testing.T) {
	for _, between := range []string{"", strings.Repeat(`"x":0,`, maxIndexedFields)} {
		for _, again := range []string{`"a"`, `"\u0061"`} {
			record := jsonRecord(`{"b":0,"a":1,` + between + again + `:2}`)
			expectResults(t, record, [][2]string{{`value.a`, `2`}, {`value.b + value.a`, `2`}})
		}
	}
}

func TestASearchMissesNoPosition(t *testing.T) {
	for _, name := range []string{"a", "total", "a name longer than two words"} {
		for before := range 40 {
			for after := range 20 {
				text := strings.Repeat(" ", before) + `"` + name + `"` + strings.Repeat(" ", after)
				if !new(body).mayContain([]byte(text), []byte(name)) {
					t.Fatalf("missed %q", text)
				}
			}
		}
	}
}

func TestOnlyWhatIsNamedIsRead(t *testing.T) {
	record := order()
	record.Body = []byte(`{"total":1,"list":[` + strings.Repeat("0,", 50_000) + `0],"end":2}`)
	size := len(record.Body)
	work := func(in *Input, source string) int {
		before := in.Work()
		if _, err := transform(t, source, in); err != nil {
			t.Fatal(err)
		}
		return in.Work() - before
	}
	for source, most := range map[string]int{
		`headers.region + key + route`: 1000,
		`value.total`:                  size / 2,
		`value.end`:                    size + 1000,
		`value.total + value.end`:      2 * size,
	} {
		if got := work(input(record), source); got > most {
			t.Errorf("%s took %d; want at most %d", source, got, most)
		}
	}
	in := input(record)
	if first, second := work(in, `len(value.list)`), work(in, `value.list[0]`); first < 10*size || second > 1000 {
		t.Errorf("decoding took %d, and reading again %d", first, second)
	}
}

func BenchmarkFilter(b *testing.B) {
	var padding string
	for i := range 22 {
		padding += fmt.Sprintf(`"field_%02d":"some ordinary text, about this",`, i)
	}
	record := order()
	record.Body = []byte(`{"id":12345,"total":1500,` + padding + `"tags":["a","b"],"last":1500}`)
	b.Run("scan alone", func(b *testing.B) {
		for b.Loop() {
			core.IsJSON(record.Body, maxDepth)
		}
	})
	for _, c := range [][2]string{
		{"header", `headers.region == "eu"`},
		{"early field", `value.total > 100`},
		{"last field", `value.last > 100`},
		{"whole body", `let v = value; v.total > 100`},
	} {
		b.Run(c[0], func(b *testing.B) {
			filter, err := CompileFilter(c[1], defaults())
			if err != nil {
				b.Fatal(err)
			}
			var in Input
			b.ReportAllocs()
			for b.Loop() {
				in.Reset(record)
				if matched, err := filter.Match(&in); !matched {
					b.Fatal(err)
				}
			}
		})
	}
}
