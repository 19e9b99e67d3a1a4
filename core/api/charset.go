package api

import (
	"bytes"
	"mime"
	"strings"
	"unicode/utf8"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/charset"
)

// DecodeCharset converts a body to UTF-8 from the charset that its Content-Type names, and returns the type that it
// then has. JSON that is UTF-8 already stays as it is, whatever its label (RFC 8259, section 11).
func DecodeCharset(body []byte, contentType string) (text []byte, typeAfter string, err error) {
	_, rest, hasParameters := strings.Cut(contentType, ";")
	if !hasParameters || strings.EqualFold(strings.TrimSpace(rest), "charset=utf-8") {
		return body, contentType, nil
	}

	media, parameters, _ := mime.ParseMediaType(contentType) // a malformed type names no charset
	label := parameters["charset"]
	encoding, known := charset.ByLabel(label)
	if label == "" || encoding.IsUTF8() {
		return body, contentType, nil
	}

	// Only a text type's label is believed against a body that looks like UTF-8.
	labelMatters := known && strings.HasPrefix(media, "text/") && !strings.EqualFold(label, "us-ascii")
	if !labelMatters && utf8.Valid(body) && bytes.IndexByte(body, 0) < 0 {
		return body, contentType, nil
	}

	const advice = "send it in UTF-8, or as bytes (application/octet-stream)"
	if !known {
		return nil, "", core.Errorf(core.Invalid, "the charset %s is unknown; %s", core.Quote(label), advice)
	}
	text, ok := encoding.Decode(body)
	if !ok {
		return nil, "", core.Errorf(core.Invalid, "the body is not text in its charset %s; %s",
			core.Quote(label), advice)
	}
	if bytes.Equal(text, body) {
		return body, contentType, nil
	}

	parameters["charset"] = "utf-8"
	return text, mime.FormatMediaType(media, parameters), nil
}

// SniffBody is [SniffKind] for a body that may be JSON behind a byte-order mark. Only such a body is changed:
// it becomes UTF-8 without the mark, so that it can be embedded in a JSON answer.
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
