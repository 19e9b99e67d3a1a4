package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/cmd/peerbench/internal/system"
)

// findPrograms finds or builds what the cells need, and returns those that can run.
func (b *benchmark) findPrograms(ctx context.Context, cells []cell) (_ []cell, err error) {
	p := &b.programs
	p.Self, err = os.Executable()
	if err != nil {
		return nil, err
	}
	needed := func(program string) bool {
		return slices.ContainsFunc(cells, func(c cell) bool { return c.system.Needs == program })
	}
	skipUnless := func(program string, missing error) {
		if missing != nil && needed(program) {
			note := fmt.Sprintf("SKIPPED all that needs %s: %v. Install it, or give its path with --%[1]s.",
				program, missing)
			fmt.Fprintln(b.progress, note)
			b.results.Warnings = append(b.results.Warnings, note)
			cells = slices.DeleteFunc(cells, func(c cell) bool { return c.system.Needs == program })
		}
	}
	p.Redis, err = locate(p.Redis)
	skipUnless(system.NeedsRedis, err)
	p.RabbitMQ, err = locate(p.RabbitMQ)
	if err == nil {
		p.Epmd, err = locate(filepath.Join(filepath.Dir(p.RabbitMQ), "epmd"))
		if err != nil {
			p.Epmd, err = locate("epmd")
		}
	}
	skipUnless(system.NeedsRabbitMQ, err)
	switch {
	case !needed(system.NeedsTandem):
		return cells, nil
	case p.Tandem == "":
		fmt.Fprintln(b.progress, "building tandem")
		p.Tandem, err = buildTandem(ctx, b.folder, b.profile != "")
	default:
		p.Tandem, err = locate(p.Tandem)
	}
	return cells, err
}

func locate(program string) (string, error) {
	found, err := exec.LookPath(program)
	if err != nil {
		return "", err
	}
	return filepath.Abs(found)
}

// buildTandem builds in the clone's own module, so that the server has the dependencies that a release has.
func buildTandem(ctx context.Context, folder string, profiled bool) (string, error) {
	list := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/tandem-mq/tandem")
	listed, err := list.Output()
	if err != nil {
		return "", fmt.Errorf("finding Tandem's source: %w; run this in a clone, or give a binary with --tandem", err)
	}
	root, binary := strings.TrimSpace(string(listed)), filepath.Join(folder, "tandem")
	args := []string{"build", "-o", binary}
	if profiled {
		files := map[string]string{
			filepath.Join(root, "cmd/tandem/profiled.go"): filepath.Join(root, "cmd/peerbench/profiled/profiled.go"),
		}
		overlay, _ := json.Marshal(map[string]any{"Replace": files})
		if err := os.WriteFile(binary+".json", overlay, 0o600); err != nil {
			return "", err
		}
		args = append(args, "-tags", "profiled", "-overlay", binary+".json")
	}
	build := exec.CommandContext(ctx, "go", append(args, "./cmd/tandem")...)
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building tandem: %w\n%s", err, output)
	}
	return binary, nil
}
