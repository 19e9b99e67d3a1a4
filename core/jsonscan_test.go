package core_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
)

// libraryDepth is how deep encoding/json goes.
const libraryDepth = 10_000

// checkAgainstLibrary allows one difference: encoding/json lets bytes that are not UTF-8 pass.
func checkAgainstLibrary(t rapid.TB, data []byte) {
	want, err := json.Valid(data) && utf8.Valid(data), core.CheckJSON(data, libraryDepth)
	if core.IsJSON(data, libraryDepth) != want || (err == nil) != want || !want && !errors.Is(err, core.Invalid) {
		t.Fatalf("%q: got %v, want valid: %v", data, err, want)
	}
	scanner := core.Scan(data, libraryDepth)
	if value, _ := scanner.Value(); want && !bytes.Equal(value, bytes.TrimSpace(data)) {
		t.Fatalf("the value of %q is %q", data, value)
	}
}

func FuzzScanner(f *testing.F) {
	for _, seed := range []string{
		``, ` `, `null`, `nul`, `nullx`, `True`, `0`, `-0`, `-`, `01`, `1.`, `.5`, `1.5e+10`, `1e`, `+1`, `1 2`,
		"1\x00", "\f1",
		`""`, `"`, `"\u00e9\n"`, `"\u00g0"`, `"\u+0e9"`, `"\u00e`, `"\x"`, `"\`, "\"\t\"", "\"\x7f\"", "\"\xff\"",
		"\"\xed\xa0\x80\"", `"\ud800"`, `"�"`,
		`[]`, `[,]`, `[1,]`, `[1 2]`, `[}`, `{}`, `{"a"}`, `{"a":}`, `{a:1}`, `{"a":1,}`,
		" {\"a\" :\t[ 1 , {\"b\":null} ]\r\n} ",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) { checkAgainstLibrary(t, data) })
}

func jsonText(depth int) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		shape := rapid.IntRange(0, 2).Draw(t, "shape")
		if depth == 0 || shape == 0 {
			const scalar = `true|false|null|-?(0|[1-9]\d{0,3})(\.\d{1,2})?([eE][+-]?\d)?|` +
				`"([a-zé😀 ]|\\[n"\\/]|\\u00[0-9a-fA-F]{2}){0,12}"`
			return rapid.StringMatching(scalar).Draw(t, "scalar")
		}
		items := rapid.SliceOfN(jsonText(depth-1), 0, 3).Draw(t, "items")
		if shape == 1 || len(items) == 0 {
			return "[" + strings.Join(items, ", ") + "]"
		}
		return `{"a":` + strings.Join(items, `,"b" : `) + "}"
	})
}

func TestTheScannerAgreesWithTheLibraryOnJSONAndItsNeighbours(t *testing.T) {
	texts := jsonText(3)
	rapid.Check(t, func(t *rapid.T) {
		text := texts.Draw(t, "text")
		intruder := rapid.SampledFrom([]byte("{}[]\",:\\0-e. \n\x00\x80")).Draw(t, "intruder")
		for at := range len(text) + 1 {
			checkAgainstLibrary(t, []byte(text[:at]))
			checkAgainstLibrary(t, append(append([]byte(text[:at]), intruder), text[min(at+1, len(text)):]...))
		}
	})
}

func TestNestingIsBounded(t *testing.T) {
	for _, pair := range [][2]string{{"[", "]"}, {`{"a":`, "}"}} {
		for depth, want := range map[int]bool{128: true, 129: false, 1 << 20: false} {
			text := strings.Repeat(pair[0], depth) + "1" + strings.Repeat(pair[1], depth)
			if err := core.CheckJSON([]byte(text), 128); (err == nil) != want {
				t.Errorf("%d of %s gave %v", depth, pair[0], err)
			}
		}
	}
}

func TestAnErrorGivesItsLineAndColumn(t *testing.T) {
	err := core.CheckJSON([]byte("{\n \"é\": tru\x1b}"), 8)
	want := `line 2, column 7: expected a value, found "tru\x1b}"`
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestObjectAndArrayVisitEachPart(t *testing.T) {
	scanner := core.Scan([]byte(`{"\u0061": [1.10, {"x": []}], "b": null, "": []}`), 8)
	var parts []string
	err := scanner.Object(func(name []byte) error {
		parts = append(parts, string(name))
		if scanner.Null() {
			return nil
		}
		return scanner.Array(func() error {
			value, err := scanner.Value()
			parts = append(parts, string(value))
			return err
		})
	})
	if got := strings.Join(parts, "|"); errors.Join(err, scanner.End()) != nil || got != `a|1.10|{"x": []}|b|` {
		t.Errorf("got %s, %v", got, err)
	}
}
