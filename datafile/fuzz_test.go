package datafile_test

import (
	"bytes"
	"encoding/binary"
	"encoding/csv"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/tandem-mq/tandem/datafile"
)

func FuzzReader(f *testing.F) {
	for _, seed := range []string{
		"", "Title\n\na;b\n1;\"x\n\"\"y\"\n", "sep=,\na,a,\n1,2,3,4\n", `[1,{"a":"]\""},[]]`,
		"{\n\"a\": [1, 2]\n}\n{\"a\":\n", "é😀\r\n\r\r", "\xff\xfea\x00\x00\xd8", "a|b|c|\"|,| x|y\nz",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		checkSavedForms(t, text)
		checkAgainstJSON(t, text)
		checkAgainstCSV(t, text)
	})
}

func isFault(line string) bool {
	return strings.HasPrefix(line, "stop line ") || strings.HasPrefix(line, "pass line ")
}

// Neither the encoding, the line ends nor the size of the reads changes the messages, which are JSON where they must
// be.
func checkSavedForms(t *testing.T, text string) {
	for _, format := range []datafile.Format{"", datafile.JSON, datafile.CSV} {
		o := options{Format: format}
		_ = read(strings.NewReader(text), o)
		want := read(strings.NewReader("\ufeff"+text), o)
		for _, body := range want {
			if !isFault(body) && (!utf8.ValidString(body) || format != "" && !json.Valid([]byte(body))) {
				t.Fatalf("as %q, %q gives %q", format, text, body)
			}
		}
		if !utf8.ValidString(text) || strings.Contains(text, "\r") {
			continue
		}
		o.Live = format == datafile.JSON
		saved := inUTF16("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"), binary.BigEndian)
		got := read(iotest.OneByteReader(bytes.NewReader(saved)), o)
		if !slices.Equal(got, want) {
			t.Fatalf("as %q, %q gives %q, but %q as UTF-16", format, text, want, got)
		}
	}
}

func checkAgainstJSON(t *testing.T, text string) {
	var want []json.RawMessage
	err := json.Unmarshal([]byte(text), &want)
	mayBeTooDeep := strings.Count(text, "[")+strings.Count(text, "{") > 1000
	if err != nil || want == nil || !utf8.ValidString(text) || mayBeTooDeep {
		return
	}
	got := read(strings.NewReader(text), options{Name: "a.json"})
	if !slices.EqualFunc(got, want, func(got string, want json.RawMessage) bool {
		var a, b bytes.Buffer
		return json.Compact(&a, []byte(got)) == nil && json.Compact(&b, want) == nil && a.String() == b.String()
	}) {
		t.Fatalf("%q gives %q", text, got)
	}
}

// What encoding/csv writes is read back cell for cell, but for white space that it leaves outside quotes.
func checkAgainstCSV(t *testing.T, text string) {
	var file bytes.Buffer
	var want []map[string]string
	writer := csv.NewWriter(&file)
	clean := strings.ToValidUTF8(strings.ReplaceAll(text, "\r", ""), "")
	for cells := range slices.Chunk(strings.Split(clean, "|"), 2) {
		a, b := strings.TrimRight(cells[0], " \t"), strings.TrimRight(cells[len(cells)-1], " \t")
		_ = writer.Write([]string{"row", a, b})
		want = append(want, map[string]string{"r": "row", "a": a, "b": b})
	}
	writer.Flush()
	got := read(strings.NewReader("\ufeff"+file.String()), options{Delimiter: ',', Columns: []string{"r", "a", "b"}})
	if !slices.EqualFunc(got, want, func(body string, want map[string]string) bool {
		var got map[string]string
		return json.Unmarshal([]byte(body), &got) == nil && maps.Equal(got, want)
	}) {
		t.Fatalf("%q gives %q", file.String(), got)
	}
}
