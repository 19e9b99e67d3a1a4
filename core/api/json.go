package api

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"strconv"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// Failure is the JSON of an error.
type Failure struct {
	Error *core.Error `json:"error"`
}

// AppendJSON appends an answer's JSON. Messages and results are written without reflection.
func AppendJSON(dst []byte, answer any) ([]byte, error) {
	if direct, ok := answer.(interface{ appendJSON([]byte) []byte }); ok {
		return direct.appendJSON(dst), nil
	}
	rest, err := marshal(answer)
	if err != nil {
		return dst, err
	}
	carrier, ok := answer.(Carrier)
	if !ok {
		return append(dst, rest...), nil
	}
	dst = append(dst, `{"messages":[`...)
	for i := range carrier.Carried().Runs {
		dst = carrier.Carried().Runs[i].AppendMessages(dst, ',')
	}
	dst = closeList(dst, ']')
	if len(rest) > len("{}") {
		dst = append(dst, ',')
	}
	return append(dst, rest[1:]...), nil
}

// AppendError appends the JSON of an error.
func AppendError(dst []byte, err error) []byte {
	failure := core.AsError(err)
	out, err := AppendJSON(dst, Failure{failure})
	if err != nil {
		return AppendError(dst, &core.Error{Kind: failure.Kind, Description: failure.Description})
	}
	return out
}

// marshal leaves < > & alone: the output is never HTML, and people read it in terminals.
func marshal(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(out.Bytes(), []byte{'\n'}), err
}

// closeList ends a list in which a comma was written after every item.
func closeList(dst []byte, closing byte) []byte {
	return append(bytes.TrimSuffix(dst, []byte{','}), closing)
}

// AppendMessages appends each message of the run as a JSON object, and separator after each.
func (r *Run) AppendMessages(dst []byte, separator byte) []byte {
	var headSpace, tailSpace [128]byte
	head := r.appendHead(headSpace[:0])
	tail := r.appendTail(tailSpace[:0])

	for position, record := range r.All {
		dst = append(dst, head...)
		if r.Mode != ExchangeMode {
			dst = strconv.AppendInt(dst, position, 10)
		}
		dst = append(dst, tail...)
		if r.Delivery != 0 {
			dst = append(dst, `,"receipt":"`...)
			dst = r.Receipt(position).appendTo(dst)
			dst = append(dst, '"')
		}
		if len(record.Fields) > 0 {
			dst = appendFields(dst, record.Fields)
		}
		dst = appendBody(dst, record)
		dst = append(dst, '}', separator)
	}
	return dst
}

// appendHead writes what comes before a message's offset or seq.
func (r *Run) appendHead(dst []byte) []byte {
	if r.Mode == ExchangeMode {
		return core.AppendJSONString(append(dst, `{"exchange":`...), []byte(r.Source))
	}
	if r.Mode == QueueMode {
		dst = core.AppendJSONString(append(dst, `{"queue":`...), []byte(r.Source))
		return append(dst, `,"seq":`...)
	}
	dst = core.AppendJSONString(append(dst, `{"log":`...), []byte(r.Source))
	dst = strconv.AppendInt(append(dst, `,"partition":`...), int64(r.Partition), 10)
	return append(dst, `,"offset":`...)
}

// appendTail writes what comes after the offset or seq and is the same for all of the run's messages.
func (r *Run) appendTail(dst []byte) []byte {
	dst = append(dst, `,"time":"`...)
	dst = core.Time(r.Time).AppendFormat(dst, time.RFC3339Nano)
	dst = append(dst, '"')
	if r.Mode == QueueMode {
		dst = strconv.AppendInt(append(dst, `,"attempt":`...), int64(r.Attempt), 10)
	}
	if len(r.Notes) > len("{}") {
		dst = append(dst, ',')
		dst = append(dst, r.Notes[1:len(r.Notes)-1]...) // without its braces
	}
	return dst
}

// appendFieldName writes a comma, the field's name and a colon.
func appendFieldName(dst []byte, field core.Field) []byte {
	dst = append(dst, `,"`...)
	dst = append(dst, field.String()...)
	return append(dst, `":`...)
}

// appendFields writes the fields that a consumer sees, each after a comma.
func appendFields(dst []byte, fields core.Fields) []byte {
	var uses core.FieldSet
	for field, value := range fields.All {
		switch {
		case field == core.FieldKey:
			dst = appendTextOrBase64(append(dst, ','), "key", value)
		case field.IsString():
			dst = appendFieldName(dst, field)
			dst = core.AppendJSONString(dst, value)
		case !field.IsShown():
		case field.IsNumber():
			number, _ := binary.Varint(value)
			dst = strconv.AppendInt(appendFieldName(dst, field), number, 10)
		default:
			uses |= 1 << field
		}
	}

	if uses.Has(core.FieldTypedHeader) {
		dst = append(dst, `,"headers":{`...)
		for name, text := range fields.TextHeaders {
			dst = appendTextHeader(dst, name, text)
		}
		dst = closeList(dst, '}')
		dst = append(dst, `,"typed_headers":`...)
		dst = appendTypedHeaders(dst, fields)
	} else if uses.Has(core.FieldHeader) {
		dst = appendPlainHeaders(dst, fields)
	}
	if uses.Has(core.FieldProperties) {
		dst = append(dst, `,"properties":`...)
		dst = appendProperties(dst, fields.Get(core.FieldProperties))
	}
	return dst
}

// appendPlainHeaders writes "headers" for a record without typed ones, in which no name is repeated.
func appendPlainHeaders(dst []byte, fields core.Fields) []byte {
	dst = append(dst, `,"headers":{`...)
	for field, header := range fields.All {
		if field == core.FieldHeader {
			name, text, _ := core.SplitHeader(header)
			dst = appendTextHeader(dst, name, text)
		}
	}
	return closeList(dst, '}')
}

func appendTextHeader(dst, name, text []byte) []byte {
	dst = append(core.AppendJSONString(dst, name), ':')
	return append(core.AppendJSONString(dst, text), ',')
}

func appendBody(dst []byte, record core.Record) []byte {
	switch record.Kind {
	case core.JSON:
		return append(append(dst, `,"value":`...), record.Body...)
	case core.Text:
		return core.AppendJSONString(append(dst, `,"text":`...), record.Body)
	case core.Tombstone:
		return append(dst, `,"tombstone":true`...)
	default:
		return appendBase64(append(dst, `,"base64":`...), record.Body)
	}
}

// appendForPublish writes a record as a publisher would, including the fields that only apply to publishing.
func appendForPublish(dst []byte, record core.Record) []byte {
	opening := len(dst)
	dst = appendBody(dst, record)
	dst[opening] = '{' // in place of the comma before the body
	dst = appendFields(dst, record.Fields)

	for field, value := range record.Fields.All {
		if !field.IsOnlyForPublish() {
			continue
		}
		number, _ := binary.Varint(value)
		dst = appendFieldName(dst, field)
		switch field {
		case core.FieldDelay, core.FieldTTL:
			dst = strconv.AppendQuote(dst, time.Duration(number).String())
		case core.FieldDeliverAt:
			dst = strconv.AppendQuote(dst, core.Time(number).Format(time.RFC3339Nano))
		default:
			dst = strconv.AppendInt(dst, number, 10)
		}
	}
	return append(dst, '}')
}
