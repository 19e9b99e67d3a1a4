package compat

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tandem-mq/tandem/internal/porttest"
	"github.com/tandem-mq/tandem/test/compat/compattest"
)

const backupFile = "tandem.backup"

// This runs within the release's own source, so the binary that it builds is the release's.
func TestWriteTheFixturesOfAPinnedRelease(t *testing.T) {
	release, ok := compattest.Pinning()
	if !ok {
		t.Skip("test/compat/pin COMMIT runs this")
	}
	p := &pinning{t: t, release: release, binary: filepath.Join(t.TempDir(), "tandem")}
	p.run(exec.Command("go", "build", "-buildvcs=false", "-o", p.binary, "../../cmd/tandem"))
	s := p.pinLoneServer()
	p.pinBackup(s)
	p.pinCluster()
}

type pinning struct {
	t       *testing.T
	release compattest.Release
	binary  string
}

func (p *pinning) run(cmd *exec.Cmd) {
	p.t.Helper()
	if output, err := cmd.CombinedOutput(); err != nil {
		p.t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

// command ignores the user's own Tandem settings.
func (p *pinning) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(p.t.Context(), p.binary, args...)
	cmd.Env = []string{"TANDEM_TOKEN=" + adminToken}
	return cmd
}

type process struct {
	cmd       *exec.Cmd
	data, url string
}

func (p *pinning) serve(data string, flags ...string) *process {
	p.t.Helper()
	cmd := p.command(
		append([]string{"serve", "--data", data, "--http", "127.0.0.1:0", "--nats", "127.0.0.1:0"}, flags...)...)
	stdout, err := cmd.StdoutPipe()
	check(p.t, err)
	check(p.t, cmd.Start())
	started := &process{cmd: cmd, data: data}
	p.t.Cleanup(func() { started.stop(syscall.SIGKILL) })
	line, err := bufio.NewReader(stdout).ReadString('\n')
	check(p.t, err)
	started.url = regexp.MustCompile(`http://\S+`).FindString(line)
	return started
}

func (p *process) stop(signal os.Signal) {
	// Both fail for a process that has ended, and Wait for any that is killed.
	_ = p.cmd.Process.Signal(signal)
	_ = p.cmd.Wait()
}

// hasCheckpointed looks for an id in Badger's write-ahead logs, which hold keys as they are.
func (p *pinning) hasCheckpointed(data, id string) bool {
	logs, err := filepath.Glob(filepath.Join(data, "shard-0", "state", "*.mem"))
	check(p.t, err)
	return slices.ContainsFunc(logs, func(path string) bool {
		content, err := os.ReadFile(path)
		check(p.t, err)
		return bytes.Contains(content, []byte(id))
	})
}

// finish waits for a checkpoint, makes the last writes and kills the servers before the next one. The first server
// takes the writes.
func (p *pinning) finish(s *scenario, servers ...*process) {
	const id = "written-before-the-last-checkpoint"
	s.do(`POST logs/plain/batch [{"id":%q,"text":"checkpointed"}]`, id)
	eventually(p.t, "the last checkpoint", func() error {
		if !p.hasCheckpointed(servers[0].data, id) {
			return errors.New("there has been none")
		}
		return nil
	})
	s.makeLastWrites()
	for _, each := range servers {
		each.stop(syscall.SIGKILL)
	}
	if p.hasCheckpointed(servers[0].data, lastID) {
		p.t.Fatal("a checkpoint came before the kill, which leaves nothing to recover from the journal; pin again")
	}
}

// record writes what the release answers on a fixture that it has just opened.
func (p *pinning) record(name string, s *scenario, opened time.Time, url string) {
	s.url, s.calls = url, nil
	s.readEverything()
	s.goOn()
	s.readEverything()
	if time.Since(opened) > recordingTime {
		p.t.Fatal("the recording took too long; pin again on a machine that is less busy")
	}
	p.release.WriteJSON(p.t, name+".json", transcript{Opened: opened.UTC(), Calls: s.calls})
}

func (p *pinning) pinLoneServer() *scenario {
	data := p.t.TempDir()
	lone := p.serve(data)
	s := &scenario{t: p.t, url: lone.url}
	s.makeLogs()
	s.makeTokens()
	// A clean stop makes Badger write tables, so the folder has keys in those, in its write-ahead log and in the
	// journal.
	lone.stop(syscall.SIGTERM)
	lone = p.serve(data)
	s.url = lone.url
	s.makeQueues()
	s.makeRouting()
	p.finish(s, lone)
	pack(p.t, data, p.release.Path("lone.tar.zst"))

	opened := time.Now()
	lone = p.serve(data)
	p.record("lone", s, opened, lone.url)
	p.release.WriteLines(p.t, "metrics-lone.txt", metricsOf(p.t, lone.url))
	lone.stop(syscall.SIGKILL)
	return s
}

// pinBackup backs up what the lone server's fixture holds.
func (p *pinning) pinBackup(s *scenario) {
	source := p.serve(unpack(p.t, p.release.Path("lone.tar.zst")))
	folder, data := p.t.TempDir(), p.t.TempDir()
	p.run(p.command("backup", filepath.Join(folder, backupFile), "--server", source.url))
	source.stop(syscall.SIGKILL)
	pack(p.t, folder, p.release.Path("backup.tar.zst"))

	opened := time.Now()
	p.run(p.command("restore", filepath.Join(folder, backupFile), "--data", data))
	restored := p.serve(data)
	p.record("backup", s, opened, restored.url)
	restored.stop(syscall.SIGKILL)
}

func (p *pinning) pinCluster() {
	folder := p.t.TempDir()
	leader, followers := p.startCluster(folder)
	s := &scenario{t: p.t, url: leader.url}
	s.makeLogs()
	s.makeTokens()
	s.makeQueues()
	// What follows is in the others' streams, and this node has to catch up on it.
	followers[1].stop(syscall.SIGKILL)
	s.makeRouting()
	p.finish(s, leader, followers[0])
	pack(p.t, folder, p.release.Path("cluster.tar.zst"))

	opened := time.Now()
	_, followers = p.startCluster(folder)
	p.record("cluster", s, opened, followers[0].url)
	p.release.WriteLines(p.t, "metrics-cluster.txt", metricsOf(p.t, followers[0].url))
}

// startCluster names the nodes as servertest does, and returns once all are ready.
func (p *pinning) startCluster(folder string) (leader *process, followers []*process) {
	peers := []string{porttest.Reserve(p.t), porttest.Reserve(p.t), porttest.Reserve(p.t)}
	nodes := map[string]*process{}
	for i, address := range peers {
		name := fmt.Sprint("n", i+1)
		nodes[name] = p.serve(filepath.Join(folder, name), "--node", name, "--cluster", address, "--peers",
			strings.Join(peers, ","), "--cluster-secret", clusterSecret)
	}
	for name, node := range nodes {
		eventually(p.t, name+" is ready", func() error {
			status, body := send(p.t, node.url, request{Method: http.MethodGet, Path: "/readyz"})
			if status != http.StatusOK {
				return errors.New(string(body))
			}
			return nil
		})
	}
	_, view := send(p.t, nodes["n1"].url, request{Method: http.MethodGet, Path: "/v1/cluster"})
	for name, node := range nodes {
		if name == gjson.GetBytes(view, "leader").String() {
			leader = node
		} else {
			followers = append(followers, node)
		}
	}
	if leader == nil {
		p.t.Fatalf("the cluster has lost its leader; pin again: %s", view)
	}
	return leader, followers
}
