package openapi

import (
	"maps"
	"reflect"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// storedFields returns the fields that a message is read back with, beside its body.
func storedFields() object {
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

// messageFields returns the fields of a message to publish: the stored ones, and those that only direct the publish.
func messageFields() object {
	return merged(storedFields(), object{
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

// withOneBody adds the ways to give a body to a message's schema, and requires exactly one.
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
	stamp := customSchema(reflect.TypeFor[time.Time](), forAnswer)
	place := object{"partition": typed("integer"), "offset": typed("integer"), "seq": typed("integer")}
	source := object{"log": typed("string"), "queue": typed("string")}
	deadLetter := openObject(object{"reason": typed("string"), "detail": typed("string"), "time": stamp},
		"reason", "detail", "time")
	delivery := merged(storedFields(), place, source, object{
		"time": stamp, "attempt": typed("integer"), "receipt": typed("string"),
		"state": customSchema(reflect.TypeFor[api.State](), forAnswer), "due": stamp, "expires": stamp,
		"dead": deadLetter,
	})
	destination := openObject(merged(object{"subject": typed("string")}, source, place))
	result := merged(object{"duplicate": typed("boolean"), "routed": arrayOf(destination)}, place)
	opResult := object{"results": arrayOf(ref("Result")), "done": typed("integer"), "skipped": typed("boolean")}
	errorSchema := openObject(object{
		"code":        typed("integer"),
		"kind":        text("What programs match on, such as not_found."),
		"description": text("The cause and the cure, for people."),
	}, "code", "kind", "description")

	return object{
		"Message":  withOneBody(closedObject(messageFields())),
		"Delivery": withOneBody(openObject(delivery, "time")),
		"Result":   openObject(result),
		"Results":  openObject(object{"results": arrayOf(ref("Result"))}, "results"),
		"OpResult": openObject(opResult),
		"Error":    merged(errorSchema, object{"additionalProperties": true}),
		"Failure":  openObject(object{"error": ref("Error")}, "error"),
	}
}
