package e2e

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/internal/porttest"
)

// maxWait bounds every wait. It is far longer than any should take.
const maxWait = time.Minute

// server is "tandem serve" on a temporary folder and free loopback ports. It is killed when its test ends.
type server struct {
	t *testing.T
	// dir is the process's working folder, and data its data folder.
	dir, data string
	// argv is the command line, and environment adds to the usual one.
	argv, environment []string
	// mergedLog, if set, gets the log of every run.
	mergedLog io.Writer

	// The rest changes with every start.
	cmd              *exec.Cmd
	stdout           *os.File
	stderr           *bytes.Buffer
	readyLine        string
	httpURL, natsURL string
	client           *client.Client
}

func startServer(t *testing.T) *server {
	t.Helper()
	s := newServer(t)
	s.start()
	return s
}

// newServer starts nothing yet.
func newServer(t *testing.T) *server {
	t.Helper()
	dependOnSources(t)
	s := &server{t: t, dir: t.TempDir(), argv: []string{"tandem", "serve"}}
	s.data = filepath.Join(s.dir, "tandem-data")
	t.Cleanup(func() {
		if s.cmd != nil && s.cmd.Process != nil && s.cmd.ProcessState == nil {
			s.end(syscall.SIGKILL)
			if t.Failed() && s.mergedLog == nil {
				t.Logf("the server's log:\n%s", s.stderr)
			}
		}
	})
	return s
}

// serveKafka gives the server an address for Kafka's clients, which outlasts its restarts. It uses the variable, since
// an earlier release would refuse the flag.
func (s *server) serveKafka() (address string) {
	address = porttest.Reserve(s.t)
	s.environment = append(s.environment, "TANDEM_KAFKA="+address)
	return address
}

// launch starts a process on the server's folder and does not wait for it.
func (s *server) launch() {
	s.t.Helper()
	reading, writing, err := os.Pipe()
	check(s.t, err)
	defer writing.Close()
	s.cmd = command(s.t, s.dir, s.argv[0], s.argv[1:]...)
	s.cmd.Env = append(s.cmd.Env, s.environment...)
	s.stdout, s.stderr = reading, &bytes.Buffer{}
	s.cmd.Stdout, s.cmd.Stderr = writing, s.stderr
	if s.mergedLog != nil {
		s.cmd.Stderr = io.MultiWriter(s.stderr, s.mergedLog)
	}
	check(s.t, s.cmd.Start())
}

// start returns once the process serves. Call it again after kill or terminate to restart.
func (s *server) start() {
	s.t.Helper()
	s.launch()
	check(s.t, s.stdout.SetReadDeadline(time.Now().Add(maxWait)))
	line, err := bufio.NewReader(s.stdout).ReadString('\n')
	found := regexp.MustCompile(`^tandem ready http=(http://127\.0\.0\.1:\d+) nats=(nats://127\.0\.0\.1:\d+)\n$`).
		FindStringSubmatch(line)
	if found == nil {
		s.t.Fatalf("the server printed %q (%v) in place of its ready line", line, err)
	}
	s.readyLine, s.httpURL, s.natsURL = line, found[1], found[2]
	s.client, err = client.New(s.httpURL)
	check(s.t, err)
}

// kill sends SIGKILL, and fails the test if the process had ended by itself.
func (s *server) kill() {
	s.t.Helper()
	if state := s.end(syscall.SIGKILL); state.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
		s.t.Fatalf("the server ended before it was killed (%v):\n%s", state, s.stderr)
	}
}

// terminate sends SIGTERM, and fails the test unless the process exits with status 0.
func (s *server) terminate() {
	s.t.Helper()
	if state := s.end(syscall.SIGTERM); !state.Success() {
		s.t.Fatalf("after SIGTERM: %v\n%s", state, s.stderr)
	}
}

func (s *server) end(signal os.Signal) *os.ProcessState {
	process := s.cmd.Process
	overdue := time.AfterFunc(maxWait, func() { _ = process.Kill() })
	defer overdue.Stop()
	// The state tells how it went.
	_ = process.Signal(signal)
	_ = s.cmd.Wait()
	_ = s.stdout.Close()
	if s.client != nil {
		s.client.Close()
	}
	return s.cmd.ProcessState
}
