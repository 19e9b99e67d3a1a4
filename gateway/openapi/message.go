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
		"timestamp": object{"type": "integer", "description": "The producer's own time, in Unix milliseconds."},
		"typed_headers": merged(arrayOf(ref("TypedHeader")), object{
			"description": "All headers in order, if some are repeated or are not text.",
		}),
		"properties": openObject(object{"protocol": typed("string"), "values": arrayOf(ref("TypedHeader"))},
			"protocol"),
		api.KeyBase64: base64Text(),
	}
	for field := range core.NamedFields {
		if field.IsString() {
			fields[field.String()] = typed("string")
		}
	}
	return fields
}

func base64Text() object { return object{"type": "string", "contentEncoding": "base64"} }

// typedHeader describes a header with its type, and an item of a table, of an array or of the properties.
func typedHeader() object {
	return openObject(object{
		"name": typed("string"), "name_base64": base64Text(),
		"type":   object{"type": "string", "enum": core.HeaderTypeNames()},
		"value":  object{"description": "A scalar, or for a table or an array a list of TypedHeader."},
		"base64": base64Text(),
	})
}

// queryFields returns the fields of a single publish, whose query has the compound ones as JSON text.
func queryFields() object {
	return merged(messageFields(), object{
		"typed_headers": text("A JSON array of TypedHeader."),
		"properties":    text(`A JSON object with "protocol" and "values".`),
	})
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
		"base64": base64Text(),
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

		"TypedHeader": typedHeader(),
	}
}
