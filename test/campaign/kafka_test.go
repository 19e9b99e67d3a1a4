package campaign

import (
	"cmp"
	"encoding/binary"
	"net"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/internal/kmsgtest"
)

// Kafka's requests go out raw, so that only the campaign decides what is sent again. Each response is turned into JSON
// like that of the API, which the model then checks with the same methods.

// overKafkaField marks a message that was read through Kafka.
const overKafkaField = "over_kafka"

// overKafka sends a request on the client's connection, which it dials at its first use.
func overKafka[R kmsg.Response](c *client, request kmsg.Request) R {
	if c.kafka == nil {
		c.kafka = must(net.Dial("tcp", c.world.server.KafkaAddress()))
		overKafka[kmsg.Response](c, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
		login := &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00" + c.name + "\x00" + adminToken)}
		check(kerr.ErrorForCode(overKafka[*kmsg.SASLAuthenticateResponse](c, login).ErrorCode))
	}
	check(c.kafka.SetDeadline(time.Now().Add(patience)))
	return must(kmsgtest.Ask(c.kafka, request)).(R)
}

// kindsOfCode has the API's kinds of error that one of Kafka's codes may stand for. Those that promise least are first.
var kindsOfCode = map[*kerr.Error][]string{
	kerr.NotLeaderForPartition:   {"outcome_unknown"},
	kerr.LeaderNotAvailable:      {"unavailable"},
	kerr.RequestTimedOut:         {"outcome_unknown"},
	kerr.CoordinatorNotAvailable: {"outcome_unknown", "disk_full"},
	kerr.KafkaStorageError:       {"damaged", "disk_full"},
	kerr.CorruptMessage:          {"damaged"},
	kerr.UnknownServerError:      {"internal"},
}

// answerOf returns the answer for a code of 0. Any other is an error, whose kind is Kafka's name for it unless the
// round's fault explains it.
func (c *client) answerOf(code int16, answer fields) gjson.Result {
	if code == 0 {
		return gjson.Parse(answer.String())
	}
	cause := kerr.TypedErrorForCode(code)
	for _, kind := range kindsOfCode[cause] {
		if slices.Contains(c.world.errors, kind) {
			return errorOf(kind, cause.Message)
		}
	}
	return errorOf(cause.Message, answer.String())
}

func errorOf(kind, description string) gjson.Result {
	return gjson.Parse(fields{"error": fields{"kind": kind, "description": description}}.String())
}

// sending makes a request's send. read returns the response's first code that is not 0, and its answer.
func sending[R kmsg.Response](c *client, request kmsg.Request, read func(R) (int16, fields)) func() gjson.Result {
	return func() gjson.Result { return c.answerOf(read(overKafka[R](c, request))) }
}

// mustAnswer is for the audit, which meets no fault.
func mustAnswer(what string, answer gjson.Result) gjson.Result {
	if answer.Get("error").Exists() {
		fail("%s got %s", what, answer.Raw)
	}
	return answer
}

func (m message) record() kmsg.Record {
	record := kmsg.Record{
		Headers: []kmsg.Header{{Key: "color", Value: []byte(m.color)}, {Key: "correlation_id", Value: []byte(m.uid)}},
	}
	if m.key != "" {
		record.Key = []byte(m.key)
	}
	if m.kind != "tombstone" {
		record.Value = []byte(m.body)
	}
	return record
}

// parseBatches returns the records of a partition's batches as messages. The campaign's producers compress nothing.
func parseBatches(partition int32, data []byte) (messages []fields) {
	const control, lengthEnd = 1 << 5, 12
	for len(data) > 0 {
		var batch kmsg.RecordBatch
		check(batch.ReadFrom(data))
		data = data[lengthEnd+batch.Length:]
		for rest := batch.Records; len(rest) > 0 && batch.Attributes&control == 0; {
			length, n := binary.Varint(rest)
			var record kmsg.Record
			check(record.ReadFrom(rest[:n+int(length)]))
			rest = rest[n+int(length):]
			place := fields{"partition": partition, "offset": batch.FirstOffset + int64(record.OffsetDelta)}
			messages = append(messages, parseRecord(record).with(place))
		}
	}
	return messages
}

func parseRecord(record kmsg.Record) fields {
	shown, headers := fields{"tombstone": true}, fields{}
	if record.Value != nil {
		shown = bodyField(record.Value)
	}
	for _, header := range record.Headers {
		headers[header.Key] = string(header.Value)
	}
	return shown.with(fields{
		overKafkaField: true, "key": string(record.Key), "headers": headers,
		"id": cmp.Or[any](headers["id"], ""), "route": cmp.Or[any](headers["route"], ""),
	})
}
