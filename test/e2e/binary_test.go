package e2e

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"
)

const repository = "../.."

// installed is the folder of what is built once for all tests.
var installed string

func TestMain(m *testing.M) {
	if err := runInstalled(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// runInstalled installs the binary once, first on PATH. It has the race detector if the tests do.
func runInstalled(m *testing.M) (err error) {
	installed, err = os.MkdirTemp("", "tandem-e2e-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(installed)
	build, _ := debug.ReadBuildInfo()
	race := slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	install := exec.Command("go", "install", fmt.Sprintf("-race=%t", race), "./cmd/tandem")
	install.Dir, install.Env = repository, append(os.Environ(), "GOBIN="+installed)
	if output, err := install.CombinedOutput(); err != nil {
		return fmt.Errorf("go install: %w\n%s", err, output)
	}
	if err := os.Setenv("PATH", installed+string(os.PathListSeparator)+os.Getenv("PATH")); err != nil {
		return err
	}
	m.Run()
	return nil
}

// dependOnSources lists the repository's folders. go test notes that, and so
// does not reuse a cached result once the binary's source has changed.
func dependOnSources(t *testing.T) {
	t.Helper()
	check(t, filepath.WalkDir(repository, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != repository && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return nil
	}))
}

// command ignores the user's own Tandem settings, proxy and curlrc, and can
// neither listen on the default ports nor outlive a test that times out.
func command(t *testing.T, dir, program string, args ...string) *exec.Cmd {
	ctx := t.Context()
	if deadline, ok := t.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-time.Second))
		t.Cleanup(cancel)
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.WaitDelay = dir, time.Second
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GORACE=halt_on_error=1 atexit_sleep_ms=0",
		"TANDEM_HTTP=127.0.0.1:0", "TANDEM_NATS=127.0.0.1:0",
	}
	return cmd
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits until attempt succeeds, and otherwise fails with its last error.
func eventually(t *testing.T, what string, attempt func() error) {
	t.Helper()
	for deadline := time.Now().Add(maxWait); ; time.Sleep(50 * time.Millisecond) {
		err := attempt()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s: %v", what, err)
		}
	}
}
