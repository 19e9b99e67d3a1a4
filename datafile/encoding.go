package datafile

import (
	"bytes"
	"fmt"
	"io"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/charset"
)

// openText returns the input as UTF-8 whose lines end with LF.
func openText(input io.Reader, options Options) (*buffer, error) {
	raw := newBuffer(input)
	// The longest mark has four bytes, but a shorter line on a pipe must not wait for them.
	raw.readUntil(func() bool { return options.Live && bytes.ContainsAny(raw.rest, "\r\n") })
	if raw.err != nil && !raw.ended() && len(raw.rest) == 0 {
		return nil, raw.err
	}
	if err := refuseBinary(raw.rest); err != nil {
		return nil, err
	}

	encoding, name, err := chooseEncoding(raw, options.Encoding)
	if err != nil {
		return nil, err
	}

	decoded := newBuffer(&utf8Reader{raw: raw, decoder: encoding.NewDecoder()})
	decoded.encoding = name
	decoded.readUntil(func() bool { return options.Live })
	return decoded, nil
}

// chooseEncoding goes by a byte-order mark, which it consumes, then by the name that the user gave, then by the first
// bytes. It also returns what errors should call the encoding, which is empty if UTF-8 was only assumed.
func chooseEncoding(raw *buffer, given string) (charset.Encoding, string, error) {
	form, mark := charset.Sniff(raw.rest)
	raw.take(mark)

	switch {
	case mark == 0 && given != "":
		encoding, name, ok := charset.ByName(given, form)
		if !ok {
			return encoding, "", core.Unknown("encoding", given, []string{
				"utf-8", "utf-16le", "utf-16be", "windows-1250", "windows-1251", "windows-1252", "iso-8859-15",
				"macintosh", "cp850", "shift_jis", "gbk", "big5", "euc-kr",
			})
		}
		return encoding, name, nil
	case form.Unit > 1:
		return form.Encoding(), fmt.Sprintf("UTF-%d", 8*form.Unit), nil
	case mark == 0 && charset.MayBeUTF16(raw.rest):
		return charset.Encoding{}, "", faultf(1, "every line ends beside a zero byte, as in UTF-16 without a "+
			"byte-order mark; pass --encoding utf-16le, utf-16be or utf-8")
	}
	return form.Encoding(), "", nil
}

// refuseBinary recognizes the files that are most often passed in place of text, to say what to do with them.
func refuseBinary(head []byte) error {
	const export = "a spreadsheet or an archive, not text; save it as CSV UTF-8, or unpack it"
	for magic, what := range map[string]string{
		"PK\x03\x04":       export, // zip, as in .xlsx and .ods
		"\xd0\xcf\x11\xe0": export, // .xls
		"\x1f\x8b":         "compressed with gzip; pipe it through zcat",
		"\x28\xb5\x2f\xfd": "compressed with zstd; pipe it through zstdcat",
	} {
		if bytes.HasPrefix(head, []byte(magic)) {
			return faultf(1, "the file is %s", what)
		}
	}
	return nil
}

// utf8Reader gives the input as UTF-8 whose lines end with LF, with core.NotUTF8 wherever the input made no sense.
// It passes on all that has arrived at once, since a pipe's format is judged by that.
type utf8Reader struct {
	raw     *buffer
	decoder *charset.Decoder
	// ready is the decoded text that has not been read yet. scratch is the memory that is reused for it.
	scratch, ready []byte
	// started is set once the bytes that chose the encoding are decoded, and done once the last ones are.
	started, done bool
	// afterCR is set if the last piece ended with CR, whose LF may open the next.
	afterCR bool
}

func (r *utf8Reader) Read(into []byte) (int, error) {
	for len(r.ready) == 0 {
		if r.done {
			return 0, r.raw.err
		}
		r.ready = r.normalizeLineEnds(r.nextPiece())
	}
	n := copy(into, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}

// nextPiece waits for input, and decodes its whole characters. There may be none.
func (r *utf8Reader) nextPiece() []byte {
	if r.started {
		r.raw.fill()
	}
	r.started = true
	r.done = r.raw.err != nil

	var left []byte
	r.scratch, left = r.decoder.Append(r.scratch[:0], r.raw.rest, r.raw.ended())
	r.raw.rest = r.raw.rest[len(r.raw.rest)-len(left):]
	return r.scratch
}

// normalizeLineEnds turns CRLF and CR into LF.
func (r *utf8Reader) normalizeLineEnds(piece []byte) []byte {
	if len(piece) == 0 {
		return nil
	}
	if r.afterCR && piece[0] == '\n' {
		piece = piece[1:]
	}
	r.afterCR = bytes.HasSuffix(piece, []byte{'\r'})

	if bytes.IndexByte(piece, '\r') >= 0 {
		piece = bytes.ReplaceAll(piece, []byte("\r\n"), []byte("\n"))
		piece = bytes.ReplaceAll(piece, []byte("\r"), []byte("\n"))
	}
	return piece
}
