package e2e

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/bridge"
)

func TestManualListsEveryOperation(t *testing.T) {
	storage, err := store.Open(store.Options{Dir: t.TempDir()})
	check(t, err)
	defer func() { check(t, storage.Close()) }()
	engines, err := bridge.Open(storage, core.DefaultLimits())
	check(t, err)

	const head = "| Operation | Route | Purpose | Fields |\n|---|---|---|---|\n"
	var rows []string
	for _, op := range gateway.New(engines).Operations() {
		rows = append(rows, rowOf(op))
	}
	_, rest, _ := strings.Cut(readPage(t, "docs/api.md"), head)
	table, _, _ := strings.Cut(rest, "\n\n")
	if listed := strings.Split(strings.TrimSpace(table), "\n"); !slices.Equal(listed, rows) {
		t.Errorf("docs/api.md differs from the gateway's table. Its rows should be:\n%s", strings.Join(rows, "\n"))
	}
}

func rowOf(op *gateway.Operation) string {
	path := regexp.MustCompile(`:[^}]*}`).ReplaceAllString(op.Path, "}")
	var fields []string
	for _, field := range reflect.VisibleFields(op.Request) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name != "" && name != "-" && field.Type != reflect.TypeFor[api.Ignored]() && !strings.Contains(path, "{"+name+"}") {
			fields = append(fields, "`"+name+"`")
		}
	}
	return fmt.Sprintf("| `%s` | `%s %s` | %s | %s |", op.Name, op.Method, path, op.Summary, strings.Join(fields, ", "))
}
