package e2e

import (
	"bytes"
	"context"
	"regexp"
	"strings"
	"testing"

	"github.com/coder/websocket"
)

func TestReadme(t *testing.T) {
	s := startServer(t)
	page := s.addressed(readPage(t, "README.md"))
	if !strings.Contains(page, "`"+strings.TrimSpace(s.readyLine)+"`") {
		t.Errorf("the README does not show the ready line, %q", s.readyLine)
	}
	// The first block starts a server and these tests, and both are running.
	blocks := blocksOf(page)
	opening := regexp.MustCompile(`^go run \./cmd/tandem serve +#.*\ngo test \./\.\.\. +#.*\n$`)
	if !opening.MatchString(blocks[0].text) {
		t.Fatalf("the README opens with other commands than these tests stand in for:\n%s", blocks[0].text)
	}
	s.runShellBlocks(blocks[1:])
}

func TestTutorial(t *testing.T) { runPage(t, "docs/tutorial.md") }

func TestWorkersGuide(t *testing.T) { runPage(t, "docs/workers.md") }

func TestShellExamples(t *testing.T) {
	pages := []string{"concepts", "logs", "queues", "exchanges", "feeds", "files", "topology", "api", "binary-form"}
	for _, name := range pages {
		t.Run(name, func(t *testing.T) { runPage(t, "docs/"+name+".md") })
	}
}

// runPage runs a page's shell examples against a new server.
func runPage(t *testing.T, path string) {
	t.Helper()
	s := startServer(t)
	page := s.addressed(readPage(t, path))
	s.runShellBlocks(blocksOf(page))
}

// runShellBlocks runs the sh blocks in one shell. Each must print the text block that follows it, or else nothing.
func (s *server) runShellBlocks(blocks []block) {
	t := s.t
	t.Helper()
	script := "set -euo pipefail\n"
	var commands, wanted []string
	for i, b := range blocks {
		if b.language == "sh" {
			script += b.text + "printf '\\0'\n"
			commands = append(commands, b.text)
			wanted = append(wanted, "")
		} else if b.language == "text" && i > 0 && blocks[i-1].language == "sh" {
			wanted[len(wanted)-1] = b.text
		}
	}
	if strings.Join(wanted, "") == "" {
		t.Fatal("the page shows no command with its output")
	}

	var stderr bytes.Buffer
	shell := command(t, t.TempDir(), "bash", "-c", script)
	shell.Env = append(shell.Env, "TANDEM_SERVER="+s.httpURL)
	shell.Stderr = &stderr
	output, err := shell.Output()
	printed := strings.Split(string(output), "\x00")
	if err != nil {
		t.Fatalf("%v in\n%s\nwhich printed\n%s%s", err, commands[len(printed)-1], printed[len(printed)-1], &stderr)
	}
	for i, want := range wanted {
		if !regexp.MustCompile(shown(want)).MatchString(printed[i]) {
			t.Errorf("%s\nprinted\n%s\nbut the page shows\n%s", commands[i], printed[i], want)
		}
	}
}

// In a transcript, NEXT and RECEIPT stand for text that the server sends and the client sends back.
func TestWebSocketExamples(t *testing.T) {
	s := startServer(t)
	ctx, cancel := context.WithTimeout(t.Context(), maxWait)
	defer cancel()
	socket, _, err := websocket.Dial(ctx, s.httpURL+"/v1/ws", nil) //nolint:bodyclose // Dial has taken the body over
	check(t, err)
	defer func() { _ = socket.CloseNow() }()

	var transcript string
	for _, b := range blocksOf(readPage(t, "docs/websocket.md")) {
		if b.language == "websocket" {
			transcript += b.text
		}
	}
	variable := regexp.MustCompile(`NEXT|RECEIPT`)
	values := map[string]string{}
	for line := range strings.SplitSeq(strings.TrimSpace(transcript), "\n") {
		if frame, sends := strings.CutPrefix(line, "> "); sends {
			frame = variable.ReplaceAllStringFunc(frame, func(name string) string { return values[name] })
			check(t, socket.Write(ctx, websocket.MessageText, []byte(frame)))
			continue
		}
		_, frame, err := socket.Read(ctx)
		check(t, err)
		want := regexp.MustCompile(variable.ReplaceAllString(shown(line), `(?P<$0>[^"]+)`))
		found := want.FindStringSubmatch("< " + string(frame))
		if found == nil {
			t.Fatalf("the server sent\n< %s\nbut the page shows\n%s", frame, line)
		}
		for i, name := range want.SubexpNames() {
			values[name] = found[i]
		}
	}
}
