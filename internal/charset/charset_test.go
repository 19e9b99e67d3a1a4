package charset_test

import (
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/internal/charset"
)

func TestADecoderMarksOnlyFaultsWhereverTheTextIsCut(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"utf-8", "é\ufffd\xe9", "é\ufffd\xe9"},
		{"utf-16le", "a\x00\x3d\xd8\x00\xde", "a😀"},
		{"utf-16le", "a\x00\xfd\xff", "a\ufffd"},
		{"utf-16be", "\xd8\x00\x00a", "\xffa"},
		{"utf-16be", "\x00a\x00", "a\xff"},
		{"utf-32be", "\x00\x01\xf6\x00\x00\x00\xff\xfd", "😀\ufffd"},
		{"utf-32le", "\x00\x00\x11\x00a\x00\x00\x00", "\xffa"},
		{"cp1252", strings.Repeat("\x80", 40), strings.Repeat("€", 40)},
		{"windows-1253", "a\xaab", "a\xffb"},
		{"cp850", "\x89", "ë"},
		{"cp932", "\x95\x5c\x95", "表\xff"},
		{"iso-2022-jp", "\x1b$BI=\x1b(Ba", "表a"},
	} {
		encoding, _, ok := charset.ByName(c.name, charset.Form{})
		if !ok {
			t.Fatalf("%s is unknown", c.name)
		}
		for cut := range len(c.text) + 1 {
			decoder := encoding.NewDecoder()
			got, left := decoder.Append(nil, []byte(c.text[:cut]), false)
			got, left = decoder.Append(got, append(left, c.text[cut:]...), true)
			if string(got) != c.want || len(left) > 0 {
				t.Errorf("%q in %s, cut at %d: got %q and %q left, want %q", c.text, c.name, cut, got, left, c.want)
			}
		}
	}
}
