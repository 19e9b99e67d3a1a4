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
	// leftoverHeader holds, as a URL's query, what a captured message came with that fits neither a field nor a header of its own.
	leftoverHeader = "Tandem-Leftover"
	// cutMark ends that header if even it had no room for all.
	cutMark = "&..."
)

// capturedMessage keeps whatever NATS delivers, but for a body past the limit. A publisher that
// gets an answer is refused instead if the answer would confirm something that it asked for and does not get.
func capturedMessage(r *arrival, limits *core.Limits) (api.OneMessage, error) {
	isAnswered := r.inbox() != ""
	if len(r.Header) == 0 && (r.acks || r.Reply == "") {
		// The usual message needs none of the care below.
		var raw api.RawMessage
		if raw.Set(core.FieldRoute.String(), r.Subject) == nil {
			if message, err := raw.Finish(r.Data, "", limits); err == nil {
				return message, nil
			}
		}
	}
	k := keeper{limits: limits, leftover: url.Values{}}
	headers, err := decodeHeaders(r.Header, limits)
	if err != nil && isAnswered {
		return api.OneMessage{}, err
	} else if err != nil {
		headers = k.salvage(r.Header[:min(len(r.Header), largestBlock(limits))])
	}
	k.setText(core.FieldRoute, r.Subject)
	for _, header := range slices.Sorted(maps.Keys(headers)) {
		field, _ := api.FieldOfHeader(header)
		// The subject is the route, whatever the publisher says.
		if isAboutDelivery(header, headers) || field == core.FieldRoute.String() {
			continue
		}
		if err := k.set(header, headers[header], r); err != nil {
			if isAnswered && isInstruction(header) {
				return api.OneMessage{}, core.AsError(err).In("header %s", core.Quote(header))
			}
			k.keep(header, strings.Join(headers[header], ", "))
		}
	}
	if !r.acks && r.Reply != "" && k.fields.Get(core.FieldReplyTo) == nil {
		k.setText(core.FieldReplyTo, r.Reply)
	}
	return k.finish(r.Data, headers.Get("Content-Type"))
}

// isInstruction reports a header that asks for something, where others only describe the message.
func isInstruction(header string) bool {
	field, isField := api.FieldOfHeader(header)
	if isField {
		return !strings.HasPrefix(field, api.HeaderParameter)
	}
	return strings.EqualFold(header, nats.MsgIdHdr) || steersJetStream(header)
}

// keeper gathers a message's fields one at a time, so that one that is not valid costs no other.
type keeper struct {
	limits *core.Limits
	// fields has all but the headers.
	fields      core.Fields
	isTombstone bool
	headers     [][2]string
	leftover    url.Values
}

// set takes a header as a publish would, or changes nothing.
func (k *keeper) set(header string, values []string, r *arrival) error {
	if _, isField := api.FieldOfHeader(header); !isField && !isInstruction(header) {
		k.keep(header, strings.Join(values, ", "))
		return nil
	}
	var raw api.RawMessage
	if err := setHeader(&raw, header, values, r.exchange); err != nil {
		return err
	}
	alone, err := raw.Finish(nil, "", k.limits)
	if err != nil {
		return err
	}
	record, fields := alone.Record(0), k.fields
	switch {
	case alone.Uses.Has(core.FieldExpectOffset, core.FieldExpectKeyOffset):
		return core.Errorf(core.Invalid, "an expected offset has no meaning in an exchange; leave it out, or publish straight to a log")
	case record.Kind == core.Tombstone && len(r.Data) > 0:
		return core.CheckBody(core.Tombstone, r.Data, k.limits)
	}
	for field, value := range record.Fields.All {
		earlier := fields.Get(field)
		if field != core.FieldHeader && field != core.FieldRoute && (earlier == nil || string(earlier) != string(value)) {
			fields = core.AppendField(fields, field, value)
		}
	}
	if err := new(core.Batch).Add(core.Record{Fields: fields}, k.limits); err != nil {
		return err
	}
	k.fields, k.isTombstone = fields, k.isTombstone || record.Kind == core.Tombstone
	for field, value := range record.Fields.All {
		if name, text, _ := core.SplitHeader(value); field == core.FieldHeader {
			k.keep(string(name), string(text))
		}
	}
	return nil
}

// setText gives a field as much of the text as fits, and then keeps the whole of it as a leftover.
func (k *keeper) setText(field core.Field, text string) {
	fitting := strings.ToValidUTF8(text[:min(len(text), k.limits.KeyBytes)], "?")
	if fitting != text {
		k.leftover.Add(field.String(), text)
	}
	k.fields = core.AppendField(k.fields, field, fitting)
}

func (k *keeper) keep(name, value string) { k.headers = append(k.headers, [2]string{name, value}) }

// salvage takes the lines of a broken block that are headers, and keeps the others as leftovers.
func (k *keeper) salvage(block []byte) nats.Header {
	headers := nats.Header{}
	for line := range strings.SplitSeq(strings.TrimPrefix(string(block), headerStart), crlf) {
		name, value, isHeader := strings.Cut(line, ":")
		if isHeader && name != "" {
			headers.Add(name, strings.TrimLeft(value, " \t"))
		} else if line != "" {
			k.leftover.Add("line", line)
		}
	}
	return headers
}

// appendHeaders gives each header a place of its own if all fit. Otherwise half of the bytes are kept for the leftovers.
func (k *keeper) appendHeaders(fields core.Fields) core.Fields {
	bytes, seen := 0, map[string]bool{}
	var valid [][2]string
	for _, header := range k.headers {
		name, value := header[0], header[1]
		if name == "" || name == leftoverHeader || seen[name] || !utf8.ValidString(name) || !utf8.ValidString(value) {
			k.leftover.Add(api.HeaderParameter+name, value)
			continue
		}
		seen[name] = true
		bytes += len(name) + len(value)
		valid = append(valid, header)
	}
	places, room := k.limits.Headers, k.limits.HeaderBytes
	if len(k.leftover) > 0 || len(valid) > places || bytes > room {
		places, room = places-1, room/2
	}
	used := 0
	for _, header := range valid {
		if size := len(header[0]) + len(header[1]); places > 0 && used+size <= room {
			fields = core.AppendHeader(fields, header[0], header[1])
			places, used = places-1, used+size
		} else {
			k.leftover.Add(api.HeaderParameter+header[0], header[1])
		}
	}
	text, most := k.leftover.Encode(), k.limits.HeaderBytes-used-len(leftoverHeader)
	if text == "" || most < len(cutMark) {
		return fields
	}
	if len(text) > most {
		text = text[:most-len(cutMark)]
		// An escape that is cut in two would make the whole value unreadable.
		if escape := strings.LastIndexByte(text, '%'); escape >= 0 && escape > len(text)-len("%00") {
			text = text[:escape]
		}
		text += cutMark
	}
	return core.AppendHeader(fields, leftoverHeader, text)
}

// finish stores a body that is not what its type says as the kind that fits.
func (k *keeper) finish(body []byte, contentType string) (api.OneMessage, error) {
	var raw api.RawMessage
	if given := k.fields.Get(core.FieldContentType); given != nil && contentType == "" {
		contentType = string(given)
	}
	typed, err := raw.Finish(body, contentType, k.limits)
	if err != nil {
		typed, err = new(api.RawMessage).Finish(body, "", k.limits)
	} else if !typed.Uses.Has(core.FieldContentType) {
		contentType = ""
	}
	if err != nil {
		return typed, err
	}
	if contentType != "" && k.fields.Get(core.FieldContentType) == nil {
		k.setText(core.FieldContentType, contentType)
	}
	record := typed.Record(0)
	if k.isTombstone {
		record.Kind = core.Tombstone
	}
	record.Fields = k.appendHeaders(k.fields)
	var message api.OneMessage
	err = message.Add(record, k.limits)
	return message, err
}
