package openapi

import (
	"maps"
	"reflect"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// keptFields are those that a message is read back with, beside its body.
func keptFields() object {
	fields := object{
		"headers":   object{"type": "object", "additionalProperties": typed("string")},
		"priority":  object{"type": "integer", "minimum": 0, "maximum": core.MaxPriority},
		"tombstone": typed("boolean"),
	}
	for field := core.FieldKey; field < core.FieldHeader; field++ {
		fields[field.String()] = typed("string")
	}
	return fields
}

// messageFields adds those that only steer a publish.
func messageFields() object {
	return merged(keptFields(), object{
		"partition": typed("integer"), "expect_offset": typed("integer"), "expect_key_offset": typed("integer"),
		"delay": text("A duration or an RFC 3339 time."), "ttl": text("A duration."),
	})
}

func merged(fields object, more ...object) object {
	for _, each := range more {
		maps.Copy(fields, each)
	}
	return fields
}

func withOneBody(schema object) object {
	merged(schema["properties"].(object), object{
		"value": object{"description": "Any JSON, kept byte for byte."}, "text": typed("string"),
		"base64": object{"type": "string", "contentEncoding": "base64"},
	})
	var choices []object
	for _, body := range []string{"value", "text", "base64", "tombstone"} {
		choices = append(choices, object{"required": []string{body}})
	}
	schema["oneOf"] = choices
	return schema
}

// messageSchemas describes the JSON that is written and scanned without reflection.
func messageSchemas() object {
	stamp := byHand(reflect.TypeFor[time.Time](), answering)
	place := object{"partition": typed("integer"), "offset": typed("integer"), "seq": typed("integer")}
	source := object{"log": typed("string"), "queue": typed("string")}
	return object{
		"Message": withOneBody(closed(messageFields())),
		"Delivery": withOneBody(record(merged(keptFields(), place, source, object{
			"time": stamp, "attempt": typed("integer"), "receipt": typed("string"),
			"state": byHand(reflect.TypeFor[api.State](), answering), "due": stamp, "expires": stamp,
			"dead": record(object{"reason": typed("string"), "detail": typed("string"), "time": stamp}, "reason", "detail", "time"),
		}), "time")),
		"Result": record(merged(object{
			"duplicate": typed("boolean"), "routed": arrayOf(record(merged(object{"subject": typed("string")}, source, place))),
		}, place)),
		"Results":  record(object{"results": arrayOf(ref("Result"))}, "results"),
		"OpResult": record(object{"results": arrayOf(ref("Result")), "done": typed("integer"), "skipped": typed("boolean")}),
		"Error": merged(record(object{
			"code": typed("integer"), "kind": text("What programs match on, such as not_found."), "description": text("The cause and the cure, for people."),
		}, "code", "kind", "description"), object{"additionalProperties": true}),
		"Failure": record(object{"error": ref("Error")}, "error"),
	}
}
