package load

import (
	"encoding/base64"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/internal/memory"
)

// What JSON adds to a name and a body: field names, punctuation, numbers, a time and a receipt.
const (
	messageFraming = 176
	fieldsFraming  = 64
	resultFraming  = 64
	answerFraming  = 256
)

// numbersBytes is about what the binary form takes for the numbers of one result.
const numbersBytes = 12

// SizeOf is the size of the messages in an answer.
func SizeOf(answer any) int64 {
	if carrier, ok := answer.(api.Carrier); ok {
		return int64(carrier.Carried().Bytes())
	}
	return 0
}

// JSONSize is about the length of an answer's JSON, and rarely less. Escapes and repeated names
// can make that many times the answer's own memory.
func JSONSize(answer any) int {
	bytes := answerFraming
	switch answer := answer.(type) {
	case api.Carrier:
		for i := range answer.Carried().Runs {
			bytes += runJSONSize(&answer.Carried().Runs[i])
		}
	case *api.Results:
		bytes += resultsJSONSize(answer)
	case *api.OneResult:
		bytes += resultsJSONSize(&answer.Results)
	case *api.PublishAck:
		bytes += resultsJSONSize(&answer.Results)
	case *api.Transaction:
		bytes += memory.SizeOf(answer.Ops)
		for i := range answer.Results {
			bytes += resultFraming + resultsJSONSize(&answer.Results[i].Published)
		}
	default:
		bytes += memory.SizeOf(answer)
	}
	return bytes
}

// BinarySize is JSONSize for an answer that has a binary form.
func BinarySize(answer any) int {
	bytes := answerFraming
	switch answer := answer.(type) {
	case api.Carrier:
		for _, run := range answer.Carried().Runs {
			bytes += resultFraming + len(run.Source) + len(run.Notes) + len(run.Records)
		}
	case *api.Results:
		bytes += resultsBinarySize(answer)
	case *api.Transaction:
		bytes += memory.SizeOf(answer.Ops)
		for i := range answer.Results {
			bytes += numbersBytes + resultsBinarySize(&answer.Results[i].Published)
		}
	}
	return bytes
}

func resultsBinarySize(results *api.Results) (bytes int) {
	for _, run := range results.Runs {
		bytes += numbersBytes
		for _, to := range run.Routed {
			bytes += numbersBytes + len(to.Name)
		}
	}
	return bytes
}

func runJSONSize(run *api.Run) int {
	bytes := run.Count * (messageFraming + len(run.Source) + len(run.Notes))
	for _, record := range run.All {
		if len(record.Fields) > 0 {
			bytes += fieldsFraming + memory.EscapedSize(record.Fields) + wideJSONSize(record.Fields)
		}
		switch record.Kind {
		case core.JSON:
			bytes += len(record.Body)
		case core.Text:
			bytes += memory.EscapedSize(record.Body)
		default:
			bytes += base64.StdEncoding.EncodedLen(len(record.Body))
		}
	}
	return bytes
}

// wideJSONSize is what JSON adds for a timestamp, typed headers and properties.
func wideJSONSize(fields core.Fields) int {
	// An item of a table can take 3 bytes in a record, and itemFraming in JSON.
	const itemFraming, nestedGrowth = 64, 16
	bytes, headers, hasTyped := 0, 0, false
	for field, data := range fields.All {
		switch field {
		case core.FieldTimestamp:
			bytes += len(`,"timestamp":-9223372036854775808`)
		case core.FieldProperties:
			bytes += itemFraming + nestedGrowth*len(data)
		case core.FieldHeader:
			headers++
		case core.FieldTypedHeader:
			headers++
			hasTyped = true
			_, valueType, value, _ := core.SplitTypedHeader(data)
			if valueType == core.HeaderTable || valueType == core.HeaderArray {
				bytes += nestedGrowth * len(value)
			} else if valueType != core.HeaderText && valueType != core.HeaderNull {
				bytes += itemFraming // a number's digits
			}
		}
	}
	if hasTyped {
		// Each header is then written a second time.
		bytes += headers*itemFraming + memory.EscapedSize(fields)
	}
	return bytes
}

func resultsJSONSize(results *api.Results) (bytes int) {
	for _, run := range results.Runs {
		each := resultFraming
		for _, to := range run.Routed {
			each += len(to.Name) + resultFraming/2
		}
		bytes += run.Count * each
	}
	return bytes
}
