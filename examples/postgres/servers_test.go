//go:build unix

package main

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tandem-mq/tandem/client"
)

// patience bounds every wait. It is far longer than any should take.
const patience = time.Minute

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func runToEnd(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

// end signals a process, unless it has ended, and waits for it.
func end(cmd *exec.Cmd, signal os.Signal) {
	if cmd != nil && cmd.Process != nil {
		_ = cmd.Process.Signal(signal)
		_ = cmd.Wait()
	}
}

// postgres is a database of the test's own, in a temporary folder, on loopback.
type postgres struct {
	t        *testing.T
	bin, dir string
	owner    *syscall.Credential
	cmd      *exec.Cmd
	url      string
	db       *pgx.Conn
}

func skipUnlessRequired(t *testing.T, why string) {
	t.Helper()
	if os.Getenv("TANDEM_TEST_POSTGRES") == "required" {
		t.Fatal(why)
	}
	t.Skip(why)
}

func startPostgres(t *testing.T) *postgres {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if onPath, err := exec.LookPath("initdb"); err == nil {
		found = append(found, onPath)
	}
	if len(found) == 0 {
		skipUnlessRequired(t, "PostgreSQL is not installed: there is no initdb on PATH or in /usr/lib/postgresql/*/bin")
	}
	initdb, err := filepath.EvalSymlinks(found[len(found)-1])
	check(t, err)
	dir, err := os.MkdirTemp("", "tandem-postgres-") //nolint:usetesting // the user postgres could not enter t.TempDir
	check(t, err)
	p := &postgres{t: t, bin: filepath.Dir(initdb), dir: dir}
	t.Cleanup(func() {
		p.crash()
		check(t, os.RemoveAll(dir))
	})
	if os.Geteuid() == 0 {
		account, err := user.Lookup("postgres")
		if err != nil {
			skipUnlessRequired(t, "PostgreSQL does not run as root, and there is no user postgres")
		}
		uid, _ := strconv.Atoi(account.Uid)
		gid, _ := strconv.Atoi(account.Gid)
		check(t, os.Chown(dir, uid, gid))
		p.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	runToEnd(t, p.command("initdb", "--username=test", "--auth=trust", "--no-sync", "--no-locale"))
	p.start()
	return p
}

func (p *postgres) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, program), append([]string{"-D", p.dir}, args...)...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = p.dir, []string{"LC_ALL=C"}, &syscall.SysProcAttr{Credential: p.owner}
	return cmd
}

func (p *postgres) start() {
	// PostgreSQL cannot pick a port itself.
	free, err := net.Listen("tcp", "127.0.0.1:0")
	check(p.t, err)
	port := free.Addr().(*net.TCPAddr).Port
	check(p.t, free.Close())
	p.cmd = p.command("postgres", "-h", "127.0.0.1", "-p", strconv.Itoa(port), "-k", "", "-c",
		"max_prepared_transactions=4", "-c", "fsync=off")
	p.cmd.Stderr = p.t.Output()
	check(p.t, p.cmd.Start())
	p.url = fmt.Sprintf("postgres://test@127.0.0.1:%d/postgres?sslmode=disable", port)
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		p.db, err = pgx.Connect(p.t.Context(), p.url)
		if err == nil || time.Now().After(deadline) {
			break
		}
	}
	check(p.t, err)
}

// crash stops it without a checkpoint, so that the next start must recover.
func (p *postgres) crash() { end(p.cmd, syscall.SIGQUIT) }

// tandem is the real binary on a temporary folder.
type tandem struct {
	*client.Client
	t   *testing.T
	dir string
	cmd *exec.Cmd
}

func startTandem(t *testing.T) *tandem {
	s := &tandem{t: t, dir: t.TempDir()}
	build := exec.Command("go", "build", "-o", s.dir, "./cmd/tandem")
	// With cgo, which the race detector turns on, every package would be compiled anew.
	build.Dir, build.Env = "../..", append(os.Environ(), "CGO_ENABLED=0")
	runToEnd(t, build)
	t.Cleanup(s.crash)
	s.start()
	return s
}

func (s *tandem) start() {
	s.cmd = exec.Command(filepath.Join(s.dir, "tandem"), "serve", "--http", "127.0.0.1:0", "--nats", "127.0.0.1:0")
	s.cmd.Dir, s.cmd.Env, s.cmd.Stderr = s.dir, []string{}, s.t.Output()
	stdout, err := s.cmd.StdoutPipe()
	check(s.t, err)
	check(s.t, s.cmd.Start())
	ready, err := bufio.NewReader(stdout).ReadString('\n')
	check(s.t, err)
	s.Client, err = client.New(strings.TrimPrefix(strings.Fields(ready)[2], "http="))
	check(s.t, err)
}

func (s *tandem) crash() { end(s.cmd, syscall.SIGKILL) }
