package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/server/servertest"
)

// runCommand runs a command line within the test's process.
func runCommand(ctx context.Context, args ...string) (stdout string, err error) {
	var out, ignored strings.Builder
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(&out)
	root.SetErr(&ignored)
	err = root.ExecuteContext(ctx)
	return out.String(), err
}

// fault is what the proxy does with a batch. forward hands it to the server, and interrupt is Ctrl-C.
type fault func(w http.ResponseWriter, forward func(http.ResponseWriter), interrupt func())

func loseAnswer(_ http.ResponseWriter, forward func(http.ResponseWriter), _ func()) {
	forward(httptest.NewRecorder())
	panic(http.ErrAbortHandler)
}

func loseRequest(http.ResponseWriter, func(http.ResponseWriter), func()) { panic(http.ErrAbortHandler) }

// brokenUpload is a CSV file and a log to publish it to.
type brokenUpload struct {
	*servertest.Server
	t          *testing.T
	file, want string
}

func newBrokenUpload(t *testing.T, s *servertest.Server) *brokenUpload {
	u := &brokenUpload{Server: s, t: t, file: filepath.Join(t.TempDir(), "rows.csv")}
	var rows, want strings.Builder
	rows.WriteString("Title\n\nn,text\n")
	for n := range 16_000 {
		fmt.Fprintf(&rows, "%d,\"a\nb\"\n", n)
		fmt.Fprintf(&want, `{"n":"%d","text":"a\nb"}`+"\n", n)
	}
	if err := os.WriteFile(u.file, []byte(rows.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	u.want = want.String()
	_, _ = runCommand(t.Context(), "log", "delete", "rows", "--server", s.HTTPURL())
	u.must("log", "create", "rows")
	return u
}

func (u *brokenUpload) must(args ...string) string {
	u.t.Helper()
	out, err := runCommand(u.t.Context(), append(args, "--server", u.HTTPURL())...)
	if err != nil {
		u.t.Fatal(err)
	}
	return out
}

// fail publishes through a proxy that applies a fault to all batches but the first few, and returns the error's text.
func (u *brokenUpload) fail(spared int64, meet fault, flags ...string) string {
	u.t.Helper()
	ctx, interrupt := context.WithCancel(u.t.Context())
	defer interrupt()
	behind, _ := url.Parse(u.HTTPURL())
	proxy := httputil.NewSingleHostReverseProxy(behind)
	var batches atomic.Int64
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Host = behind.Host
		if r.Method == http.MethodPost && batches.Add(1) > spared {
			meet(w, func(w http.ResponseWriter) { proxy.ServeHTTP(w, r) }, interrupt)
		} else {
			proxy.ServeHTTP(w, r)
		}
	}))
	defer front.Close()
	args := []string{"publish", "--log", "rows", "--file", u.file, "--retry-for", "1ms", "--server", front.URL}
	_, err := runCommand(ctx, append(args, flags...)...)
	if err == nil {
		// An interrupt may come when all has been read.
		return "repeat the command with --skip 16000"
	}
	return err.Error()
}

func (u *brokenUpload) advice(failure string) []string {
	u.t.Helper()
	flag := regexp.MustCompile(`repeat the command .*?with (--\w+) (\S+)`).FindStringSubmatch(failure)
	if flag == nil {
		u.t.Fatalf("no way to go on in: %s", failure)
	}
	return flag[1:]
}

func (u *brokenUpload) finish(flags ...string) {
	u.t.Helper()
	u.must(append([]string{"publish", "--log", "rows", "--file", u.file}, flags...)...)
	if got := u.must("read", "rows"); got != u.want {
		u.t.Errorf("after %s the log has %d rows, or others than the file's", flags, strings.Count(got, "\n"))
	}
}

func TestGoingOnAsAdvisedStoresEachRowOnce(t *testing.T) {
	s := servertest.Start(t)
	for name, meet := range map[string]fault{
		"lost answer": loseAnswer, "lost request": loseRequest,
		"server gone": func(w http.ResponseWriter, _ func(http.ResponseWriter), _ func()) {
			refusal := `{"error":{"kind":"unavailable","description":"it is stopping"}}`
			http.Error(w, refusal, http.StatusServiceUnavailable)
		},
		"Ctrl-C": func(w http.ResponseWriter, forward func(http.ResponseWriter), interrupt func()) {
			interrupt()
			forward(w)
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newBrokenUpload(t, s)
			u.finish(u.advice(u.fail(1, meet))...)
		})
	}
	t.Run("the resumed publish fails too, and the server restarts", func(t *testing.T) {
		u := newBrokenUpload(t, s)
		failure := u.fail(1, loseRequest)
		for spared := range int64(2) {
			failure = u.fail(spared, loseAnswer, u.advice(failure)...)
		}
		s.Restart()
		u.finish(u.advice(failure)...)
	})
	t.Run("the server has forgotten the batch", func(t *testing.T) {
		u := newBrokenUpload(t, s)
		resume := u.advice(u.fail(1, loseAnswer))
		u.must("log", "update", "rows", "--dedup-window", "0s")
		failure := u.fail(1000, nil, resume...)
		skipAdvice := regexp.MustCompile(`dedup_window has passed.*\n.* (--skip) (\d+) if it is there`)
		stored := skipAdvice.FindStringSubmatch(failure)
		if stored == nil {
			t.Fatal(failure)
		}
		u.finish(stored[1:]...)
	})
}

func TestAMistypedResumeTokenIsRefused(t *testing.T) {
	doubt := client.Doubt{ID: "ABC", Messages: 5, Sent: time.Unix(1e9, 0)}
	text := (&resumeToken{stored: 70, Doubt: doubt, window: time.Minute}).String()
	if _, err := parseResumeToken(text); err != nil {
		t.Fatal(err)
	}
	for _, slip := range []string{text[1:], text[:len(text)-1], strings.Replace(text, "ABC", "ABD", 1), "70"} {
		if _, err := parseResumeToken(slip); err == nil {
			t.Errorf("%s was taken for %s", slip, text)
		}
	}
}
