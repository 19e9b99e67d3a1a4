package natsapi

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

const (
	// leftoverHeader holds, encoded as a URL's query, whatever a captured message came with that fits neither a field
	// nor a header of its own.
	leftoverHeader = "Tandem-Leftover"
	// truncationMark ends that header if even it had no room for everything.
	truncationMark = "&..."
)

// capturedMessage makes a message of whatever NATS delivers, unless its body is past the limit. Most publishers get
// no answer, so a refusal would lose their message unnoticed. A publisher that does get an answer is refused if it
// asks for something that it cannot have, since the answer would seem to confirm that.
func capturedMessage(r *inbound, limits *core.Limits) (api.OneMessage, error) {
	if len(r.Header) == 0 && (r.acks || r.Reply == "") {
		// The usual message needs none of the care below.
		var raw api.RawMessage
		err := raw.Set(core.FieldRoute.String(), r.Subject)
		if err == nil {
			if message, err := raw.Finish(r.Data, "", limits); err == nil {
				return message, nil
			}
		}
	}

	mb := &messageBuilder{limits: limits, leftover: url.Values{}}
	message, err := mb.build(r)
	isWide := mb.typedHeaders != nil || mb.fields.Get(core.FieldProperties) != nil
	if err != nil && isWide && r.inbox() == "" {
		// Its typed headers or properties may have left no room for the other headers.
		mb = &messageBuilder{limits: limits, leftover: url.Values{}, textOnly: true}
		return mb.build(r)
	}
	return message, err
}

func (mb *messageBuilder) build(r *inbound) (api.OneMessage, error) {
	isAnswered := r.inbox() != ""
	limits := mb.limits
	headers, err := decodeHeaders(r.Header, limits)
	if err != nil && isAnswered {
		return api.OneMessage{}, err
	} else if err != nil {
		block := r.Header[:min(len(r.Header), largestBlock(limits))]
		headers = mb.parseLeniently(block)
	}

	mb.setText(core.FieldRoute, r.Subject)
	for _, header := range slices.Sorted(maps.Keys(headers)) {
		field, _ := api.FieldOfHeader(header)
		// The subject is the route, whatever the publisher says.
		if isAboutDelivery(header, headers) || field == core.FieldRoute.String() {
			continue
		}
		if err := mb.set(header, headers[header], r); err != nil {
			if isAnswered && isInstruction(header) {
				return api.OneMessage{}, core.AsError(err).In("header %s", core.Quote(header))
			}
			mb.addHeader(header, strings.Join(headers[header], ", "))
		}
	}

	if !r.acks && r.Reply != "" && mb.fields.Get(core.FieldReplyTo) == nil {
		mb.setText(core.FieldReplyTo, r.Reply)
	}
	return mb.finish(r.Data, headers.Get("Content-Type"))
}

// isInstruction reports a header that asks for something, where others only describe the message.
func isInstruction(header string) bool {
	field, isField := api.FieldOfHeader(header)
	if isField {
		return !strings.HasPrefix(field, api.HeaderParameter)
	}
	return strings.EqualFold(header, nats.MsgIdHdr) || isJetStreamDirective(header)
}

// messageBuilder gathers a captured message's fields one at a time, so that an invalid one does not spoil the others.
type messageBuilder struct {
	limits *core.Limits
	// fields has all but the headers.
	fields      core.Fields
	isTombstone bool
	// headers are pairs of a name and a value.
	headers  [][2]string
	leftover url.Values
	// typedHeaders is set if the publisher has listed its headers with their types.
	typedHeaders []core.Header
	// textOnly makes it refuse typed headers and properties, so that their JSON is kept like any other header.
	textOnly bool
}

// set takes a header as a publish would. If it returns an error, it has changed nothing.
func (mb *messageBuilder) set(header string, values []string, r *inbound) error {
	if _, isField := api.FieldOfHeader(header); !isField && !isInstruction(header) {
		mb.addHeader(header, strings.Join(values, ", "))
		return nil
	}
	var raw api.RawMessage
	if err := setHeader(&raw, header, values, r.exchange); err != nil {
		return err
	}
	single, err := raw.Finish(nil, "", mb.limits)
	if err != nil {
		return err
	}

	record := single.Record(0)
	fields := mb.fields
	switch {
	case single.Uses.Has(core.FieldExpectOffset, core.FieldExpectKeyOffset):
		return core.Errorf(core.Invalid,
			"an expected offset has no meaning in an exchange; leave it out, or publish straight to a log")
	case record.Kind == core.Tombstone && len(r.Data) > 0:
		return core.CheckBody(core.Tombstone, r.Data, mb.limits)
	case single.Uses.Has(core.FieldTypedHeader, core.FieldProperties) && mb.textOnly:
		return core.TooLarge
	}
	for field, value := range record.Fields.All {
		earlier := fields.Get(field)
		isRepeat := earlier != nil && string(earlier) == string(value)
		isHeader := field == core.FieldHeader || field == core.FieldTypedHeader
		if !isHeader && field != core.FieldRoute && !isRepeat {
			fields = core.AppendField(fields, field, value)
		}
	}
	if err := new(core.Batch).Add(core.Record{Fields: fields}, mb.limits); err != nil {
		return err
	}

	mb.fields = fields
	mb.isTombstone = mb.isTombstone || record.Kind == core.Tombstone
	if single.Uses.Has(core.FieldTypedHeader) {
		mb.typedHeaders = slices.AppendSeq(mb.typedHeaders, record.Fields.Headers)
		return nil
	}
	for name, text := range record.Fields.TextHeaders {
		mb.addHeader(string(name), string(text))
	}
	return nil
}

// setText gives a field as much of the text as fits. If that is not all of it, the whole is kept as a leftover.
func (mb *messageBuilder) setText(field core.Field, text string) {
	fitting := strings.ToValidUTF8(text[:min(len(text), mb.limits.KeyBytes)], "?")
	if fitting != text {
		mb.leftover.Add(field.String(), text)
	}
	mb.fields = core.AppendField(mb.fields, field, fitting)
}

func (mb *messageBuilder) addHeader(name, value string) {
	mb.headers = append(mb.headers, [2]string{name, value})
}

// parseLeniently returns those lines of a malformed block that are headers, and keeps the others as leftovers.
func (mb *messageBuilder) parseLeniently(block []byte) nats.Header {
	headers := nats.Header{}
	for line := range strings.SplitSeq(strings.TrimPrefix(string(block), headerStart), crlf) {
		name, value, isHeader := strings.Cut(line, ":")
		if isHeader && name != "" {
			headers.Add(name, strings.TrimLeft(value, " \t"))
		} else if line != "" {
			mb.leftover.Add("line", line)
		}
	}
	return headers
}

// appendHeaders appends the headers to fields. If they do not all fit the limits, one header and half of the bytes
// are set aside for the leftovers, which take the rest.
func (mb *messageBuilder) appendHeaders(fields core.Fields) core.Fields {
	bytes := 0
	seen := map[string]bool{}
	var valid [][2]string
	for _, header := range mb.headers {
		name, value := header[0], header[1]
		if name == "" || name == leftoverHeader || seen[name] || !utf8.ValidString(name) || !utf8.ValidString(value) {
			mb.leftover.Add(api.HeaderParameter+name, value)
			continue
		}
		seen[name] = true
		bytes += len(name) + len(value)
		valid = append(valid, header)
	}

	headersLeft := mb.limits.Headers
	room := mb.limits.HeaderBytes
	if len(mb.leftover) > 0 || len(valid) > headersLeft || bytes > room {
		headersLeft--
		room /= 2
	}
	used := 0
	for _, header := range valid {
		name, value := header[0], header[1]
		size := len(name) + len(value)
		if headersLeft > 0 && used+size <= room {
			fields = core.AppendHeader(fields, name, value)
			headersLeft--
			used += size
		} else {
			mb.leftover.Add(api.HeaderParameter+name, value)
		}
	}
	return mb.appendLeftovers(fields, mb.limits.HeaderBytes-used)
}

// appendLeftovers appends leftoverHeader, cut short if it would take more than room bytes.
func (mb *messageBuilder) appendLeftovers(fields core.Fields, room int) core.Fields {
	text := mb.leftover.Encode()
	most := room - len(leftoverHeader)
	if text == "" || most < len(truncationMark) {
		return fields
	}
	if len(text) > most {
		text = text[:most-len(truncationMark)]
		// An escape that is cut in two would make the whole value unreadable.
		if escape := strings.LastIndexByte(text, '%'); escape >= 0 && escape > len(text)-len("%00") {
			text = text[:escape]
		}
		text += truncationMark
	}
	return core.AppendHeader(fields, leftoverHeader, text)
}

// finish returns the message. A body that is not what its content type says is stored as the kind that it does fit.
func (mb *messageBuilder) finish(body []byte, contentType string) (api.OneMessage, error) {
	var raw api.RawMessage
	if given := mb.fields.Get(core.FieldContentType); given != nil && contentType == "" {
		contentType = string(given)
	}
	typed, err := raw.Finish(body, contentType, mb.limits)
	if err != nil {
		typed, err = new(api.RawMessage).Finish(body, "", mb.limits)
	} else if !typed.Uses.Has(core.FieldContentType) {
		contentType = ""
	}
	if err != nil {
		// JSON in UTF-16 may be within the limit only as it came.
		typed = api.OneMessage{}
		err = typed.Add(core.Record{Kind: api.SniffKind(body, mb.limits.JSONDepth), Body: body}, mb.limits)
	}
	if err != nil {
		return typed, err
	}
	if contentType != "" && mb.fields.Get(core.FieldContentType) == nil {
		mb.setText(core.FieldContentType, contentType)
	}

	record := typed.Record(0)
	if mb.isTombstone {
		record.Kind = core.Tombstone
	}
	record.Fields = mb.appendHeaders(mb.fields)
	if mb.typedHeaders != nil {
		record.Fields = record.Fields.WithHeaders(mb.typedHeaders)
	}
	var message api.OneMessage
	err = message.Add(record, mb.limits)
	return message, err
}
