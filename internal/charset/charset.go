// Package charset turns text in other encodings into UTF-8. It is the only package that does so, and the decoding
// itself is golang.org/x/text's.
//
// An [Encoding] comes from a Content-Type ([ByLabel]), from a flag ([ByName]) or from the text's first bytes ([Sniff]).
// Text that cannot be decoded is never repaired silently: [Encoding.Decode] refuses it, and a [Decoder] marks the
// place, so that the caller can name the line.
package charset

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NotUTF8 is the byte that a [Decoder] writes where its input made no sense. It never occurs in UTF-8.
const NotUTF8 = 0xff

// replacement is U+FFFD, which x/text's decoders write where their input made no sense.
const replacement = "\ufffd"

// Encoding is a character encoding.
type Encoding struct{ codec encoding.Encoding }

// ByLabel finds the encoding that the charset parameter of a Content-Type names, as a browser would.
func ByLabel(label string) (Encoding, bool) {
	codec, err := htmlindex.Get(label)
	return Encoding{codec}, err == nil
}

// ByName finds the encoding that a user names, and returns the name that messages should call it by.
// Plain "utf-16" and "utf-32" take their byte order from sniffed.
func ByName(name string, sniffed Form) (found Encoding, display string, ok bool) {
	bare := strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(name))
	forms := map[string]Form{
		"utf8":    {Unit: 1},
		"utf16":   {Unit: 2, BigEndian: sniffed.BigEndian},
		"utf16le": {Unit: 2},
		"utf16be": {Unit: 2, BigEndian: true},
		"utf32":   {Unit: 4, BigEndian: sniffed.BigEndian},
		"utf32le": {Unit: 4},
		"utf32be": {Unit: 4, BigEndian: true},
	}
	if form, ok := forms[bare]; ok {
		return form.Encoding(), strings.ToUpper(name), true
	}

	aliases := map[string]string{
		"latin1": "latin1", "macroman": "macintosh", "cp932": "shift_jis", "cp936": "gbk", "cp949": "euc-kr",
	}
	if found, ok := ByLabel(cmp.Or(aliases[bare], name)); ok {
		return found, name, true
	}

	// IANA's list has the DOS code pages, which browsers lack. It gives nil for a name that x/text cannot decode.
	codec, _ := ianaindex.IANA.Encoding(name)
	return Encoding{codec}, name, codec != nil
}

// IsUTF8 reports whether text in this encoding needs no decoding.
func (e Encoding) IsUTF8() bool { return e.codec == unicode.UTF8 }

// Decode converts a whole text. A byte-order mark overrides the encoding, and is dropped.
// ok is false if any of the text could not be decoded, or if it holds U+FFFD, which looks the same.
func (e Encoding) Decode(text []byte) (decoded []byte, ok bool) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(e.codec.NewDecoder()), text)
	return decoded, err == nil && !bytes.Contains(decoded, []byte(replacement))
}

// Decoder converts one text piece by piece, and writes [NotUTF8] for what it cannot decode.
type Decoder struct {
	encoding    Encoding
	transformer transform.Transformer
}

// NewDecoder returns a decoder for one text. It passes UTF-8 through unchecked.
func (e Encoding) NewDecoder() *Decoder {
	if e.IsUTF8() {
		return &Decoder{e, transform.Nop}
	}
	return &Decoder{e, e.codec.NewDecoder()}
}

// Append decodes the whole characters of piece onto dst. left is the start of a character that the piece cuts short,
// and must open the next piece. The final piece leaves nothing.
func (d *Decoder) Append(dst, piece []byte, final bool) (out, left []byte) {
	out, left = dst, piece
	for err := transform.ErrShortDst; errors.Is(err, transform.ErrShortDst); {
		out = slices.Grow(out, len(left)+utf8.UTFMax)
		var written, read int
		written, read, err = d.transformer.Transform(out[len(out):cap(out)], left, final)
		out, left = out[:len(out)+written], left[read:]
	}

	decoded, source := out[len(dst):], piece[:len(piece)-len(left)]
	if d.encoding.lostText(decoded, source) {
		marked := bytes.ReplaceAll(decoded, []byte(replacement), []byte{NotUTF8})
		out = append(out[:len(dst)], marked...)
	}
	return out, left
}

// lostText tells a U+FFFD that the decoder wrote for a fault from one that the source itself holds:
// only the latter encodes back to the source.
func (e Encoding) lostText(decoded, source []byte) bool {
	if e.IsUTF8() || !bytes.Contains(decoded, []byte(replacement)) {
		return false
	}
	again, err := e.codec.NewEncoder().Bytes(decoded)
	return err != nil || !bytes.Equal(again, source)
}
