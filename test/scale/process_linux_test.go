package scale

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/tandem-mq/tandem/client"
)

const memoryInterval = 10 * time.Millisecond

// process is a server that runs the real binary, and stops with its benchmark.
type process struct {
	*client.Client
	b                     *testing.B
	binary, data, natsURL string
	// flags add to the usual ones, or replace them.
	flags []string
	pid   int
	// peak is the most anonymous memory that was seen, across restarts.
	peak   atomic.Int64
	stop   func()
	killed bool
}

func startProcess(b *testing.B) *process {
	b.Helper()
	p := &process{b: b, binary: buildServer(b), data: filepath.Join(b.TempDir(), "data")}
	p.start()
	return p
}

func buildServer(b *testing.B) string {
	b.Helper()
	binary := filepath.Join(b.TempDir(), "tandem")
	if output, err := exec.Command("go", "build", "-o", binary, "../../cmd/tandem").CombinedOutput(); err != nil {
		b.Fatalf("build the server: %v\n%s", err, output)
	}
	return binary
}

func (p *process) start() {
	cmd := exec.Command(
		p.binary,
		append([]string{"serve", "--data", p.data, "--http", "127.0.0.1:0", "--nats", "127.0.0.1:0"}, p.flags...)...)
	// An empty environment, so that no TANDEM_ or GO variable changes what is measured.
	cmd.Env, cmd.Stderr, cmd.SysProcAttr = []string{}, os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stdout, err := cmd.StdoutPipe()
	must(p.b, err)
	must(p.b, cmd.Start())
	p.pid = cmd.Process.Pid
	stopWatching := watch(memoryInterval, &p.peak, func() int64 { return p.procNumber("status", "RssAnon:") << 10 })
	p.stop = sync.OnceFunc(func() {
		stopWatching()
		_ = cmd.Process.Signal(syscall.SIGTERM) // Wait tells if it has died
		if err := cmd.Wait(); err != nil && !p.killed {
			p.b.Errorf("the server ended badly: %v", err)
		}
	})
	p.b.Cleanup(p.stop)

	var address string
	_, err = fmt.Fscanf(bufio.NewReader(stdout), "tandem ready http=%s nats=%s", &address, &p.natsURL)
	must(p.b, err)
	p.Client, err = client.New(address)
	must(p.b, err)
}

// kill ends the server without warning.
func (p *process) kill() {
	must(p.b, syscall.Kill(p.pid, syscall.SIGKILL))
	p.killed = true
	p.stop()
	p.killed = false
}

// restart changes the port, so handles from before it are useless.
func (p *process) restart() {
	p.stop()
	p.start()
}

// procNumber returns the number that follows a label in one of the process's files, or 0.
func (p *process) procNumber(file, label string) (number int64) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.pid, file))
	_, rest, _ := strings.Cut(string(text), "\n"+label)
	_, _ = fmt.Sscan(rest, &number)
	return number
}

// peakMemory is the server's own memory in bytes: its heap and stacks, but no page cache.
func (p *process) peakMemory() int64 { return p.measured("RssAnon", p.peak.Load()) }

func (p *process) openFiles() int64 {
	files, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.pid))
	must(p.b, err)
	return int64(len(files))
}

// get returns the body of a route that the client has no call for.
func (p *process) get(path string) string {
	response, err := http.Get(p.Server() + path)
	must(p.b, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(p.b, err)
	return string(body)
}

func (p *process) metric(name string) (value float64) {
	_, rest, _ := strings.Cut(p.get("/metrics"), "\n"+name+" ")
	_, err := fmt.Sscan(rest, &value)
	must(p.b, err)
	return value
}

func (p *process) socket(ctx context.Context) (*websocket.Conn, error) {
	conn, _, err := websocket.Dial(ctx, p.Server()+"/v1/ws", nil) //nolint:bodyclose // the library closes it
	if err == nil {
		conn.SetReadLimit(-1)
	}
	return conn, err
}

// written is how many bytes the process has sent towards the disk, in whole pages.
func (p *process) written() int64 {
	return p.measured("write_bytes", p.procNumber("io", "write_bytes:"))
}

// measured keeps a figure that /proc does not give from passing as a good one.
func (p *process) measured(name string, figure int64) int64 {
	if figure == 0 {
		p.b.Fatalf("/proc gives no %s for the server; use Linux, and a $TMPDIR on a real disk", name)
	}
	return figure
}

// folderBytes counts each file at its full length, even if it is sparse. The ballast holds no data.
func (p *process) folderBytes() int64 { return bytesUnder(p.data) }

func bytesUnder(folder string) (total int64) {
	// A file may be unlinked during the walk.
	_ = filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() != "BALLAST" {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return total
}

// watch keeps the highest sample in peak until it is stopped.
func watch(interval time.Duration, peak *atomic.Int64, sample func() int64) (stop func()) {
	stopped := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for {
			peak.Store(max(peak.Load(), sample()))
			select {
			case <-stopped:
				return
			case <-time.After(interval):
			}
		}
	})
	return sync.OnceFunc(func() { close(stopped); watcher.Wait() })
}
