package transport

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	// A peer that is down is dialled every second. So each distinct error is logged only once in quietPeriod, as long
	// as there are no more than quietLines of them.
	quietPeriod = time.Minute
	quietLines  = 64
)

// serverLog passes the NATS server's log on to Tandem's. It keeps a fatal error for the caller, where the stock
// logger would exit the process.
type serverLog struct {
	logger *slog.Logger
	fatal  atomic.Pointer[string]
	// started is set after start-up. Earlier warnings are dropped, since they are about options that Tandem chose.
	started atomic.Bool

	mu     sync.Mutex
	since  time.Time
	logged map[string]bool
}

func (l *serverLog) Fatalf(format string, args ...any) {
	l.fatal.Store(new(fmt.Sprintf(format, args...)))
}

func (l *serverLog) Errorf(format string, args ...any) {
	line := withoutSecrets(fmt.Sprintf(format, args...))
	if _, cause, isDial := strings.Cut(line, "Error trying to connect to route"); isDial {
		_, cause, _ = strings.Cut(cause, ": ")
		isFirst := l.noteError(cause)
		if isFirst {
			l.logger.Warn("a peer cannot be reached; still trying", "error", cause)
		}
	} else if strings.Contains(line, "rid:") && strings.Contains(line, "Authorization Violation") {
		isFirst := l.noteError("secret")
		if isFirst {
			l.logger.Error("a peer refuses this node; give every node the same --cluster-secret")
		}
	} else {
		l.logger.Error("nats", "says", line)
	}
}

// noteError records an error, and reports whether it is the first of its kind in this quiet period.
func (l *serverLog) noteError(line string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.since) > quietPeriod || len(l.logged) >= quietLines {
		l.since = time.Now()
		l.logged = map[string]bool{}
	}
	known := l.logged[line]
	l.logged[line] = true
	return !known
}

// withoutSecrets cuts a line where it starts to quote a client, which may have put a token anywhere.
func withoutSecrets(line string) string {
	for _, opening := range []string{server.ErrAuthentication.Error(), "parser ERROR", "Parse Error"} {
		if before, _, found := strings.Cut(line, opening); found {
			line = before + opening
		}
	}
	return line
}

func (l *serverLog) Warnf(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	isRoutine := func(opening string) bool { return strings.HasPrefix(line, opening) }
	routine := []string{"Waiting for routing", "JetStream has not established contact", "Metalayer "}
	if l.started.Load() && !slices.ContainsFunc(routine, isRoutine) {
		l.logger.Warn("nats", "says", line)
	}
}

// Noticef passes on the one notice that means lost messages.
func (l *serverLog) Noticef(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); strings.Contains(text, "Slow Consumer") {
		l.logger.Warn("nats", "says", text)
	}
}

func (*serverLog) Debugf(string, ...any) {}
func (*serverLog) Tracef(string, ...any) {}
