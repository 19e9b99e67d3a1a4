package core_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tandem-mq/tandem/core"
)

func readString(text string) (string, error) {
	scanner := core.Scan([]byte(text), 1)
	got, err := scanner.String()
	if err == nil {
		err = scanner.End()
	}
	return string(got), err
}

func checkWrittenString(t *testing.T, text string) {
	t.Helper()
	written := core.AppendJSONString([]byte("kept"), []byte(text))[len("kept"):]
	want, byLibrary := string([]rune(text)), ""
	libraryErr := json.Unmarshal(written, &byLibrary)
	if got, err := readString(string(written)); got != want || byLibrary != want || err != nil || libraryErr != nil {
		t.Fatalf("%q was written as %q and read as %q, %v; by the library as %q, %v",
			text, written, got, err, byLibrary, libraryErr)
	}
}

// Strings are searched eight bytes at a time.
func TestEveryByteIsSeenAtEveryPlaceInAWord(t *testing.T) {
	for c := range 256 {
		for at := range 17 {
			text := strings.Repeat("a", at) + string([]byte{byte(c)}) + strings.Repeat("!", 16-at)
			checkWrittenString(t, text)
			checkAgainstLibrary(t, []byte(`"`+text+`"`))
		}
	}
}

func TestHalfASurrogatePairIsRefusedNotReplaced(t *testing.T) {
	checkParser(t, readString, map[string]string{`"\ud83d\uDE00"`: "😀", `"\ufffd"`: "\ufffd", `"\\ud83d"`: `\ud83d`},
		`"\ud83d"`, `"\ude00"`, `"\ud83dx"`, `"\ud83d\n"`, `"\ude00\ud83d"`, `"\ud83d\ud83d"`)
}

func FuzzStrings(f *testing.F) {
	for _, seed := range []string{
		``, `plain text, longer than a word`, `\"\\\/\b\f\n\r\t`, `\u00e9\ud83d\ude00`, `\ud83d`, "é😀\u2028",
		"\x00\x1f\x7f\xff", `"`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		checkWrittenString(t, text)
		var want string
		valid := json.Unmarshal([]byte(`"`+text+`"`), &want) == nil
		got, err := readString(`"` + text + `"`)
		// Where the library puts U+FFFD for what it cannot read, the scanner refuses.
		if err == nil && (!valid || got != want) || err != nil && valid && !strings.ContainsRune(want, utf8.RuneError) {
			t.Fatalf("%q: got %q, %v; want %q, valid: %v", text, got, err, want, valid)
		}
	})
}
