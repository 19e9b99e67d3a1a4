package api

import (
	"bytes"
	"mime"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tandem-mq/tandem/core"
)

// DecodeCharset converts a body to UTF-8 from the charset that its Content-Type names, and returns the type that it then has.
// JSON that is UTF-8 already stays as it is, whatever its label (RFC 8259, 11).
func DecodeCharset(body []byte, contentType string) (text []byte, typeAfter string, err error) {
	if !strings.Contains(contentType, ";") {
		return body, contentType, nil
	}
	media, parameters, _ := mime.ParseMediaType(contentType) // a malformed type names no charset
	charset := parameters["charset"]
	encoding, unknown := htmlindex.Get(charset)
	if charset == "" || encoding == unicode.UTF8 {
		return body, contentType, nil
	}
	labelMatters := unknown == nil && strings.HasPrefix(media, "text/") && !strings.EqualFold(charset, "us-ascii")
	if !labelMatters && utf8.Valid(body) && bytes.IndexByte(body, 0) < 0 {
		return body, contentType, nil
	}
	const cure = "send it in UTF-8, or as bytes (application/octet-stream)"
	if unknown != nil {
		return nil, "", core.Errorf(core.Invalid, "the charset %s is unknown; %s", core.Quote(charset), cure)
	}
	text, _, err = transform.Bytes(unicode.BOMOverride(encoding.NewDecoder()), body)
	// A decoder writes U+FFFD for what it cannot read.
	if err != nil || bytes.ContainsRune(text, utf8.RuneError) {
		return nil, "", core.Errorf(core.Invalid, "the body is not text in its charset %s; %s", core.Quote(charset), cure)
	}
	if bytes.Equal(text, body) {
		return body, contentType, nil
	}
	parameters["charset"] = "utf-8"
	return text, mime.FormatMediaType(media, parameters), nil
}

// SniffBody is [SniffKind] for a body that may be JSON behind a byte-order mark. Only such a body is changed:
// it becomes UTF-8 without the mark, which can be set into an answer.
func SniffBody(body []byte, maxDepth int) (core.BodyKind, []byte) {
	if form, mark := core.SniffUnicode(body[:min(len(body), 4)]); mark > 0 {
		text := core.ToUTF8(body)
		// Four bytes of binary data could pass for a digit in UTF-16.
		start := bytes.TrimLeft(text, " \t\r\n")
		plausible := form.Unit == 1 || bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("["))
		if plausible && core.IsJSON(text, maxDepth) {
			return core.JSON, text
		}
	}
	return SniffKind(body, maxDepth), body
}
