package apitest

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/tidwall/gjson"
)

// contract is the first server's /v1/openapi.json, and the schemas made from it so far.
var contract struct {
	sync.Mutex
	document gjson.Result
	schemas  map[string]*jsonschema.Resolved
}

// schemaAt makes a schema of the document that also refuses fields which the document does not name.
func (w *world) schemaAt(path string) *jsonschema.Resolved {
	w.Helper()
	contract.Lock()
	defer contract.Unlock()
	if contract.schemas == nil {
		contract.document = gjson.Parse(w.curl("GET /v1/openapi.json", "", bearer(w.server.Config.Token)...).ok().json)
		contract.schemas = map[string]*jsonschema.Resolved{}
	}
	if contract.schemas[path] == nil {
		if !contract.document.Get(path).IsObject() {
			w.Fatalf("the OpenAPI document has nothing at %s", path)
		}
		text := fmt.Sprintf(`{"allOf":[%s],"$defs":%s}`, contract.document.Get(path).Raw,
			contract.document.Get("components.schemas").Raw)
		// Keys are sorted, so a schema that starts with its properties has no word on others.
		text = strings.NewReplacer("#/components/schemas/", "#/$defs/",
			`{"properties":`, `{"additionalProperties":false,"properties":`,
			`{"oneOf":`, `{"additionalProperties":false,"oneOf":`).
			Replace(text)
		var schema jsonschema.Schema
		w.must(json.Unmarshal([]byte(text), &schema))
		resolved, err := schema.Resolve(nil)
		w.must(err)
		contract.schemas[path] = resolved
	}
	return contract.schemas[path]
}

func (w *world) schemaError(path, text string) error {
	w.Helper()
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return nil //nolint:nilerr // such as a number past float64, which is a test of its own
	}
	return w.schemaAt(path).Validate(value)
}

func operationPath(op string) string {
	method, path := routeOf(op)
	return "paths." + gjson.Escape(path) + "." + strings.ToLower(method)
}

// fitsOpenAPI holds every small answer of the REST protocol, in all tests, and the request that earned it, against the
// document.
func (w *world) fitsOpenAPI(op, request string, answer reply) reply {
	w.Helper()
	const small, schema = 4 << 10, ".content.application/json.schema"
	if testing.Short() || len(answer.json)+len(request) > small {
		return answer
	}
	path := "components.responses.Failure"
	if answer.status < 300 {
		path = fmt.Sprintf("%s.responses.%d", operationPath(op), answer.status)
	}
	if err := w.schemaError(path+schema, answer.json); err != nil {
		w.Errorf("the answer to %s does not fit the OpenAPI document: %v\n%s", op, err, answer.json)
	}
	if answer.status < 300 && strings.HasPrefix(request, "{") && !strings.HasSuffix(op, ".publish") {
		if err := w.schemaError(operationPath(op)+".requestBody"+schema, request); err != nil && !isLoose(request) {
			w.Errorf("%s took a request that the OpenAPI document rules out: %v\n%s", op, err, request)
		}
	}
	return answer
}

// isLoose reports a request that leans on the server's taking null for an absent field.
func isLoose(request string) bool { return strings.Contains(request, ":null") }

func TestTheOpenAPIDocumentCanRefuse(t *testing.T) {
	c := onlyProtocol(t, overREST)
	path := operationPath("queues.ack") + ".responses.200.content.application/json.schema"
	c.must(c.schemaError(path, `{"done":1,"stale":[]}`))
	invalid := []string{
		`{"done":1}`, `{"done":"1","stale":[]}`,
		`{"done":1,"stale":null}`, `{"done":1,"stale":[],"extra":1}`,
	}
	for _, wrong := range invalid {
		if c.schemaError(path, wrong) == nil {
			t.Errorf("%s passes for the answer to an ack", wrong)
		}
	}
	document := c.curl("GET /v1/openapi.json", "").ok().shows("openapi", `"3.1.0"`)
	for _, op := range c.server.Operations() {
		document.shows(operationPath(op.Name)+".operationId", quoted(op.Name))
	}
}
