package core

import (
	"bytes"
	"unicode/utf16"
	"unicode/utf8"
)

// ByteOrderMark is U+FEFF in UTF-8.
const ByteOrderMark = "\xef\xbb\xbf"

// NotUTF8 stands in decoded text for what could not be decoded. Unlike U+FFFD it
// fails every later check, which then knows the line.
const NotUTF8 = 0xff

// sniffedBytes is how much of a text decides its form.
const sniffedBytes = 1024

// Unicode is UTF-8, UTF-16 or UTF-32 in one byte order.
type Unicode struct {
	// Unit is 1, 2 or 4 bytes.
	Unit      int
	BigEndian bool
}

// SniffUnicode tells a text's form from its first bytes, and how many of them are a byte-order mark.
func SniffUnicode(head []byte) (form Unicode, mark int) {
	for _, known := range [...]struct {
		mark string
		form Unicode
	}{
		{ByteOrderMark, Unicode{Unit: 1}}, {"\xff\xfe\x00\x00", Unicode{Unit: 4}}, {"\x00\x00\xfe\xff", Unicode{4, true}},
		{"\xff\xfe", Unicode{Unit: 2}}, {"\xfe\xff", Unicode{2, true}},
	} {
		if bytes.HasPrefix(head, []byte(known.mark)) {
			return known.form, len(known.mark)
		}
	}
	head = head[:min(len(head), sniffedBytes)]
	if bytes.IndexByte(head, 0) >= 0 {
		for _, form := range [...]Unicode{{Unit: 4}, {4, true}, {Unit: 2}, {2, true}} {
			if form.fits(head) {
				return form, 0
			}
		}
	}
	return Unicode{Unit: 1}, 0
}

// fits looks for what 8-bit text never has: in most units, a high byte below the tab's.
func (u Unicode) fits(head []byte) bool {
	const firstAfterAlphabets = '\t' << 8
	units, alphabetic := len(head)/u.Unit, 0
	for i := range units {
		switch r := u.unitAt(head[i*u.Unit:]); {
		case r == 0 || r > utf8.MaxRune:
			return false
		case r < firstAfterAlphabets:
			alphabetic++
		}
	}
	return 2*alphabetic > units
}

func (u Unicode) unitAt(text []byte) (unit uint32) {
	for i, c := range text[:u.Unit] {
		if u.BigEndian {
			i = u.Unit - 1 - i
		}
		unit |= uint32(c) << (8 * i)
	}
	return unit
}

// AppendUTF8 decodes the whole characters of text, and returns the bytes that
// are left for a later call. If the text is final, none are.
func (u Unicode) AppendUTF8(dst, text []byte, final bool) (out, left []byte) {
	if u.Unit == 1 {
		return append(dst, text...), nil
	}
	for len(text) >= u.Unit {
		r, size := rune(u.unitAt(text)), u.Unit
		if u.Unit == 2 && utf16.IsSurrogate(r) {
			if len(text) < 4 {
				break
			}
			if pair := utf16.DecodeRune(r, rune(u.unitAt(text[2:]))); pair != utf8.RuneError {
				r, size = pair, 4
			}
		}
		text = text[size:]
		if utf8.ValidRune(r) {
			dst = utf8.AppendRune(dst, r)
		} else {
			dst = append(dst, NotUTF8)
		}
	}
	if final && len(text) > 0 {
		return append(dst, NotUTF8), nil
	}
	return dst, text
}

// ToUTF8 returns a document without its byte-order mark, and decoded if it is
// UTF-16 or UTF-32. The document must open with ASCII, as JSON does; UTF-8 is not copied.
func ToUTF8(document []byte) []byte {
	if len(document) < 2 || document[0] != 0 && document[0] < utf8.RuneSelf && document[1] != 0 {
		return document
	}
	form, mark := SniffUnicode(document[:min(len(document), 4)])
	if form.Unit == 1 {
		return document[mark:]
	}
	decoded, _ := form.AppendUTF8(make([]byte, 0, len(document)/2), document[mark:], true)
	return decoded
}

// FirstNotUTF8 is the index of the first byte that is not UTF-8, or -1.
func FirstNotUTF8(text []byte) int {
	if utf8.Valid(text) {
		return -1
	}
	for at := 0; ; {
		r, size := utf8.DecodeRune(text[at:])
		if r == utf8.RuneError && size == 1 {
			return at
		}
		at += size
	}
}
