package apitest

import (
	"bytes"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/server"
)

// maxWait only ends a test that hangs; none passes by being quick.
const maxWait = time.Minute

// world is one test's server, on a clock that only the test moves.
type world struct {
	*testing.T
	server *subject
	clock  *clock
	log    *serverLog
	// hangUps close the connections that the test has opened.
	hangUps []func()
}

type option = func(*server.Config)

func start(t *testing.T, options ...option) *world {
	t.Helper()
	w := &world{T: t, clock: &clock{Clock: clocktest.New(), armed: map[time.Duration]int{}}, log: &serverLog{}}
	w.server = startSubject(t, append([]option{func(config *server.Config) {
		config.Clock, config.Logger = w.clock, slog.New(slog.NewTextHandler(w.log, nil))
	}}, options...)...)
	t.Cleanup(func() {
		w.hangUp()
		if t.Failed() || w.log.contains("panic") {
			t.Errorf("the server's log:\n%s", w.log)
		}
	})
	return w
}

func (w *world) hangUp() {
	for _, hangUp := range w.hangUps {
		hangUp()
	}
	w.hangUps = nil
}

// restart takes new ports, since a parallel test may have been given the old ones meanwhile.
func (w *world) restart() {
	w.Helper()
	w.hangUp()
	w.server.Config.HTTP, w.server.Config.NATS = "127.0.0.1:0", "127.0.0.1:0"
	w.server.Restart()
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// eventually waits for something that no answer announces.
func (w *world) eventually(what string, holds func() bool) {
	w.Helper()
	for deadline := time.Now().Add(maxWait); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting until %s", what)
		}
	}
}

// longWait is the "wait" of long polls. Nothing else in a server sleeps for just that long.
const longWait = 47 * time.Second

// awaitPolls returns when that many calls, begun since the clock last moved, wait for longWait.
func (w *world) awaitPolls(count int) {
	w.Helper()
	w.eventually("the long polls wait", func() bool { return w.clock.alarmsIn(longWait) == count })
}

// clock also tells which alarms are set.
type clock struct {
	*clocktest.Clock
	mu    sync.Mutex
	armed map[time.Duration]int
}

func (c *clock) Alarm(at time.Duration) (<-chan time.Time, func()) {
	count := func(change int) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.armed[at] += change
	}
	fired, cancel := c.Clock.Alarm(at)
	count(1)
	return fired, sync.OnceFunc(func() { cancel(); count(-1) })
}

func (c *clock) alarmsIn(wait time.Duration) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.armed[c.Uptime()+wait]
}

// now is the server's time of day, as the API writes it.
func (c *clock) now() string { return c.Wall().Format(time.RFC3339Nano) }

type serverLog struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *serverLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *serverLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *serverLog) contains(words string) bool { return strings.Contains(l.String(), words) }
