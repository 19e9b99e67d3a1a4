package api

import (
	"bytes"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tandem-mq/tandem/core"
)

// HeaderParameter starts the name of a query parameter that sets a message header.
const HeaderParameter = "header."

var errGivenTwice = core.Errorf(core.Invalid, "it is given twice; keep one")

// fieldNamed finds a field by its name in JSON. "delay" gives FieldDelay, never FieldDeliverAt.
func fieldNamed(name string) (core.Field, bool) {
	for field := range core.NamedFields {
		if field != core.FieldHeader && field.String() == name {
			return field, true
		}
	}
	return core.FieldKey, name == KeyBase64
}

func fieldNames() []string {
	var names []string
	for field := range core.NamedFields {
		if field != core.FieldHeader && field != core.FieldDeliverAt {
			names = append(names, field.String())
		}
	}
	return append(names, KeyBase64)
}

// appendFromText encodes a field from the text that JSON, a query or a header gives for it.
func appendFromText(fields core.Fields, field core.Field, isBase64 bool, text []byte) (core.Fields, error) {
	switch {
	case isBase64:
		value, err := decodeBase64(text)
		return core.AppendField(fields, field, value), err
	case field == core.FieldKey && !utf8.Valid(text):
		// This is more often text in another charset than a binary key.
		return fields, core.Errorf(core.Invalid, `"key" is not UTF-8; convert it, or send its bytes as %q`, KeyBase64)
	case field.IsString():
		return core.AppendField(fields, field, text), nil
	case field == core.FieldProperties:
		return appendParsedProperties(fields, text)
	case field == core.FieldTimestamp && bytes.ContainsRune(text, ':'):
		at, err := time.Parse(time.RFC3339, string(text))
		if err != nil {
			return fields, core.Errorf(core.Invalid,
				"%s is not a time; give Unix milliseconds, or a time such as 2026-01-31T12:00:00Z", core.Quote(text))
		}
		return core.AppendNumber(fields, field, at.UnixMilli()), nil
	case field == core.FieldDelay && bytes.ContainsRune(text, ':'):
		at, err := core.ParseTime(string(text))
		return core.AppendNumber(fields, core.FieldDeliverAt, core.UnixNanos(at)), err
	case field == core.FieldDelay || field == core.FieldTTL:
		duration, err := core.ParseDuration(string(text))
		return core.AppendNumber(fields, field, int64(duration)), err
	}
	number, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		return fields, core.Errorf(core.Invalid, "%s is not a whole number", core.Quote(text))
	}
	return core.AppendNumber(fields, field, number), nil
}

// RawMessage gathers a message that arrives as its own bytes, with its other
// fields in a query or in protocol headers.
type RawMessage struct {
	fields    core.Fields
	tombstone bool
	// typedHeaders is the JSON of "typed_headers", which is read once the limits are known.
	typedHeaders []byte
}

// Set takes a field by its name as a query parameter: "key", "header.region".
func (m *RawMessage) Set(name, text string) error {
	var err error
	if header, ok := strings.CutPrefix(name, HeaderParameter); ok {
		m.fields = core.AppendHeader(m.fields, header, text)
		return nil
	}

	field, known := fieldNamed(name)
	switch {
	case name == "tombstone":
		m.tombstone, err = parseBool([]byte(text))
	case !known:
		return core.Unknown("message field", name, append(fieldNames(), "tombstone", HeaderParameter+"NAME"))
	case field == core.FieldTypedHeader && m.typedHeaders != nil:
		err = errGivenTwice
	case field == core.FieldTypedHeader:
		m.typedHeaders = []byte(text)
	case name == KeyBase64 || !field.IsString() || !m.has(field, text):
		m.fields, err = appendFromText(m.fields, field, name == KeyBase64, []byte(text))
	}
	if err != nil {
		return core.AsError(err).In("%s", name)
	}
	return nil
}

// SetQuery takes all the fields in a URL's query.
func (m *RawMessage) SetQuery(query url.Values) error {
	if len(query) == 0 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		for _, text := range query[name] {
			if err := m.Set(name, text); err != nil {
				return err
			}
		}
	}
	return nil
}

// has reports whether a field is set to that text already. A field may be given twice if both agree,
// as with the headers Tandem-Id and Nats-Msg-Id.
func (m *RawMessage) has(field core.Field, text string) bool {
	earlier := m.fields.Get(field)
	return earlier != nil && string(earlier) == text
}

// FieldOfHeader maps a protocol header such as Tandem-Reply-To to its field,
// reply_to. ok is false for a header that does not start with "Tandem-".
func FieldOfHeader(header string) (name string, ok bool) {
	const prefix, custom = "tandem-", "header-"
	if len(header) < len(prefix) || !strings.EqualFold(header[:len(prefix)], prefix) {
		return "", false
	}
	name = strings.ToLower(header[len(prefix):])
	if rest, found := strings.CutPrefix(name, custom); found {
		return HeaderParameter + rest, true
	}
	return strings.ReplaceAll(name, "-", "_"), true
}

// Finish makes the message. contentType decides the kind of body and is kept,
// unless it is absent or curl's default. Text and JSON are stored in UTF-8, and JSON without a byte-order mark.
func (m *RawMessage) Finish(body []byte, contentType string, limits *core.Limits) (OneMessage, error) {
	given := m.fields.Get(core.FieldContentType)
	media := MediaType(contentType)
	if media == "" || media == "application/x-www-form-urlencoded" {
		media = MediaType(string(given))
		contentType = ""
	}

	kind, declared := declaredKind(media)
	var err error
	switch {
	case m.tombstone:
		kind = core.Tombstone
		err = core.CheckBody(kind, body, limits)
	case !declared:
		kind, body = sniffTyped(body, contentType, limits.JSONDepth)
	case kind != core.Bytes:
		body, contentType, err = declaredText(kind, body, contentType, limits)
	}
	if err != nil {
		return OneMessage{}, err
	}

	if given == nil && contentType != "" {
		m.fields = core.AppendField(m.fields, core.FieldContentType, contentType)
	}
	if m.typedHeaders != nil {
		typed, err := ParseTypedHeaders(m.typedHeaders, limits)
		if err != nil {
			return OneMessage{}, core.AsError(err).In("%s", core.FieldTypedHeader)
		}
		m.fields = m.fields.WithHeaders(typed)
	}
	const headBytes = 10 // room for the record's two lengths
	message := OneMessage{core.Batch{Data: make([]byte, 0, headBytes+len(m.fields)+len(body))}}
	err = message.Add(core.Record{Kind: kind, Fields: m.fields, Body: body}, limits)
	return message, err
}

// declaredText prepares and checks a body whose type says that it is text or JSON.
func declaredText(kind core.BodyKind, body []byte, contentType string, limits *core.Limits) ([]byte, string, error) {
	body, contentType, err := DecodeCharset(body, contentType)
	if err != nil {
		return nil, "", err
	}
	if kind == core.JSON {
		body = core.ToUTF8(body)
	}
	return body, contentType, core.CheckBody(kind, body, limits)
}

// sniffTyped finds the kind of a body whose type does not decide it. One in another charset is kept as bytes and
// not converted, because a format such as XML also names its charset inside.
func sniffTyped(body []byte, contentType string, maxDepth int) (core.BodyKind, []byte) {
	if _, typeAfter, _ := DecodeCharset(body, contentType); typeAfter != contentType {
		return core.Bytes, body
	}
	return SniffBody(body, maxDepth)
}

// MediaType is a Content-Type in lower case and without its parameters.
func MediaType(contentType string) string {
	media, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(media))
}

func declaredKind(media string) (core.BodyKind, bool) {
	switch {
	case media == "application/json" || strings.HasSuffix(media, "+json"):
		return core.JSON, true
	case strings.HasPrefix(media, "text/"):
		return core.Text, true
	}
	return core.Bytes, media == "application/octet-stream"
}

// SniffKind is the kind of a body of no declared type: the first of JSON, text and bytes that fits.
func SniffKind(body []byte, maxDepth int) core.BodyKind {
	switch {
	case core.IsJSON(body, maxDepth):
		return core.JSON
	case utf8.Valid(body):
		return core.Text
	}
	return core.Bytes
}
