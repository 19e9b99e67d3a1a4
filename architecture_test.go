package tandem_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/tandem-mq/tandem/"

// layers says which others each layer may import. A folder belongs to the
// nearest layer at or above it, but for those directly under core and gateway,
// which must be named here. "*" is all.
func layers() map[string][]string {
	engine := []string{"core", "core/api", "core/expr", "core/store", "internal/memory", "internal/runlist"}
	bridge := append([]string{"logmode", "brokermode"}, engine...)
	gateway := append([]string{"gateway", "gateway/bridge", "gateway/monitor", "gateway/access", "gateway/load", "gateway/openapi", "core/transport", "core/replica"}, bridge...)
	return map[string][]string{
		"core":             nil,
		"internal/fair":    nil,
		"internal/memory":  {"core", "internal/fair"},
		"internal/pemfile": {"core"},
		"internal/runlist": {"core", "core/api"},
		"core/api":         {"core", "internal/memory"},
		"core/expr":        {"core", "internal/memory"},
		"core/store":       {"core"},
		"core/transport":   {"core", "core/store"},
		"core/replica":     {"core", "core/store", "core/transport"},
		"logmode":          engine,
		"brokermode":       engine,
		"gateway/bridge":   bridge,
		"gateway/access":   engine,
		"gateway/load":     {"core", "core/api", "internal/fair", "internal/memory"},
		"gateway/openapi":  {"gateway", "core", "core/api"},
		"gateway/monitor":  append([]string{"gateway/bridge"}, bridge...),
		"gateway":          gateway,
		"gateway/relay":    gateway,
		"gateway/rest":     gateway,
		"gateway/ws":       gateway,
		"gateway/natsapi":  gateway,
		"web":              nil,
		"client":           {"core", "core/api"},
		"server":           append([]string{"gateway/rest", "gateway/ws", "gateway/natsapi", "gateway/relay", "web", "internal/pemfile"}, gateway...),
		"datafile":         {"core"},
		"topology":         {"client", "core", "core/api", "core/expr"},
		"bench":            {"*"},
		"cmd/tandem":       {"*"},
		"cmd/peerbench":    {"bench", "client", "core", "core/api"},
		"demo":             {"client", "core/api"},
		"examples":         {"client"},
	}
}

func layerOf(folder string) string {
	for ; folder != "."; folder = path.Dir(folder) {
		if _, ok := layers()[folder]; ok {
			return folder
		}
		if parent := path.Dir(folder); (parent == "core" || parent == "gateway") && path.Base(folder) != "internal" {
			break
		}
	}
	return ""
}

// isTestSupport goes by Go's habit of naming such packages as httptest is named.
func isTestSupport(folder string) bool { return strings.HasSuffix(folder, "test") }

type source struct {
	path, layer string
	syntax      *ast.File
}

// productSources parses every file that is neither a test nor there to support one, whatever its build tags.
func productSources(t *testing.T) (sources []source) {
	t.Helper()
	err := filepath.WalkDir(".", func(name string, entry fs.DirEntry, err error) error {
		name = filepath.ToSlash(name)
		if err != nil {
			return err
		}
		if entry.IsDir() && name != "." && (entry.Name() == "testdata" || entry.Name() == "node_modules" || entry.Name()[0] == '.' || isTestSupport(name)) {
			return filepath.SkipDir
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		syntax, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		sources = append(sources, source{name, layerOf(path.Dir(name)), syntax})
		return err
	})
	if err != nil || len(sources) == 0 {
		t.Fatalf("found %d files: %v", len(sources), err)
	}
	return sources
}

func importPath(spec *ast.ImportSpec) string { return strings.Trim(spec.Path.Value, `"`) }

func TestImportsFollowTheLayers(t *testing.T) {
	for _, file := range productSources(t) {
		allowed := layers()[file.layer]
		for _, spec := range file.syntax.Imports {
			folder, ours := strings.CutPrefix(importPath(spec), module)
			switch target := layerOf(folder); {
			case folder == "testing" || ours && isTestSupport(folder):
				t.Errorf("%s imports %s, which is for tests only", file.path, folder)
			case !ours:
			case file.layer == "":
				t.Errorf("%s belongs to no layer; add its folder to the table in this test", file.path)
			case target != file.layer && !slices.Contains(allowed, target) && !slices.Contains(allowed, "*"):
				t.Errorf("%s imports %s, but %s may import only %v", file.path, folder, file.layer, allowed)
			}
		}
	}
}

func TestEnginesHaveNoSocketsFilesOrClock(t *testing.T) {
	machineTime := []string{"Now", "Since", "Until", "Sleep", "After", "AfterFunc", "Tick", "NewTimer", "NewTicker"}
	for _, file := range productSources(t) {
		if file.layer != "logmode" && file.layer != "brokermode" {
			continue
		}
		banned := map[string][]string{}
		for _, spec := range file.syntax.Imports {
			imported := importPath(spec)
			if root, _, _ := strings.Cut(imported, "/"); root == "net" || root == "os" || root == "syscall" {
				t.Errorf("%s imports %s; an engine holds rules only", file.path, imported)
			}
			name := path.Base(imported)
			if spec.Name != nil {
				name = spec.Name.Name
			}
			banned[name] = map[string][]string{"time": machineTime, module + "core": {"SystemClock"}}[imported]
		}
		for node := range ast.Preorder(file.syntax) {
			if use, ok := node.(*ast.SelectorExpr); ok {
				if from, ok := use.X.(*ast.Ident); ok && slices.Contains(banned[from.Name], use.Sel.Name) {
					t.Errorf("%s uses %s.%s; an engine takes its time from the store", file.path, from.Name, use.Sel.Name)
				}
			}
		}
	}
}

func TestTheClientPullsInNeitherBadgerNorTheNATSServer(t *testing.T) {
	listed, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "./client/...").CombinedOutput()
	if err != nil || !slices.Contains(strings.Fields(string(listed)), module+"client") {
		t.Fatalf("go list: %v\n%s", err, listed)
	}
	for dependency := range strings.FieldsSeq(string(listed)) {
		if strings.Contains(dependency, "dgraph-io/badger") || strings.Contains(dependency, "nats-io/nats-server") {
			t.Errorf("the client depends on %s", dependency)
		}
	}
}
