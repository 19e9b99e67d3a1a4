package core

import (
	"unicode/utf8"

	"github.com/tandem-mq/tandem/internal/charset"
)

// ByteOrderMark is U+FEFF in UTF-8.
const ByteOrderMark = "\xef\xbb\xbf"

// NotUTF8 stands in decoded text for what could not be decoded. Unlike U+FFFD it is not valid UTF-8,
// so the next check of the text refuses it and can name the line.
const NotUTF8 = charset.NotUTF8

// Unicode is UTF-8, UTF-16 or UTF-32 in one byte order.
type Unicode struct {
	// Unit is the size of a code unit: 1, 2 or 4 bytes.
	Unit      int
	BigEndian bool
}

// SniffUnicode tells a text's form from its first bytes, and how many of them are a byte-order mark.
func SniffUnicode(head []byte) (form Unicode, mark int) {
	sniffed, mark := charset.Sniff(head)
	return Unicode(sniffed), mark
}

// AppendUTF8 decodes the whole characters of text, and returns the bytes that
// are left for a later call. If the text is final, none are.
func (u Unicode) AppendUTF8(dst, text []byte, final bool) (out, left []byte) {
	return charset.Form(u).Encoding().NewDecoder().Append(dst, text, final)
}

// ToUTF8 returns a document without its byte-order mark, and decoded if it is
// UTF-16 or UTF-32. The document must open with ASCII, as JSON does; UTF-8 is not copied.
func ToUTF8(document []byte) []byte {
	// Two bytes settle the usual case: every other form opens with a mark or has a zero among them.
	if len(document) < 2 || document[0] != 0 && document[0] < utf8.RuneSelf && document[1] != 0 {
		return document
	}

	form, mark := SniffUnicode(document[:min(len(document), 4)])
	if form.Unit == 1 {
		return document[mark:]
	}
	decoded, _ := form.AppendUTF8(nil, document[mark:], true)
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
