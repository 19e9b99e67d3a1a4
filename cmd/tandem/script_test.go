package main

import (
	"bufio"
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/internal/porttest"
)

// testTimeout bounds a wait, and is reached only if a script fails.
const testTimeout = 30 * time.Second

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"tandem": main}) }

// TestScripts runs testdata/*.txtar. Beside testscript's own commands they have:
//
//	start NAME ARGS...      run tandem in the background, writing to NAME.out and NAME.err
//	serve ARGS...           start "tandem serve" as server, await it, and set $TANDEM_SERVER, $HTTP and $NATS
//	cluster                 start the nodes n1, n2 and n3, and set $TANDEM_SERVER to all and $n1, $n2 and $n3 to each
//	until PATTERN ARGS...   run tandem again and again until what it prints matches
//	await PATTERN FILE      wait until the file matches
//	[!] finish NAME         wait for its end, and expect exit status 0
//	[!] signal NAME SIGNAL  send TERM, INT, HUP or KILL, then finish
//	compose FILE PART...    write Go string literals without their quotes; N*PART repeats one
//	goapi FILE              write the Go distribution's api/*.txt
//	same FILE FILE          compare large or binary files
//	prepare ID LOG TEXT     prepare a transaction that publishes the text
//	kafka HOW LOG GROUP N   commit N messages as one of Kafka's consumers, or reject them in a share group
func TestScripts(t *testing.T) {
	goroot, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			// No script may reach a server that it did not start.
			env.Setenv("TANDEM_SERVER", "none://")
			env.Setenv("TANDEM_HTTP", "127.0.0.1:0")
			env.Setenv("TANDEM_NATS", "127.0.0.1:0")
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Setenv("NEWLINE", "\n")
			env.Setenv("GO_API", filepath.Join(string(bytes.TrimSpace(goroot)), "api"))
			env.Values[processesKey{}] = map[string]*exec.Cmd{}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"start": startScripted, "serve": serveScripted, "await": awaitMatch,
			"signal": signalScripted, "finish": finishScripted,
			"compose": compose, "goapi": goAPI, "same": same, "prepare": prepare, "kafka": consumeAsKafka,
			"cluster": func(ts *testscript.TestScript, _ bool, _ []string) { startNodes(t, ts) }, "until": runUntil,
		},
	})
}

type processesKey struct{}

func processes(ts *testscript.TestScript) map[string]*exec.Cmd {
	return ts.Value(processesKey{}).(map[string]*exec.Cmd)
}

func create(ts *testscript.TestScript, name string) *os.File {
	file, err := os.Create(ts.MkAbs(name))
	ts.Check(err)
	ts.Defer(func() { _ = file.Close() })
	return file
}

func startScripted(ts *testscript.TestScript, _ bool, args []string) {
	cmd := exec.Command("tandem", args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = ts.MkAbs("."), create(ts, args[0]+".out"), create(ts, args[0]+".err")
	for _, name := range []string{
		"TANDEM_SERVER", "TANDEM_HTTP", "TANDEM_NATS", "TANDEM_KAFKA", "TANDEM_DATA", "TANDEM_MAX_MESSAGE",
		"TMPDIR", "GORACE", "GOCOVERDIR",
	} {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	ts.Check(cmd.Start())
	processes(ts)[args[0]] = cmd
	ts.Defer(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}

func serveScripted(ts *testscript.TestScript, _ bool, args []string) {
	startScripted(ts, false, append([]string{"server", "serve"}, args...))
	ready := waitFor(ts, `\Atandem ready http=http://(\S+) nats=nats://(\S+)\n\z`, "server.out")
	ts.Setenv("TANDEM_SERVER", "http://"+ready[1])
	ts.Setenv("HTTP", ready[1])
	ts.Setenv("NATS", ready[2])
}

func startNodes(t *testing.T, ts *testscript.TestScript) {
	peers := []string{porttest.Reserve(t), porttest.Reserve(t), porttest.Reserve(t)}
	var servers []string
	for i, name := range []string{"n1", "n2", "n3"} {
		startScripted(ts, false, []string{
			name, "serve", "--data", name, "--node", name, "--cluster", peers[i],
			"--peers", strings.Join(peers, ","), "--cluster-secret", peers[0],
		})
		ts.Setenv(name, waitFor(ts, `ready http=(\S+) `, name+".out")[1])
		servers = append(servers, ts.Getenv(name))
	}
	ts.Setenv("TANDEM_SERVER", strings.Join(servers, ","))
}

func runUntil(ts *testscript.TestScript, _ bool, args []string) {
	wanted := regexp.MustCompile("(?m)" + args[0])
	tick := time.Tick(200 * time.Millisecond)
	for deadline := time.Now().Add(2 * testTimeout); time.Now().Before(deadline); <-tick {
		if ts.Exec("tandem", args[1:]...) == nil && wanted.MatchString(ts.ReadFile("stdout")+ts.ReadFile("stderr")) {
			return
		}
	}
	ts.Fatalf("%s never printed %s", args[1:], args[0])
}

func awaitMatch(ts *testscript.TestScript, _ bool, args []string) {
	waitFor(ts, "(?m)"+args[0], args[1])
}

func waitFor(ts *testscript.TestScript, pattern, file string) []string {
	wanted := regexp.MustCompile(pattern)
	tick := time.Tick(5 * time.Millisecond)
	for deadline := time.Now().Add(testTimeout); time.Now().Before(deadline); <-tick {
		if match := wanted.FindStringSubmatch(ts.ReadFile(file)); match != nil {
			return match
		}
	}
	stderr := ts.ReadFile(strings.Replace(file, ".out", ".err", 1))
	ts.Fatalf("%s never matched %s:\n%s\n%s", file, pattern, ts.ReadFile(file), stderr)
	return nil
}

func signalScripted(ts *testscript.TestScript, fails bool, args []string) {
	signals := map[string]os.Signal{
		"TERM": syscall.SIGTERM, "INT": os.Interrupt, "HUP": syscall.SIGHUP, "KILL": os.Kill,
	}
	ts.Check(processes(ts)[args[0]].Process.Signal(signals[args[1]]))
	finishScripted(ts, fails, args)
}

func finishScripted(ts *testscript.TestScript, fails bool, args []string) {
	cmd := processes(ts)[args[0]]
	defer time.AfterFunc(testTimeout, func() { _ = cmd.Process.Kill() }).Stop()
	if err := cmd.Wait(); (err != nil) != fails {
		ts.Fatalf("%s ended with %v:\n%s", args[0], err, ts.ReadFile(args[0]+".err"))
	}
}

func compose(ts *testscript.TestScript, _ bool, args []string) {
	file := bufio.NewWriter(create(ts, args[0]))
	for _, part := range args[1:] {
		times := 1
		if count, rest, found := strings.Cut(part, "*"); found {
			times, _ = strconv.Atoi(count)
			part = rest
		}
		text, err := strconv.Unquote(`"` + strings.ReplaceAll(part, `"`, `\"`) + `"`)
		ts.Check(err)
		_, _ = file.WriteString(strings.Repeat(text, times))
	}
	ts.Check(file.Flush())
}

func goAPI(ts *testscript.TestScript, _ bool, args []string) {
	paths, err := filepath.Glob(filepath.Join(ts.Getenv("GO_API"), "*.txt"))
	ts.Check(err)
	var all strings.Builder
	for _, path := range paths {
		all.WriteString(ts.ReadFile(path))
	}
	if lines := strings.Count(all.String(), "\n"); lines < 100_000 {
		ts.Fatalf("the Go distribution's api folder has only %d lines", lines)
	}
	_, err = create(ts, args[0]).WriteString(all.String())
	ts.Check(err)
}

func same(ts *testscript.TestScript, _ bool, args []string) {
	if got, want := ts.ReadFile(args[0]), ts.ReadFile(args[1]); got != want {
		ts.Fatalf("%s (%d bytes) differs from %s (%d bytes)", args[0], len(got), args[1], len(want))
	}
}

func prepare(ts *testscript.TestScript, _ bool, args []string) {
	c, err := client.New(ts.Getenv("TANDEM_SERVER"))
	ts.Check(err)
	defer c.Close()
	tx := c.Transaction(args[0])
	tx.Publish(c.Log(args[1]), &client.Message{Kind: client.Text, Body: []byte(args[2])})
	_, err = tx.Prepare(context.Background())
	ts.Check(err)
}
