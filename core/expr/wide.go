package expr

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// This file has the variables that came with the wider record.

// wideVariable is variable for those that only wideVariables has.
func wideVariable(name string) operation {
	switch name {
	case "timestamp":
		return (*Input).readTimestamp
	case "typed_headers":
		return (*Input).readTypedHeaders
	case "properties":
		return (*Input).readProperties
	}
	return nil
}

func mentionsWideVariable(source string) bool {
	return strings.Contains(source, "timestamp") || strings.Contains(source, "typed_headers") ||
		strings.Contains(source, "properties")
}

// NeedsWideFormat reports whether any of the expressions names a variable that came with the wider record, so that
// a release without that could not load it. It passes over those that are unset or do not compile.
func NeedsWideFormat(limits *core.Limits, sources ...*string) bool {
	for _, source := range sources {
		if source == nil || !mentionsWideVariable(*source) {
			continue
		}
		if p, _, err := compile(*source, limits); err == nil && p.isWide {
			return true
		}
	}
	return false
}

func (in *Input) readTimestamp([]any) any {
	if timestamp, ok := in.fields().Number(core.FieldTimestamp); ok {
		return int(timestamp)
	}
	return nil
}

func (in *Input) readTypedHeaders([]any) any {
	if in.typedHeaders == nil {
		in.reserveForFields()
		in.typedHeaders = in.decodeTable(in.record.Fields.Headers, 0)
	}
	return in.typedHeaders
}

func (in *Input) readProperties([]any) any {
	if in.properties == nil {
		in.reserveForFields()
		table, _ := core.SplitProperties(in.record.Fields.Get(core.FieldProperties))
		in.properties = in.decodeTable(table.Items, 1)
	}
	return in.properties
}

// reserveForFields comes before all headers are decoded. Another protocol may have brought megabytes of them.
func (in *Input) reserveForFields() {
	in.work += len(in.record.Fields) / 8
	if len(in.record.Fields) > smallText {
		in.body.reserve()
	}
}

// decodeTable gives each name its last value.
func (in *Input) decodeTable(items func(func(core.Header) bool), depth int) map[string]any {
	table := map[string]any{}
	for item := range items {
		in.work += entryCost + len(item.Name)
		table[item.Name] = in.decodeHeader(item, depth)
	}
	return table
}

// decodeHeader returns a header's value as expressions have it. Bytes are a string, as fromBase64 gives them.
func (in *Input) decodeHeader(header core.Header, depth int) any {
	switch {
	case depth > core.MaxHeaderDepth:
		return nil
	case header.Type == core.HeaderTable:
		return in.decodeTable(header.Items, depth+1)
	case header.Type == core.HeaderArray:
		values := []any{}
		for item := range header.Items {
			in.work += elementCost
			values = append(values, in.decodeHeader(item, depth+1))
		}
		return values
	}

	in.work += len(header.Value)
	switch value := header.Decode().(type) {
	case nil, string, bool, time.Time:
		return value
	case []byte:
		return string(value)
	case json.Number:
		return parseNumber(header.Value)
	}
	text, _ := header.Text()
	if !core.IsJSON(text, 1) {
		return nil // an infinity or a NaN, which no body can hold either
	}
	return parseNumber(text)
}
