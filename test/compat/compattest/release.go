// Package compattest compares this build with what the pinned releases recorded in test/compat/testdata.
// While test/compat/pin runs, the same calls write that record.
package compattest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Release is the folder of one release's files.
type Release string

// Pinning returns the folder to fill, if the tests are run by test/compat/pin.
func Pinning() (Release, bool) {
	folder := os.Getenv("TANDEM_PIN")
	return Release(folder), folder != ""
}

// EachRelease runs a subtest for every pinned release.
func EachRelease(t *testing.T, test func(*testing.T, Release)) {
	t.Helper()
	folder := filepath.Join(moduleRoot(t), "test", "compat", "testdata")
	entries, err := os.ReadDir(folder)
	if len(entries) == 0 {
		t.Fatalf("no release is pinned in %s: %v", folder, err)
	}
	for _, entry := range entries {
		t.Run(entry.Name(), func(t *testing.T) { test(t, Release(filepath.Join(folder, entry.Name()))) })
	}
}

func moduleRoot(t *testing.T) string {
	t.Helper()
	folder, err := os.Getwd()
	check(t, err)
	for ; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "go.mod")); err == nil {
			return folder
		}
	}
	t.Fatal("the test runs outside the module")
	return ""
}

// Path locates one of the release's files.
func (r Release) Path(name string) string { return filepath.Join(string(r), name) }

// ReadJSON decodes one of the release's files.
func (r Release) ReadJSON(t *testing.T, name string, into any) {
	t.Helper()
	text, err := os.ReadFile(r.Path(name))
	check(t, err)
	check(t, json.Unmarshal(text, into))
}

// WriteJSON records a value as one of the release's files.
func (r Release) WriteJSON(t *testing.T, name string, value any) {
	t.Helper()
	text, err := json.MarshalIndent(value, "", "\t")
	check(t, err)
	check(t, os.WriteFile(r.Path(name), append(text, '\n'), 0o644))
}

// WriteLines records a set of facts, one to a line.
func (r Release) WriteLines(t *testing.T, name string, lines []string) {
	t.Helper()
	sorted := slices.Compact(slices.Sorted(slices.Values(lines)))
	check(t, os.WriteFile(r.Path(name), []byte(strings.Join(sorted, "\n")+"\n"), 0o644))
}

// CheckLines fails for each recorded fact that is not among the lines. Further lines are additions, and pass.
func (r Release) CheckLines(t *testing.T, name string, lines []string) {
	t.Helper()
	text, err := os.ReadFile(r.Path(name))
	check(t, err)
	for line := range strings.SplitSeq(strings.TrimSuffix(string(text), "\n"), "\n") {
		if !slices.Contains(lines, line) {
			t.Errorf("%s: this has gone or changed: %s", name, line)
		}
	}
}

// KeepsLines checks a set of facts against every release.
func KeepsLines(t *testing.T, name string, lines []string) {
	t.Helper()
	if release, ok := Pinning(); ok {
		release.WriteLines(t, name, lines)
		return
	}
	EachRelease(t, func(t *testing.T, release Release) { release.CheckLines(t, name, lines) })
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
