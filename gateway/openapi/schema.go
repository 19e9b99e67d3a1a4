package openapi

import (
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// direction says whether a schema is for a request or an answer. A request may leave out any field, and has more ways
// to spell some values.
type direction bool

const (
	forRequest direction = false
	forAnswer  direction = true
)

// schemas turns Go types into JSON Schema. named collects the schemas of answers, which are referred to by name.
type schemas struct{ named object }

func typed(name string) object { return object{"type": name} }

func ref(name string) object { return object{"$ref": "#/components/schemas/" + name} }

func arrayOf(items object) object { return object{"type": "array", "items": items} }

func orNull(schema object) object { return object{"anyOf": []object{schema, typed("null")}} }

func text(description string) object { return object{"type": "string", "description": description} }

// openObject is the schema of an object that may have further fields, since later versions add some.
func openObject(properties object, required ...string) object {
	schema := object{"type": "object", "properties": properties}
	if len(required) > 0 {
		schema["required"] = required
	}
	return schema
}

// closedObject is the schema of an object that may have no other fields.
func closedObject(properties object) object {
	return object{"type": "object", "properties": properties, "additionalProperties": false}
}

// customSchema returns the schema of a type that writes or reads its own JSON, or nil.
func customSchema(t reflect.Type, dir direction) object {
	switch t {
	case reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case reflect.TypeFor[api.Duration]():
		return text("A duration with units, such as 30s or 7d.")
	case reflect.TypeFor[api.Receipt]():
		return text("The receipt of one delivery.")
	case reflect.TypeFor[api.State]():
		states := []api.State{api.Ready, api.Leased, api.Delayed, api.Dead, api.AllStates}
		return object{"type": "string", "enum": states}
	case reflect.TypeFor[api.Ignored]():
		return object{"description": "Ignored, so that what a GET returned can be sent back."}
	case reflect.TypeFor[api.OneMessage]():
		return ref("Message")
	case reflect.TypeFor[core.Batch]():
		return arrayOf(ref("Message"))
	case reflect.TypeFor[api.Found]():
		return ref("Delivery")
	case reflect.TypeFor[api.OneResult]():
		return ref("Result")
	case reflect.TypeFor[api.Results]():
		return ref("Results")
	case reflect.TypeFor[api.OpResult]():
		return ref("OpResult")
	case reflect.TypeFor[core.Error]():
		return ref("Error")
	}
	switch {
	case dir == forRequest && t == reflect.TypeFor[api.Size]():
		return object{
			"type":        []string{"integer", "string"},
			"description": "Bytes, or a size with a unit, such as 512MB.",
		}
	case dir == forRequest && t == reflect.TypeFor[api.Position]():
		return object{
			"type":        []string{"string", "integer"},
			"description": "earliest, latest, an offset, an RFC 3339 time or a cursor.",
		}
	}
	return nil
}

func (s *schemas) of(t reflect.Type, dir direction) object {
	if schema := customSchema(t, dir); schema != nil {
		return schema
	}
	switch t.Kind() {
	case reflect.Pointer:
		return orNull(s.of(t.Elem(), dir))
	case reflect.Slice:
		return arrayOf(s.of(t.Elem(), dir))
	case reflect.Map:
		return object{"type": "object", "additionalProperties": s.of(t.Elem(), dir)}
	case reflect.String:
		return typed("string")
	case reflect.Bool:
		return typed("boolean")
	case reflect.Int, reflect.Int64:
		return object{"type": "integer", "format": "int64"}
	case reflect.Float32, reflect.Float64:
		return typed("number")
	}
	if dir == forRequest {
		return s.fields(t, dir)
	}
	name := nameOf(t)
	s.named[name] = s.fields(t, dir)
	return ref(name)
}

// nameOf returns a type's name in the document. List[api.Log] becomes LogList.
func nameOf(t reflect.Type) string {
	outer, argument, _ := strings.Cut(strings.TrimSuffix(t.Name(), "]"), "[")
	return argument[strings.LastIndex(argument, ".")+1:] + outer
}

func (s *schemas) fields(t reflect.Type, dir direction) object {
	properties := object{}
	var required []string
	if reflect.PointerTo(t).Implements(reflect.TypeFor[api.Carrier]()) {
		properties["messages"] = arrayOf(ref("Delivery"))
		required = []string{"messages"}
	}
	for _, field := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		schema := s.of(field.Type, dir)
		if minimum, err := strconv.Atoi(field.Tag.Get("min")); err == nil && schema["type"] == "integer" {
			schema["minimum"] = minimum
		}
		properties[name] = schema
		if !strings.HasPrefix(options, "omit") {
			required = append(required, name)
		}
	}
	if dir == forRequest {
		return closedObject(properties)
	}
	return openObject(properties, required...)
}
