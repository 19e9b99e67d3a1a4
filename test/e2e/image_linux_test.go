package e2e

import (
	"debug/elf"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tandem-mq/tandem/internal/longtest"
)

// instruction is one of the Dockerfile's, split into words.
type instruction []string

// stagesOfDockerfile returns the instructions of the stage that builds, and of the image.
func stagesOfDockerfile(t *testing.T) (build, final []instruction) {
	t.Helper()
	var stages [][]instruction
	for line := range strings.Lines(strings.ReplaceAll(readPage(t, "Dockerfile"), "\\\n", " ")) {
		words := strings.Fields(line)
		if len(words) == 0 || words[0][0] == '#' {
			continue
		}
		if words[0] == "FROM" {
			stages = append(stages, nil)
		}
		stages[len(stages)-1] = append(stages[len(stages)-1], words)
	}
	if len(stages) != 2 {
		t.Fatalf("the Dockerfile has %d stages, and these tests know two", len(stages))
	}
	return stages[0], stages[1]
}

// argumentsOf returns the words after the last instruction with that name.
func argumentsOf(t *testing.T, stage []instruction, name string) []string {
	t.Helper()
	for _, words := range slices.Backward(stage) {
		if words[0] == name {
			return words[1:]
		}
	}
	t.Fatalf("the Dockerfile has no %s", name)
	return nil
}

// execForm reads the JSON array that ends an instruction. An image without a shell can run no other form.
func execForm(t *testing.T, stage []instruction, name string) (words []string) {
	t.Helper()
	_, array, _ := strings.Cut(strings.Join(argumentsOf(t, stage, name), " "), "[")
	check(t, json.Unmarshal([]byte("["+array), &words))
	return words
}

// image is what the Dockerfile makes, in a folder.
type image struct {
	root                        string
	environment                 []string
	entrypoint, command, health []string
}

var imageBuild sync.Once

// buildImage runs the Dockerfile's last RUN on the repository, and copies what that made as the image does.
func buildImage(t *testing.T) image {
	t.Helper()
	longtest.Only(t) // the Dockerfile's flags have every package compiled a second time
	dependOnSources(t)
	build, final := stagesOfDockerfile(t)
	out, root := filepath.Join(installed, "out"), filepath.Join(installed, "image")
	imageBuild.Do(func() {
		script := []string{strings.Join(argumentsOf(t, build, "RUN"), " ")}
		for _, words := range final {
			if from, to := words[len(words)-2], words[len(words)-1]; words[0] == "COPY" &&
				strings.HasPrefix(from, "/out/") {
				if strings.HasSuffix(from, "/") {
					from += "."
				}
				script = append(script, `mkdir -p "$ROOT"`+to, "cp -R "+from+` "$ROOT"`+to)
			}
		}
		shell := exec.CommandContext(t.Context(), "sh", "-c",
			strings.ReplaceAll(strings.Join(script, " && "), " /out/", ` "$OUT"/`))
		shell.Dir, shell.Env = repository, append(os.Environ(), "OUT="+out, "ROOT="+root)
		if output, err := shell.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", shell, err, output)
		}
	})
	return image{
		root,
		argumentsOf(t, final, "ENV"),
		execForm(t, final, "ENTRYPOINT"),
		execForm(t, final, "CMD"),
		execForm(t, final, "HEALTHCHECK"),
	}
}

// program finds a command where a container's PATH would.
func (i image) program(name string) string { return filepath.Join(i.root, "usr/local/bin", name) }

func TestTheImageHoldsAStaticBinaryThatDoesNotRunAsRoot(t *testing.T) {
	t.Parallel()
	built := buildImage(t)
	binary, err := elf.Open(built.program(built.entrypoint[0]))
	check(t, err)
	defer binary.Close()
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary needs a dynamic loader, which the image lacks")
	}
	build, final := stagesOfDockerfile(t)
	user := argumentsOf(t, final, "USER")[0]
	name, _, _ := strings.Cut(user, ":")
	if name == "0" || name == "root" || !slices.Contains(argumentsOf(t, final, "COPY"), "--chown="+user) {
		t.Errorf("the user %s is root, or does not own the writable folders", user)
	}
	for _, setting := range built.environment {
		if regexp.MustCompile(`INSECURE|TOKEN|SECRET`).MatchString(setting) {
			t.Errorf("the image has %s built in", setting)
		}
		if _, path, isPath := strings.Cut(setting, "=/"); isPath {
			_, err := os.Stat(filepath.Join(built.root, path))
			check(t, err)
		}
	}
	version := strings.TrimPrefix(argumentsOf(t, build, "FROM")[0], "golang:")
	if !strings.Contains(readPage(t, "go.mod"), "\ngo "+version+"\n") {
		t.Errorf("the Dockerfile builds with Go %s, and go.mod names another", version)
	}
}

func TestDockerignoreKeepsAllThatTheBuildReads(t *testing.T) {
	const files = `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{.}}
{{end}}{{range .EmbedFiles}}{{$.Dir}}/{{.}}
{{end}}{{end}}`
	dependOnSources(t)
	root, err := filepath.Abs(repository)
	check(t, err)
	listed, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", files, root+"/cmd/tandem").Output()
	check(t, err)
	patterns := strings.Split(readPage(t, ".dockerignore"), "\n")
	for file := range strings.Lines("go.mod\ngo.sum\n" + strings.ReplaceAll(string(listed), root+"/", "")) {
		for path := strings.TrimSpace(file); path != "." && path != "/"; path = filepath.Dir(path) {
			for _, pattern := range patterns {
				if ignored, _ := filepath.Match(pattern, path); ignored && pattern != "" {
					t.Errorf("%q leaves out %s", pattern, file)
				}
			}
		}
	}
}
