package compat

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/server/servertest"
	"github.com/tandem-mq/tandem/test/compat/compattest"
)

func TestRoutesAndFieldsOfEachPinnedReleaseRemain(t *testing.T) {
	url := servertest.Start(t).HTTPURL()
	var document struct {
		Paths      map[string]map[string]map[string]any
		Components struct{ Schemas map[string]any }
	}
	_, body := send(t, url, request{Method: http.MethodGet, Path: "/v1/openapi.json"})
	check(t, json.Unmarshal(body, &document))

	var lines []string
	for path, methods := range document.Paths {
		for method, operation := range methods {
			name := fmt.Sprint(operation["operationId"])
			lines = append(lines, fmt.Sprintf("%s is %s %s", name, strings.ToUpper(method), path))
			lines = append(lines, flatten(name+" parameter", operation["parameters"])...)
			lines = append(lines, flatten(name+" request", operation["requestBody"])...)
			lines = append(lines, flatten(name+" answer", operation["responses"])...)
		}
	}
	lines = append(lines, flatten("type", document.Components.Schemas)...)

	// These are not served from the table of operations, so the document does not prove that they are there.
	for _, path := range []string{"/", "/healthz", "/readyz", "/metrics", "/v1/backup", "/v1/ws"} {
		status, _ := send(t, url, request{Method: http.MethodGet, Path: path})
		lines = append(lines, fmt.Sprintf("GET %s answers %d", path, status))
	}
	compattest.KeepsLines(t, "routes.txt", lines)
}

// flatten gives a line for each fact in a part of an OpenAPI document. It leaves out prose and the order of lists.
func flatten(path string, node any) (lines []string) {
	switch node := node.(type) {
	case nil:
	case []any:
		for _, item := range node {
			lines = append(lines, flatten(path, item)...)
		}
	case map[string]any:
		if place, isParameter := node["in"].(string); isParameter {
			return flatten(fmt.Sprintf("%s %s in %s", path, node["name"], place), node["schema"])
		}
		if len(node) == 0 {
			return []string{path}
		}
		for key, value := range node {
			switch {
			case key == "properties":
				for name, schema := range value.(map[string]any) {
					lines = append(lines, path+" ."+name)
					lines = append(lines, flatten(path+" ."+name, schema)...)
				}
			case key == "description":
			case slices.Contains([]string{"content", "schema", "application/json"}, key):
				lines = append(lines, flatten(path, value)...)
			default:
				lines = append(lines, flatten(path+" "+key, value)...)
			}
		}
	default:
		lines = []string{fmt.Sprint(path, " ", node)}
	}
	return lines
}

// Subscriptions are not REST, so the OpenAPI document lacks them.
func TestWebSocketFieldsOfEachPinnedReleaseRemain(t *testing.T) {
	compattest.KeepsJSON[api.SubscribeRequest](t, "subscribe")
	var lines []string
	for name, each := range map[string]reflect.Type{
		"subscribed":  reflect.TypeFor[api.Subscribed](),
		"delivery":    reflect.TypeFor[api.Push](),
		"unsubscribe": reflect.TypeFor[api.UnsubscribeRequest](),
	} {
		for f := range each.Fields() {
			if tag := f.Tag.Get("json"); tag != "-" {
				lines = append(lines, fmt.Sprintf("%s .%s %s", name, tag, f.Type.Kind()))
			}
		}
	}
	compattest.KeepsLines(t, "websocket.txt", lines)
}

// The check of Go names lets a constant's value change, but these values are written to disk and to other nodes.
func TestNumbersInFormatsOfEachPinnedReleaseRemain(t *testing.T) {
	compattest.KeepsLines(t, "format-numbers.txt", []string{
		fmt.Sprintf("modes: %d", []api.Mode{api.LogMode, api.QueueMode, api.ExchangeMode, api.SubjectMode}),
		fmt.Sprintf("kinds of body: %d", []core.BodyKind{core.Bytes, core.Text, core.JSON, core.Tombstone}),
		fmt.Sprintf("fields of a record: %d", []core.Field{
			core.FieldKey,
			core.FieldID,
			core.FieldRoute,
			core.FieldContentType,
			core.FieldReplyTo,
			core.FieldCorrelationID,
			core.FieldHeader,
			core.FieldPartition,
			core.FieldPriority,
			core.FieldDelay,
			core.FieldDeliverAt,
			core.FieldTTL,
			core.FieldExpectOffset,
			core.FieldExpectKeyOffset,
		}),
	})
}

// metricsOf lists Tandem's own metrics, with their types and the names of their labels.
func metricsOf(t *testing.T, url string) (lines []string) {
	t.Helper()
	_, body := send(t, url, request{Method: http.MethodGet, Path: "/metrics"})
	labelValue := regexp.MustCompile(`="(\\.|[^"])*"`)
	for line := range strings.Lines(string(body)) {
		if declared, ok := strings.CutPrefix(line, "# TYPE tandem_"); ok {
			lines = append(lines, "tandem_"+strings.TrimSpace(declared))
		} else if strings.HasPrefix(line, "tandem_") {
			lines = append(lines, strings.Fields(labelValue.ReplaceAllString(line, ""))[0])
		}
	}
	return lines
}
