// Package openapi generates the OpenAPI 3.1 description of the REST protocol from the gateway's table of operations.
// Start at [Document]. schema.go derives schemas from Go types, and message.go spells out those of the types that have
// their own JSON encoding.
package openapi

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
)

const jsonType = "application/json"

// object is any JSON object of the document.
type object = map[string]any

var pathVariable = regexp.MustCompile(`\{(\w+)[^}]*}`)

// Document returns the description as JSON.
func Document(operations []*gateway.Operation) ([]byte, error) {
	s := &schemas{named: messageSchemas()}
	paths := map[string]object{}
	for _, op := range operations {
		path := pathVariable.ReplaceAllString(op.Path, "{$1}")
		if paths[path] == nil {
			paths[path] = object{}
		}
		paths[path][strings.ToLower(op.Method)] = s.operation(op)
		if op.QueryPath() != "" {
			paths[op.QueryPath()] = object{strings.ToLower(op.Method): s.byQuery(op)}
		}
	}
	addPlainRoutes(paths)

	return json.Marshal(object{
		"openapi": "3.1.0",
		"info": object{
			"title":   "Tandem",
			"version": core.Version(),
			"license": object{"name": "Apache-2.0", "identifier": "Apache-2.0"},
			"description": "Logs, queues and exchanges on one journal. " +
				"WebSocket and NATS carry the same JSON, under each operationId.",
		},
		"security": []object{{"token": []string{}}, {}},
		"paths":    paths,
		"components": object{
			"schemas": s.named,
			"securitySchemes": object{
				"token": object{"type": "http", "scheme": "bearer", "description": "Needed if the server has --token."},
			},
			"responses": object{"Failure": object{
				"description": "The request failed. Retry-After is set where waiting helps.",
				"content":     content(jsonType, ref("Failure")),
			}},
		},
	})
}

func content(mediaType string, schema object) object {
	return object{mediaType: object{"schema": schema}}
}

func failure() object { return object{"$ref": "#/components/responses/Failure"} }

func (s *schemas) operation(op *gateway.Operation) object {
	kind, _, _ := strings.Cut(op.Name, ".")
	answer := content(jsonType, s.of(op.Answer, forAnswer))
	if api.HasBinaryForm(reflect.New(op.Answer).Interface()) {
		answer[api.BinaryType] = object{}
	}

	responses := object{"200": object{"description": "Done, and on disk.", "content": answer}, "default": failure()}
	if op.Method == http.MethodPut {
		responses["201"] = object{"description": "Created.", "content": answer}
	}
	described := object{
		"operationId": op.Name, "summary": op.Summary, "tags": []string{kind}, "responses": responses,
		"description": fmt.Sprintf("Needs the action %q.", op.Action),
	}
	parameters, body := s.request(op)
	if len(parameters) > 0 {
		described["parameters"] = parameters
	}
	if body != nil {
		described["requestBody"] = object{"content": body}
	}
	return described
}

// byQuery describes the route on which an operation takes its key or id in the query.
func (s *schemas) byQuery(op *gateway.Operation) object {
	parameter := func(name, in string) object {
		return object{"name": name, "in": in, "required": true, "schema": typed("string")}
	}
	described := s.operation(op)
	described["operationId"] = op.Name + ".by_query"
	keys := inQuery(object{"key": typed("string"), api.KeyBase64: base64Text()})
	described["parameters"] = append([]object{parameter("name", "path")}, keys...)
	if op.TakesID {
		described["parameters"] = []object{parameter("id", "query")}
	}
	delete(described, "requestBody")
	return described
}

// request puts each field where REST takes it: in the path, in the query of a GET or a DELETE, or else in the body.
func (s *schemas) request(op *gateway.Operation) (parameters []object, body object) {
	fields := s.fields(op.Request, forRequest)["properties"].(object)
	for _, match := range pathVariable.FindAllStringSubmatch(op.Path, -1) {
		parameter := object{"name": match[1], "in": "path", "required": true, "schema": typed("string")}
		parameters = append(parameters, parameter)
		// What a GET returned can be sent back, name and all.
		if op.Method != http.MethodPut && op.Method != http.MethodPatch {
			delete(fields, match[1])
		}
	}
	if op.QueryPath() != "" {
		delete(fields, api.KeyBase64) // the path has the key
	}
	switch {
	case op.IsRawPublish():
		return append(parameters, inQuery(queryFields(), "headers")...), object{"*/*": object{}}
	case op.Method == http.MethodGet || op.Method == http.MethodDelete:
		return append(parameters, inQuery(fields)...), nil
	case op.Request == reflect.TypeFor[api.BatchRequest]():
		body = content(jsonType, object{"anyOf": []object{closedObject(fields), arrayOf(ref("Message"))}})
		body["application/x-ndjson"] = object{}
		body[api.BinaryType] = object{}
		return parameters, body
	}
	return parameters, content(jsonType, closedObject(fields))
}

func inQuery(fields object, except ...string) (parameters []object) {
	for _, name := range except {
		delete(fields, name)
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		parameters = append(parameters, object{"name": name, "in": "query", "schema": fields[name]})
	}
	return parameters
}

// addPlainRoutes adds the routes that are not in the table of operations.
func addPlainRoutes(paths map[string]object) {
	status := content(jsonType, openObject(object{"status": typed("string")}, "status"))
	for _, route := range []struct {
		path, id, summary string
		answer            object
		isOpen            bool
	}{
		{"/healthz", "health", "Answer while the process serves HTTP", status, true},
		{"/readyz", "ready", "Answer while the server can take work", status, true},
		{"/metrics", "metrics", "Show metrics for Prometheus", content("text/plain", typed("string")), false},
		{"/v1/openapi.json", "openapi", "Show this document", content(jsonType, typed("object")), false},
		{"/v1/backup", "backup", "Stream a consistent backup", object{api.BackupType: object{}}, false},
	} {
		described := object{
			"operationId": route.id, "summary": route.summary, "tags": []string{"node"},
			"responses": object{"200": object{"description": "Done.", "content": route.answer}, "default": failure()},
		}
		if route.isOpen {
			described["security"] = []object{}
		}
		paths[route.path] = object{"get": described}
	}
}
