package natsapi

import (
	"cmp"
	"maps"
	"net/textproto"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// escapedHeader carries, as a URL's query, the fields and headers that a NATS header would alter.
const escapedHeader = "Tandem-Escaped"

// The headers that say where a delivered message lies.
const (
	logHeader       = "Tandem-Log"
	partitionHeader = "Tandem-Partition"
	offsetHeader    = "Tandem-Offset"
	nextHeader      = "Tandem-Next"
	queueHeader     = "Tandem-Queue"
	seqHeader       = "Tandem-Seq"
	attemptHeader   = "Tandem-Attempt"
	receiptHeader   = "Tandem-Receipt"
	timeHeader      = "Tandem-Time"
)

// isAboutDelivery lets a delivered message be published again with its headers as they are.
func isAboutDelivery(header string, all nats.Header) bool {
	switch header {
	case logHeader, offsetHeader, nextHeader, queueHeader, seqHeader, attemptHeader, receiptHeader, timeHeader:
		return true
	}
	return header == partitionHeader && all.Get(offsetHeader) != ""
}

func rawMessage(message *nats.Msg, name string, limits *core.Limits) (api.OneMessage, error) {
	var raw api.RawMessage
	if len(message.Header) == 0 {
		return raw.Finish(message.Data, "", limits)
	}
	for _, header := range slices.Sorted(maps.Keys(message.Header)) {
		if isAboutDelivery(header, message.Header) {
			continue
		}
		if err := setHeader(&raw, header, message.Header[header], name); err != nil {
			return api.OneMessage{}, core.AsError(err).In("header %s", core.Quote(header))
		}
	}
	return raw.Finish(message.Data, message.Header.Get("Content-Type"), limits)
}

func setHeader(raw *api.RawMessage, header string, values []string, name string) error {
	field, isField := api.FieldOfHeader(header)
	switch {
	case header == escapedHeader:
		query, err := url.ParseQuery(strings.Join(values, "&"))
		if err != nil {
			return core.Errorf(core.Invalid, "it is not URL-encoded (%v); write it like a query: header.note=a%%0Ab", err)
		}
		return raw.SetQuery(query)
	case header == nats.MsgIdHdr:
		return raw.Set(core.FieldID.String(), values[0])
	case header == nats.ExpectedStreamHdr && values[0] == name:
		return nil
	case strings.HasPrefix(header, "Nats-Expected-"):
		return core.Errorf(core.Invalid, "Tandem does not check this JetStream expectation; leave it out")
	case isField:
		return raw.SetQuery(url.Values{field: values})
	}
	return raw.Set(api.HeaderParameter+header, strings.Join(values, ", "))
}

func headerInAnyCase(headers nats.Header, name string) string {
	for header := range headers {
		if strings.EqualFold(header, name) {
			return headers.Get(header)
		}
	}
	return ""
}

// setBatchID takes the one field that a header can give a batch.
func setBatchID(batch *api.BatchRequest, headers nats.Header) error {
	for header := range headers {
		if field, isField := api.FieldOfHeader(header); field == core.FieldID.String() {
			batch.ID = cmp.Or(batch.ID, headers.Get(header))
		} else if isField {
			return core.Errorf(core.Invalid, "a batch takes no header %s; give each message that field", core.Quote(header))
		}
	}
	batch.ID = cmp.Or(batch.ID, headers.Get(nats.MsgIdHdr))
	return nil
}

// headersOf is the opposite of rawMessage.
func headersOf(record core.Record) nats.Header {
	headers, escaped := nats.Header{}, url.Values{}
	for field, value := range record.Fields.All {
		switch {
		case field < core.FieldHeader && survivesAsValue(value):
			headers.Set(headerOfField(field), string(value))
		case field < core.FieldHeader:
			escaped.Set(field.String(), string(value))
		case field == core.FieldHeader:
			if name, text, _ := core.SplitHeader(value); survivesAsName(string(name)) && survivesAsValue(text) {
				headers.Set(string(name), string(text))
			} else {
				escaped.Set(api.HeaderParameter+string(name), string(text))
			}
		case field == core.FieldPriority:
			priority, _ := record.Fields.Number(field)
			headers.Set("Tandem-Priority", strconv.FormatInt(priority, 10))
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

func headerOfField(field core.Field) string {
	return textproto.CanonicalMIMEHeaderKey("tandem-" + strings.ReplaceAll(field.String(), "_", "-"))
}

func survivesAsValue(value []byte) bool {
	text := string(value)
	return text == strings.TrimSpace(text) && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == 0x7f })
}

// survivesAsName also keeps out the names that Tandem, the NATS server or its clients would act on.
func survivesAsName(name string) bool {
	_, isField := api.FieldOfHeader(name)
	return !isField && !strings.HasPrefix(name, "Nats-") && name != "Status" &&
		!strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r >= 0x7f || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) })
}
