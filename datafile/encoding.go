package datafile

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"

	"github.com/tandem-mq/tandem/core"
)

// openText returns the input as UTF-8 whose lines end with LF.
func openText(input io.Reader, options Options) (*text, error) {
	raw := newText(input)
	// The longest mark has four bytes, but a shorter line on a pipe must not wait for them.
	raw.readUntil(func() bool { return options.Live && bytes.ContainsAny(raw.rest, "\r\n") })
	if raw.err != nil && !raw.ended() && len(raw.rest) == 0 {
		return nil, raw.err
	}
	form, mark := core.SniffUnicode(raw.rest)
	if err := refuseBinary(raw.rest); err != nil {
		return nil, err
	}
	d := &decoder{raw: raw, form: form}
	raw.take(mark)
	decoded := newText(d)
	switch {
	case mark == 0 && options.Encoding != "":
		name, err := d.useEncoding(options.Encoding)
		decoded.encoding = name
		if err != nil {
			return nil, err
		}
	case mark == 0 && form.Unit == 1 && mayBeUTF16(raw.rest):
		return nil, faultf(1, "every line ends beside a zero byte, as in UTF-16 without a byte-order mark; pass --encoding utf-16le, utf-16be or utf-8")
	case form.Unit > 1:
		decoded.encoding = fmt.Sprintf("UTF-%d", 8*form.Unit)
	}
	decoded.readUntil(func() bool { return options.Live })
	return decoded, nil
}

func refuseBinary(head []byte) error {
	const export = "a spreadsheet or an archive, not text; save it as CSV UTF-8, or unpack it"
	for magic, what := range map[string]string{
		"PK\x03\x04": export, "\xd0\xcf\x11\xe0": export,
		"\x1f\x8b": "compressed with gzip; pipe it through zcat", "\x28\xb5\x2f\xfd": "compressed with zstd; pipe it through zstdcat",
	} {
		if bytes.HasPrefix(head, []byte(magic)) {
			return faultf(1, "the file is %s", what)
		}
	}
	return nil
}

// mayBeUTF16 catches scripts such as Japanese, whose UTF-16 can pass for ASCII but for its line ends.
func mayBeUTF16(head []byte) bool {
	ends := bytes.Count(head, []byte{'\n'})
	beside := max(bytes.Count(head, []byte("\n\x00")), bytes.Count(head, []byte("\x00\n")))
	return 2*beside > ends
}

// decoder reads UTF-8 whose lines end with LF, and which has core.NotUTF8 wherever the input made no sense.
type decoder struct {
	raw  *text
	form core.Unicode
	// legacy is set if raw has come through a decoder that writes U+FFFD for its faults.
	legacy bool
	// ready lies within buffer.
	buffer, ready []byte
	afterCR       bool
}

// useEncoding returns the encoding's usual name.
func (d *decoder) useEncoding(name string) (string, error) {
	plain := strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(name))
	if form, ok := map[string]core.Unicode{
		"utf8": {Unit: 1}, "utf16": {Unit: 2, BigEndian: d.form.BigEndian}, "utf16le": {Unit: 2}, "utf16be": {Unit: 2, BigEndian: true},
		"utf32": {Unit: 4, BigEndian: d.form.BigEndian}, "utf32le": {Unit: 4}, "utf32be": {Unit: 4, BigEndian: true},
	}[plain]; ok {
		d.form = form
		return strings.ToUpper(name), nil
	}
	encoding, err := htmlindex.Get(cmp.Or(map[string]string{"latin1": "latin1", "macroman": "macintosh", "cp932": "shift_jis", "cp936": "gbk", "cp949": "euc-kr"}[plain], name))
	if err != nil {
		encoding, _ = ianaindex.IANA.Encoding(name)
	}
	if encoding == nil {
		return "", core.Unknown("encoding", name, []string{
			"utf-8", "utf-16le", "utf-16be", "windows-1250", "windows-1251", "windows-1252", "iso-8859-15", "macintosh", "cp850", "shift_jis", "gbk", "big5", "euc-kr",
		})
	}
	rest := io.MultiReader(bytes.NewReader(d.raw.rest), remainder{d.raw})
	d.raw, d.form, d.legacy = newText(encoding.NewDecoder().Reader(rest)), core.Unicode{Unit: 1}, true
	return name, nil
}

// remainder is the input that a text has not read yet. A terminal would go on after its end.
type remainder struct{ of *text }

func (r remainder) Read(into []byte) (int, error) {
	if r.of.err != nil {
		return 0, r.of.err
	}
	return r.of.input.Read(into)
}

func (d *decoder) Read(into []byte) (int, error) {
	for len(d.ready) == 0 {
		if !d.decode() && !d.raw.more() && (len(d.raw.rest) == 0 || !d.raw.ended()) {
			return 0, d.raw.err
		}
	}
	n := copy(into, d.ready)
	d.ready = d.ready[n:]
	return n, nil
}

// decode turns the whole characters at hand into ready, and reports whether there were any.
func (d *decoder) decode() bool {
	whole := d.raw.rest
	for d.legacy && d.raw.err == nil && len(whole) > 0 {
		if r, size := utf8.DecodeLastRune(whole); r != utf8.RuneError || size > 1 {
			break
		}
		whole = whole[:len(whole)-1]
	}
	var left []byte
	d.buffer, left = d.form.AppendUTF8(d.buffer[:0], whole, d.raw.ended())
	d.raw.rest = d.raw.rest[len(whole)-len(left):]
	d.ready = d.buffer
	if len(d.ready) == 0 {
		return false
	}
	if d.legacy {
		d.ready = bytes.ReplaceAll(d.ready, []byte("\ufffd"), []byte{core.NotUTF8})
	}
	if d.afterCR && d.ready[0] == '\n' {
		d.ready = d.ready[1:]
	}
	d.afterCR = bytes.HasSuffix(d.ready, []byte{'\r'})
	if bytes.IndexByte(d.ready, '\r') >= 0 {
		d.ready = bytes.ReplaceAll(bytes.ReplaceAll(d.ready, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	return true
}
