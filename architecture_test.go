package tandem_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/tandem-mq/tandem/"

// protocolImports is all that a protocol may import of ours: the table of operations and what its calls are made of.
// It leaves out the engines, the bridge, the store and the cluster's machinery.
func protocolImports() []string {
	return []string{
		"gateway", "gateway/access", "gateway/load", "gateway/monitor", "gateway/openapi",
		"core", "core/api", "core/expr", "internal/charset", "internal/fair", "internal/memory", "internal/runlist",
		"internal/interrupt", "internal/remedy", "internal/protoapi", "internal/reason", "internal/topicconfig",
	}
}

// anyProtocol stands for every protocol in a list of imports, and "*" for every layer.
const anyProtocol = "any protocol"

// layers says which other layers each one may import. A folder belongs to the nearest layer at or above it, with two
// exceptions: a folder directly under core must be named here, and one directly under gateway that is not named here
// is a protocol.
func layers() map[string][]string {
	engine := []string{
		"core", "core/api", "core/expr", "core/store", "internal/memory", "internal/runlist", "internal/protoapi",
		"internal/reason",
	}
	coordinator := append([]string{"logmode", "brokermode", "gateway/internal"}, engine...)
	bridge := coordinator
	gateway := append([]string{
		"gateway", "gateway/bridge", "gateway/monitor", "gateway/access", "gateway/load", "gateway/openapi",
		"core/transport", "core/replica", "internal/topicconfig",
	}, bridge...)
	return map[string][]string{
		"internal/charset":     nil,
		"internal/remedy":      nil,
		"core":                 {"internal/charset"},
		"internal/fair":        nil,
		"internal/memory":      {"core", "internal/fair", "internal/interrupt"},
		"internal/interrupt":   {"core"},
		"internal/pemfile":     {"core", "internal/charset"},
		"internal/runlist":     {"core", "core/api"},
		"internal/reason":      {"core"},
		"internal/topicconfig": {"core", "core/api", "internal/protoapi", "internal/reason"},
		"internal/protoapi":    {"core", "core/api"},
		"gateway/internal":     coordinator,
		"core/api":             {"core", "internal/charset", "internal/memory"},
		"core/expr":            {"core", "internal/memory"},
		"core/store":           {"core", "internal/interrupt"},
		"core/transport":       {"core", "core/store"},
		"core/replica":         {"core", "core/store", "core/transport", "internal/reason"},
		"logmode":              engine,
		"brokermode":           engine,
		"gateway/bridge":       bridge,
		"gateway/access":       engine,
		"gateway/load":         {"core", "core/api", "internal/fair", "internal/memory"},
		"gateway/openapi":      {"gateway", "core", "core/api"},
		"gateway/monitor":      append([]string{"gateway/bridge"}, bridge...),
		"gateway":              gateway,
		"gateway/relay":        gateway,
		"web":                  nil,
		"client":               {"core", "core/api"},
		"server":               append([]string{anyProtocol, "gateway/relay", "web", "internal/pemfile"}, gateway...),
		"datafile":             {"core", "internal/charset"},
		"topology":             {"client", "core", "core/api", "core/expr"},
		"bench":                {"*"},
		"cmd/tandem":           {"*"},
		"cmd/peerbench":        {"bench", "client", "core", "core/api"},
		"demo":                 {"client", "core/api"},
		"examples":             {"client"},
	}
}

// layerOf returns "" for a folder that belongs to no layer.
func layerOf(folder string) string {
	for ; folder != "."; folder = path.Dir(folder) {
		if _, named := layers()[folder]; named || isProtocol(folder) {
			return folder
		}
		if path.Dir(folder) == "core" && folder != "core/internal" {
			break
		}
	}
	return ""
}

func isProtocol(layer string) bool {
	_, named := layers()[layer]
	return !named && path.Dir(layer) == "gateway" && layer != "gateway/internal"
}

// allowedImports returns the layers that a layer may import.
func allowedImports(layer string) []string {
	switch {
	case layer == "gateway/natsapi":
		return append(protocolImports(), "core/transport") // the embedded NATS server
	case isProtocol(layer):
		return protocolImports()
	}
	return layers()[layer]
}

func mayImport(layer, target string) bool {
	allowed := allowedImports(layer)
	isOpenToAll := target == "internal/remedy"
	return target == layer || isOpenToAll || slices.Contains(allowed, target) || slices.Contains(allowed, "*") ||
		isProtocol(target) && slices.Contains(allowed, anyProtocol)
}

// isTestSupport reports the folders under test, and those that are named as Go's httptest is.
func isTestSupport(folder string) bool {
	return strings.HasSuffix(folder, "test") || strings.HasPrefix(folder, "test/")
}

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
		isForeign := entry.Name() == "testdata" || entry.Name() == "node_modules" || entry.Name()[0] == '.'
		if entry.IsDir() && name != "." && (isForeign || isTestSupport(name)) {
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

// importName returns the name by which a file refers to a package that it imports.
func importName(spec *ast.ImportSpec) string {
	if spec.Name != nil {
		return spec.Name.Name
	}
	return path.Base(importPath(spec))
}

func TestImportsFollowTheLayers(t *testing.T) {
	for _, file := range productSources(t) {
		allowed := allowedImports(file.layer)
		for _, spec := range file.syntax.Imports {
			folder, ours := strings.CutPrefix(importPath(spec), module)
			switch target := layerOf(folder); {
			case folder == "testing" || ours && isTestSupport(folder):
				t.Errorf("%s imports %s, which is for tests only", file.path, folder)
			case !ours:
			case file.layer == "":
				t.Errorf("%s belongs to no layer; add its folder to the table in this test", file.path)
			case !mayImport(file.layer, target):
				t.Errorf("%s imports %s, but %s may import only %v", file.path, folder, file.layer, allowed)
			}
		}
	}
}

// A protocol needs no import to call a method on a value that the gateway hands it, as in g.Bridge.Store.Update. So
// the packages that protocols import must hand out no value of a type from any other package of ours.
func TestProtocolsCannotReachTheEnginesThroughWhatTheyImport(t *testing.T) {
	visible := allowedImports("gateway/natsapi")
	files := slices.DeleteFunc(productSources(t), func(file source) bool {
		return !slices.Contains(visible, file.layer)
	})

	// An unexported name counts once an exported declaration leads to it, perhaps from another file and by several
	// steps. So the files are gone through until no more such names turn up.
	reached := map[string]bool{}
	for before := -1; len(reached) > before; {
		before = len(reached)
		for _, file := range files {
			handedOut(file, reached)
		}
	}

	for _, file := range files {
		hidden := map[string]bool{}
		for _, spec := range file.syntax.Imports {
			folder, ours := strings.CutPrefix(importPath(spec), module)
			if ours && !slices.Contains(visible, layerOf(folder)) {
				hidden[importName(spec)] = true
			}
		}
		if hidden["."] {
			t.Errorf("%s has a dot import, which this test cannot follow", file.path)
		}
		for _, use := range handedOut(file, reached) {
			if from, ok := use.X.(*ast.Ident); ok && hidden[from.Name] {
				t.Errorf("%s exposes %s.%s, which a protocol could then use; unexport it, or make it an operation",
					file.path, from.Name, use.Sel.Name)
			}
		}
	}
}

// handedOut lists the qualified names in those declarations of a file through which another package can come by a
// value: types, their exported and embedded fields, variables, and the results of functions and methods. Parameters
// do not count, since the caller must supply those. It looks at the declarations that are exported or in reached, and
// adds the names that they use to reached.
func handedOut(file source, reached map[string]bool) (uses []*ast.SelectorExpr) {
	key := func(name *ast.Ident) string { return path.Dir(file.path) + "." + name.Name }
	counts := func(name *ast.Ident) bool { return name.IsExported() || reached[key(name)] }
	var visit func(ast.Node) bool
	visitMembers := func(members *ast.FieldList) {
		for _, member := range members.List {
			isEmbedded := len(member.Names) == 0
			if isEmbedded || slices.ContainsFunc(member.Names, (*ast.Ident).IsExported) {
				ast.Inspect(member.Type, visit)
			}
		}
	}
	visit = func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.SelectorExpr:
			uses = append(uses, node)
			return true
		case *ast.Ident:
			reached[key(node)] = true
		case *ast.Field:
			ast.Inspect(node.Type, visit)
		case *ast.TypeSpec:
			return counts(node.Name)
		case *ast.ValueSpec:
			return slices.ContainsFunc(node.Names, counts)
		case *ast.FuncDecl:
			if counts(node.Name) {
				ast.Inspect(node.Type, visit)
			}
		case *ast.FuncType:
			if node.Results != nil {
				ast.Inspect(node.Results, visit)
			}
		case *ast.StructType:
			visitMembers(node.Fields)
		case *ast.InterfaceType:
			visitMembers(node.Methods)
		default:
			return true
		}
		return false
	}
	ast.Inspect(file.syntax, visit)
	return uses
}

// An error from below the gateway reaches the clients of every protocol, to most of whom a REST route or a command
// is of no use. Such advice belongs in the gateway, in a protocol or in the command itself.
func TestNoTextBelowTheGatewayNamesARouteOrACommand(t *testing.T) {
	routeOrCommand := regexp.MustCompile("/v1/|([\"'`]|(run|see|use|with) )tandem [a-z%]")
	for _, file := range productSources(t) {
		if !isBelowTheGateway(file) {
			continue
		}
		ast.Inspect(file.syntax, func(node ast.Node) bool {
			if _, isImport := node.(*ast.ImportSpec); isImport {
				return false
			}
			text := literalText(node)
			if !routeOrCommand.MatchString(text) {
				return true
			}
			t.Errorf("%s names a REST route or a command: %s", file.path, text)
			return false
		})
	}
}

// isBelowTheGateway reports the files that the gateway's operations call into, directly or not.
func isBelowTheGateway(file source) bool {
	top, _, _ := strings.Cut(file.path, "/")
	services := []string{"gateway/access", "gateway/bridge", "gateway/load", "gateway/monitor", "gateway/relay"}
	return slices.Contains([]string{"core", "logmode", "brokermode", "internal"}, top) ||
		slices.Contains(services, file.layer)
}

// literalText returns the text of a string literal, or of a sum of them, in which any other operand reads as "%s".
func literalText(node ast.Node) string {
	switch node := node.(type) {
	case *ast.BasicLit:
		if text, err := strconv.Unquote(node.Value); err == nil {
			return text
		}
	case *ast.BinaryExpr:
		if node.Op == token.ADD {
			return literalText(node.X) + literalText(node.Y)
		}
	}
	return "%s"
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
			clocks := map[string][]string{"time": machineTime, module + "core": {"SystemClock"}}
			banned[importName(spec)] = clocks[imported]
		}
		for node := range ast.Preorder(file.syntax) {
			if use, ok := node.(*ast.SelectorExpr); ok {
				if from, ok := use.X.(*ast.Ident); ok && slices.Contains(banned[from.Name], use.Sel.Name) {
					t.Errorf("%s uses %s.%s; an engine takes its time from the store",
						file.path, from.Name, use.Sel.Name)
				}
			}
		}
	}
}

func TestQueuesAndRoutingEachCompileWithoutTheOther(t *testing.T) {
	filesOf := map[string][]string{}
	for _, file := range productSources(t) {
		switch {
		case strings.HasPrefix(file.path, "brokermode/routing_"):
			filesOf["routing"] = append(filesOf["routing"], file.path)
		case path.Dir(file.path) == "brokermode":
			filesOf["queues"] = append(filesOf["queues"], file.path)
		}
	}
	for _, engine := range []string{"routing", "queues"} {
		build := exec.CommandContext(t.Context(), "go", append([]string{"build"}, filesOf[engine]...)...)
		if output, err := build.CombinedOutput(); err != nil || len(filesOf[engine]) == 0 {
			t.Errorf("the %d files of %s do not compile alone: %v\n%s", len(filesOf[engine]), engine, err, output)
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
