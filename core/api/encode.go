package api

import (
	"bytes"
	"encoding/base64"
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

// closeList ends a list whose items each left a comma behind.
func closeList(dst []byte, closing byte) []byte {
	return append(bytes.TrimSuffix(dst, []byte{','}), closing)
}

// AppendMessages appends each message of the run as a JSON object, and separator after each.
func (r *Run) AppendMessages(dst []byte, separator byte) []byte {
	var headSpace, tailSpace [128]byte
	head, tail := r.appendHead(headSpace[:0]), r.appendTail(tailSpace[:0])
	for position, record := range r.All {
		dst = append(dst, head...)
		if r.Mode != ExchangeMode {
			dst = strconv.AppendInt(dst, position, 10)
		}
		dst = append(dst, tail...)
		if r.Delivery != 0 {
			dst = append(r.Receipt(position).appendTo(append(dst, `,"receipt":"`...)), '"')
		}
		if len(record.Fields) > 0 {
			dst = appendFields(dst, record.Fields)
		}
		dst = append(appendBody(dst, record), '}', separator)
	}
	return dst
}

// appendHead writes what comes before a message's offset or seq.
func (r *Run) appendHead(dst []byte) []byte {
	if r.Mode == ExchangeMode {
		return core.AppendJSONString(append(dst, `{"exchange":`...), []byte(r.Source))
	}
	if r.Mode == QueueMode {
		return append(core.AppendJSONString(append(dst, `{"queue":`...), []byte(r.Source)), `,"seq":`...)
	}
	dst = core.AppendJSONString(append(dst, `{"log":`...), []byte(r.Source))
	dst = strconv.AppendInt(append(dst, `,"partition":`...), int64(r.Partition), 10)
	return append(dst, `,"offset":`...)
}

// appendTail writes what the run's messages share after it.
func (r *Run) appendTail(dst []byte) []byte {
	dst = append(core.Time(r.Time).AppendFormat(append(dst, `,"time":"`...), time.RFC3339Nano), '"')
	if r.Mode == QueueMode {
		dst = strconv.AppendInt(append(dst, `,"attempt":`...), int64(r.Attempt), 10)
	}
	if len(r.Notes) > len("{}") {
		dst = append(append(dst, ','), r.Notes[1:len(r.Notes)-1]...)
	}
	return dst
}

func appendFields(dst []byte, fields core.Fields) []byte {
	hasHeaders := false
	for field, value := range fields.All {
		switch {
		case field < core.FieldHeader:
			dst = append(append(append(dst, `,"`...), field.String()...), `":`...)
			dst = core.AppendJSONString(dst, value)
		case field == core.FieldHeader:
			hasHeaders = true
		case field == core.FieldPriority:
			priority, _ := binary.Varint(value)
			dst = strconv.AppendInt(append(dst, `,"priority":`...), priority, 10)
		}
	}
	if !hasHeaders {
		return dst
	}
	dst = append(dst, `,"headers":{`...)
	for field, header := range fields.All {
		if field == core.FieldHeader {
			name, value, _ := core.SplitHeader(header)
			dst = append(core.AppendJSONString(dst, name), ':')
			dst = append(core.AppendJSONString(dst, value), ',')
		}
	}
	return closeList(dst, '}')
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
		return append(base64.StdEncoding.AppendEncode(append(dst, `,"base64":"`...), record.Body), '"')
	}
}

// appendForPublish writes a record as a publisher would, with the fields that only steer the publish.
func appendForPublish(dst []byte, record core.Record) []byte {
	opening := len(dst)
	dst = appendFields(appendBody(dst, record), record.Fields)
	dst[opening] = '{'
	for field, value := range record.Fields.All {
		if field <= core.FieldHeader || field == core.FieldPriority {
			continue
		}
		number, _ := binary.Varint(value)
		dst = append(append(append(dst, `,"`...), field.String()...), `":`...)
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
