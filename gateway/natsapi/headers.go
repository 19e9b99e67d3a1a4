package natsapi

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// escapedHeader carries, encoded as a URL's query, the fields and headers that a NATS header cannot hold unchanged.
const escapedHeader = "Tandem-Escaped"

// The headers that say where a delivered message came from.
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

// isAboutDelivery reports a header that a delivery adds. A publish ignores those, so that a delivered message can be
// published again with its headers as they are.
func isAboutDelivery(header string, all nats.Header) bool {
	switch header {
	case logHeader, offsetHeader, nextHeader, queueHeader, seqHeader, attemptHeader, receiptHeader, timeHeader:
		return true
	}
	return header == partitionHeader && all.Get(offsetHeader) != ""
}

// isJetStreamDirective reports a header that would change how JetStream stores or delivers a message.
func isJetStreamDirective(header string) bool {
	const prefix = "nats-"
	if len(header) < len(prefix) || !strings.EqualFold(header[:len(prefix)], prefix) {
		return false
	}
	word, _, _ := strings.Cut(strings.ToLower(header[len(prefix):]), "-")
	switch word {
	case "expected", "ttl", "rollup", "batch", "schedule", "incr", "counter", "required":
		return true
	}
	return strings.EqualFold(header, "Nats-Trace-Only")
}

// checkDirective refuses a JetStream directive, since ignoring it would mislead the publisher. The exception is
// Nats-Expected-Stream, if it names the request's own target.
func checkDirective(header string, values []string, target string) error {
	isOther := func(name string) bool { return name != target }
	switch lower := strings.ToLower(header); {
	case strings.EqualFold(header, nats.ExpectedStreamHdr) && target != "" && !slices.ContainsFunc(values, isOther):
		return nil
	case strings.HasPrefix(lower, "nats-expected-"):
		return core.Errorf(core.Invalid, "Tandem does not check this JetStream expectation; leave it out")
	case lower == "nats-ttl":
		return core.Errorf(core.Invalid,
			`Tandem does not act on this JetStream header; leave it out, or give a queue's message a "ttl"`)
	case strings.HasPrefix(lower, "nats-schedule"):
		return core.Errorf(core.Invalid,
			`Tandem does not act on this JetStream header; leave it out, or give a queue's message a "delay"`)
	case strings.HasPrefix(lower, "nats-batch"):
		return core.Errorf(core.Invalid,
			"Tandem has no JetStream batches; send the messages in one batch request or transaction")
	}
	return core.Errorf(core.Invalid, "Tandem does not act on this JetStream header; leave it out")
}

// rawMessage makes the message of a single publish to name, from the body and headers of a NATS message.
func rawMessage(body []byte, headers nats.Header, name string, limits *core.Limits) (api.OneMessage, error) {
	var raw api.RawMessage
	if len(headers) == 0 {
		return raw.Finish(body, "", limits)
	}
	for _, header := range slices.Sorted(maps.Keys(headers)) {
		if isAboutDelivery(header, headers) {
			continue
		}
		if err := setHeader(&raw, header, headers[header], name); err != nil {
			return api.OneMessage{}, core.AsError(err).In("header %s", core.Quote(header))
		}
	}
	return raw.Finish(body, headers.Get("Content-Type"), limits)
}

func setHeader(raw *api.RawMessage, header string, values []string, name string) error {
	field, isField := api.FieldOfHeader(header)
	switch {
	case header == escapedHeader:
		query, err := url.ParseQuery(strings.Join(values, "&"))
		if err != nil {
			return core.Errorf(core.Invalid,
				"it is not URL-encoded (%v); write it like a query: header.note=a%%0Ab", err)
		}
		return raw.SetQuery(query)
	case strings.EqualFold(header, nats.MsgIdHdr):
		return raw.Set(core.FieldID.String(), values[0])
	case isJetStreamDirective(header):
		return checkDirective(header, values, name)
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

// setRequestID takes the id of a batch or a transaction from the headers. That is the only field that a header can
// give them, so it refuses the headers for other fields. what and target are the request's kind and name.
func setRequestID(id *string, headers nats.Header, what, target string) error {
	for _, header := range slices.Sorted(maps.Keys(headers)) {
		field, isField := api.FieldOfHeader(header)
		var err error
		switch given := headers.Get(header); {
		case field == core.FieldID.String() || strings.EqualFold(header, nats.MsgIdHdr):
			*id = cmp.Or(*id, given)
			if given != "" && given != *id {
				err = core.Errorf(core.Invalid, "%s has the id %s already; give it one id", what, core.Quote(*id))
			}
		case isField:
			return core.Errorf(core.Invalid,
				"%s takes no header %s; give each message that field", what, core.Quote(header))
		case isJetStreamDirective(header):
			err = checkDirective(header, headers[header], target)
		}
		if err != nil {
			return core.AsError(err).In("header %s", core.Quote(header))
		}
	}
	return nil
}
