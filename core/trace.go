package core

import (
	"regexp"
	"strings"
)

// The headers of W3C Trace Context.
const (
	TraceParent = "traceparent"
	TraceState  = "tracestate"
)

// maxTraceBytes is how much of each header the standard asks an intermediary to pass on.
const maxTraceBytes = 512

var traceParentSyntax = regexp.MustCompile(`^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-[ -~]*)?$`)

// WithTrace adds a request's trace context to each message that has none of its own. Tracing must not fail
// a publish, so a malformed context is dropped, and a message with no room for the headers goes without.
func (b *Batch) WithTrace(parent, state string, limits *Limits) {
	if b.Len() == 0 || len(parent) > maxTraceBytes || !traceParentSyntax.MatchString(parent) {
		return
	}
	context := AppendHeader(nil, TraceParent, parent)
	if state != "" && len(state) <= maxTraceBytes {
		context = AppendHeader(context, TraceState, state)
	}

	traced := Batch{
		Data: make([]byte, 0, len(b.Data)+b.Len()*(len(context)+2)),
		Ends: make([]uint32, 0, b.Len()),
		Uses: b.Uses,
	}
	var fields Fields
	for i := range b.Len() {
		record := b.Record(i)
		if record.Fields.hasTrace() {
			traced.Append(record)
			continue
		}
		fields = append(fields[:0], record.Fields...)
		fields = append(fields, context...)
		if err := traced.Add(Record{Kind: record.Kind, Fields: fields, Body: record.Body}, limits); err != nil {
			traced.Append(record)
		}
	}
	*b = traced
}

func (f Fields) hasTrace() bool {
	for field, header := range f.All {
		name, _, _, isHeader := SplitAnyHeader(field, header)
		if isHeader && strings.EqualFold(string(name), TraceParent) {
			return true
		}
	}
	return false
}
