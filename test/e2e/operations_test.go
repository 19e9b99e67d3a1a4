package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/server/servertest"
)

func TestManualListsEveryOperation(t *testing.T) {
	const path = "docs/api.md"
	const head = "| Operation | Route | Purpose | Fields |\n|---|---|---|---|\n"
	var rows []string
	for _, op := range servertest.Start(t).Operations() {
		rows = append(rows, rowOf(op))
	}
	// The table ends the page.
	before, table, found := strings.Cut(readPage(t, path), head)
	want := strings.Join(rows, "\n") + "\n"
	switch {
	case !found:
		t.Fatalf("%s has no table that starts with\n%s", path, head)
	case os.Getenv("E2E_UPDATE") != "":
		check(t, os.WriteFile(filepath.Join(repository, path), []byte(before+head+want), 0o644))
	case table != want:
		t.Errorf("%s differs from the gateway's table; rewrite it with: E2E_UPDATE=1 go test ./test/e2e -run %s",
			path, t.Name())
	}
}

func rowOf(op *gateway.Operation) string {
	path := regexp.MustCompile(`:[^}]*}`).ReplaceAllString(op.Path, "}")
	var fields []string
	for _, field := range reflect.VisibleFields(op.Request) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name != "" && name != "-" && field.Type != reflect.TypeFor[api.Ignored]() &&
			!strings.Contains(path, "{"+name+"}") {
			fields = append(fields, "`"+name+"`")
		}
	}
	return fmt.Sprintf("| `%s` | `%s %s` | %s | %s |", op.Name, op.Method, path, op.Summary, strings.Join(fields, ", "))
}
