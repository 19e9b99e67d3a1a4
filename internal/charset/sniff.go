package charset

import (
	"bytes"
	"encoding/binary"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// sniffedBytes is how much of a text without a byte-order mark decides its form.
const sniffedBytes = 1024

// Form is UTF-8, UTF-16 or UTF-32 in one byte order.
type Form struct {
	// Unit is the size of a code unit: 1, 2 or 4 bytes.
	Unit      int
	BigEndian bool
}

// Encoding returns the form's encoding, to which a byte-order mark is a character like any other.
func (f Form) Encoding() Encoding {
	switch f {
	case Form{2, false}:
		return Encoding{unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)}
	case Form{2, true}:
		return Encoding{unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)}
	case Form{4, false}:
		return Encoding{utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)}
	case Form{4, true}:
		return Encoding{utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)}
	}
	return Encoding{unicode.UTF8}
}

// byteOrderMarks has UTF-32 before UTF-16, since one's little-endian mark starts with the other's.
var byteOrderMarks = [...]struct {
	mark string
	form Form
}{
	{"\xef\xbb\xbf", Form{1, false}},
	{"\xff\xfe\x00\x00", Form{4, false}},
	{"\x00\x00\xfe\xff", Form{4, true}},
	{"\xff\xfe", Form{2, false}},
	{"\xfe\xff", Form{2, true}},
}

// Sniff tells a text's form from its first bytes, and how many of them are a byte-order mark.
// It recognizes UTF-16 and UTF-32 without a mark by their zero bytes, and takes all else for UTF-8.
func Sniff(head []byte) (form Form, mark int) {
	for _, known := range &byteOrderMarks {
		if bytes.HasPrefix(head, []byte(known.mark)) {
			return known.form, len(known.mark)
		}
	}

	head = head[:min(len(head), sniffedBytes)]
	if bytes.IndexByte(head, 0) >= 0 {
		for _, form := range [...]Form{{4, false}, {4, true}, {2, false}, {2, true}} {
			if form.fits(head) {
				return form, 0
			}
		}
	}
	return Form{Unit: 1}, 0
}

// fits reports whether most code units are below U+0900, where Latin, Greek, Cyrillic, Hebrew and Arabic are.
// Their high bytes are control characters below the tab, which 8-bit text does not have.
func (f Form) fits(head []byte) bool {
	const firstAfterAlphabets = '\t' << 8
	units := len(head) / f.Unit
	alphabetic := 0
	for i := range units {
		switch unit := f.firstUnit(head[i*f.Unit:]); {
		case unit == 0 || unit > utf8.MaxRune:
			return false
		case unit < firstAfterAlphabets:
			alphabetic++
		}
	}
	return 2*alphabetic > units
}

func (f Form) firstUnit(text []byte) uint32 {
	switch f {
	case Form{2, false}:
		return uint32(binary.LittleEndian.Uint16(text))
	case Form{2, true}:
		return uint32(binary.BigEndian.Uint16(text))
	case Form{4, false}:
		return binary.LittleEndian.Uint32(text)
	}
	return binary.BigEndian.Uint32(text)
}

// MayBeUTF16 reports whether most line ends have a zero byte beside them. That is the only sign of unmarked UTF-16
// in a script such as Japanese, which [Sniff] takes for UTF-8 and which can even pass for ASCII.
func MayBeUTF16(head []byte) bool {
	lineEnds := bytes.Count(head, []byte{'\n'})
	besideZero := max(bytes.Count(head, []byte("\n\x00")), bytes.Count(head, []byte("\x00\n")))
	return 2*besideZero > lineEnds
}
