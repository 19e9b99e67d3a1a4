package natsapi

import (
	"encoding/base64"
	"encoding/binary"
	"net/textproto"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// omittedHeader marks a message whose fields and headers are left out, since no NATS message has room for them.
// Only another broker's protocol can store so many.
const omittedHeader = "Tandem-Omitted"

// headersWithin returns the NATS headers for a record that must fit in a NATS message of maxPayload bytes.
func headersWithin(record core.Record, maxPayload int) nats.Header {
	const deliveryBytes = 4 << 10 // the headers that say where the message came from
	headers := headersOf(record)
	size := deliveryBytes + len(record.Body)
	for name, values := range headers {
		size += len(name) + len(": ") + len(values[0]) + len(crlf)
	}
	if size <= maxPayload {
		return headers
	}

	headers = headersOf(core.Record{Kind: record.Kind})
	headers.Set(omittedHeader, "the key and headers do not fit in a NATS message; read this message over HTTP")
	return headers
}

// headersOf returns the NATS headers for a record's fields. It is the inverse of rawMessage.
func headersOf(record core.Record) nats.Header {
	headers := nats.Header{}
	escaped := url.Values{}
	setField := func(name string, value []byte) {
		if survivesAsValue(value) {
			headers.Set(headerOfField(name), string(value))
		} else {
			escaped.Set(name, string(value))
		}
	}

	var compound core.FieldSet
	for field, value := range record.Fields.All {
		switch {
		case field == core.FieldKey && !utf8.Valid(value):
			setField(api.KeyBase64, base64.StdEncoding.AppendEncode(nil, value))
		case field.IsString():
			setField(field.String(), value)
		case !field.IsShown():
		case field.IsNumber():
			number, _ := binary.Varint(value)
			setField(field.String(), strconv.AppendInt(nil, number, 10))
		default:
			compound |= 1 << field
		}
	}
	for _, field := range [...]core.Field{core.FieldTypedHeader, core.FieldProperties} {
		if compound.Has(field) {
			setField(field.String(), api.AppendCompoundField(nil, record.Fields, field))
		}
	}
	for name, text := range record.Fields.TextHeaders {
		if survivesAsName(string(name)) && survivesAsValue(text) {
			headers.Set(string(name), string(text))
		} else {
			escaped.Set(api.HeaderParameter+string(name), string(text))
		}
	}

	if record.Kind == core.Tombstone {
		headers.Set("Tandem-Tombstone", "true")
	}
	if len(escaped) > 0 {
		headers.Set(escapedHeader, escaped.Encode())
	}
	return headers
}

func headerOfField(name string) string {
	return textproto.CanonicalMIMEHeaderKey("tandem-" + strings.ReplaceAll(name, "_", "-"))
}

// survivesAsValue reports whether a value would reach a client unchanged in a NATS header.
func survivesAsValue(value []byte) bool {
	text := string(value)
	isControl := func(r rune) bool { return r < ' ' || r == 0x7f }
	return text == strings.TrimSpace(text) && !strings.ContainsFunc(text, isControl)
}

// survivesAsName reports whether a name is valid for a NATS header, and is not one that Tandem, the NATS server or
// its clients would act on.
func survivesAsName(name string) bool {
	_, isField := api.FieldOfHeader(name)
	if isField || strings.HasPrefix(strings.ToLower(name), "nats-") || name == "Status" {
		return false
	}
	isIllegal := func(r rune) bool { return r <= ' ' || r >= 0x7f || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) }
	return !strings.ContainsFunc(name, isIllegal)
}
