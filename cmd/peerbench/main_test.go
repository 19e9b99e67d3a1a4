package main

import (
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/cmd/peerbench/internal/system"
)

func TestMain(m *testing.M) {
	system.ServeIfAsked()
	m.Run()
}

const tiny = "--rounds 1 --scale 0.001 --seconds 0.02 --stored 1 "

// peerbench runs the command, and fails the test if that leaves a file or a process behind.
func peerbench(ctx context.Context, t *testing.T, args string) (markdown string, err error) {
	t.Helper()
	folder := t.TempDir()
	var stdout strings.Builder
	err = run(ctx, append(strings.Fields(args), "--dir", folder), &stdout, t.Output())
	if left, _ := os.ReadDir(folder); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	if left := processesIn(folder); len(left) > 0 {
		t.Errorf("still running: %v", left)
	}
	return stdout.String(), err
}

func processesIn(folder string) (found []string) {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.HasPrefix(target, folder) {
			found = append(found, link)
		}
	}
	return found
}

func TestEveryGoalIsJudgedAndMissingPeersAreNamed(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the server")
	}
	binary, err := buildTandem(t.Context(), t.TempDir(), false)
	if err != nil {
		t.Fatal(err)
	}
	// The latency section mostly waits for compaction, so the rest runs beside it.
	expected := map[string]struct{ goals, bars int }{
		"latency,idle,kafka": {8, 0}, "throughput,filter,scaling": {17, 22},
	}
	for sections, want := range expected {
		t.Run(sections, func(t *testing.T) {
			t.Parallel()
			chart := filepath.Join(t.TempDir(), "chart.svg")
			markdown, err := peerbench(
				t.Context(),
				t,
				tiny+"--redis-server /absent --rabbitmq-server /absent --tandem "+binary+
					" --sections "+sections+" --svg "+chart,
			)
			if judged := regexp.MustCompile(`\| (met|\*\*missed\*\*)`).
				FindAllString(markdown, -1); err != nil ||
				len(judged) != want.goals {
				t.Errorf("%d goals were judged, %v:\n%s", len(judged), err, markdown)
			}
			notes := []string{
				"SKIPPED all that needs redis-server",
				"SKIPPED all that needs rabbitmq-server",
				"without redis, rabbitmq-quorum",
			}
			for _, want := range notes {
				if !strings.Contains(markdown, want) {
					t.Errorf("no %q in:\n%s", want, markdown)
				}
			}
			var drawn struct {
				BackgroundAndBars []struct{} `xml:"rect"`
			}
			svg, _ := os.ReadFile(chart)
			if xml.Unmarshal(svg, &drawn) != nil || len(drawn.BackgroundAndBars) != 1+want.bars {
				t.Errorf("the chart is:\n%s", svg)
			}
		})
	}
}

func TestInstalledPeersPassTheWorkloads(t *testing.T) {
	for program, systems := range map[string]string{system.NeedsRedis: "redis", system.NeedsRabbitMQ: "rabbitmq-*"} {
		t.Run(program, func(t *testing.T) {
			if _, err := exec.LookPath(program); err != nil || testing.Short() {
				t.Skip("needs the program in PATH, and no -short")
			}
			markdown, err := peerbench(t.Context(), t, tiny+"--systems "+systems)
			if err != nil || strings.Contains(markdown, "SKIPPED") {
				t.Error(err, markdown)
			}
		})
	}
}

func TestOneCellRunsItsRoundsAndLeavesProfiles(t *testing.T) {
	profiles := t.TempDir()
	markdown, err := peerbench(t.Context(), t,
		"--systems jetstream --workloads queue --rounds 2 --seconds 0.02 --profile "+profiles)
	if err != nil || !strings.Contains(markdown, "| jetstream (not synced) | 2 |") ||
		strings.Contains(markdown, "Throughput: append") {
		t.Error(err, markdown)
	}
	info, err := os.Stat(filepath.Join(profiles, "throughput-jetstream-queue-2.load.pprof"))
	if err != nil || info.Size() == 0 {
		t.Error(info, err)
	}
}

func TestAServerThatDiesFailsItsCellAndNotTheNext(t *testing.T) {
	markdown, err := peerbench(t.Context(), t,
		tiny+"--tandem false --sections throughput --systems tandem,floor --workloads queue")
	if err == nil || !strings.Contains(markdown, "false ended with exit status 1") ||
		!strings.Contains(markdown, "**failed**") ||
		!strings.Contains(markdown, "| floor | 1 |") {
		t.Error(err, markdown)
	}
}

func TestAnInterruptionEndsTheServers(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	markdown, err := peerbench(ctx, t, "--systems jetstream-synced --workloads single --scale 10")
	if err == nil || !strings.Contains(markdown, "INTERRUPTED") {
		t.Error(err, markdown)
	}
}

func TestBadFlagsAreRefused(t *testing.T) {
	for args, want := range map[string]string{
		"--systems rediss":                 `"redis"`,
		"--sections [":                     "section",
		"--systems redis --sections idle":  "no cell",
		"--rounds 0":                       "--rounds",
		"--seconds NaN":                    "--seconds",
		"--scale -1":                       "scale",
		"--stored 0":                       "--stored",
		"--profile here --tandem there":    "leave out --tandem",
		"--tandem /absent --sections idle": "/absent",
		"--dir /absent":                    "--dir",
		"queue":                            "not a flag",
	} {
		err := run(t.Context(), strings.Fields(args), io.Discard, io.Discard)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
