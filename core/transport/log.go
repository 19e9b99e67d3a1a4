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

// A peer that is down is dialled every second. Each fault is told once in quietPeriod, if there are no more than quietLines.
const (
	quietPeriod = time.Minute
	quietLines  = 64
)

// serverLog keeps a fatal error for the caller, where the stock logger would exit.
type serverLog struct {
	logger *slog.Logger
	fatal  atomic.Pointer[string]
	// Warnings during start-up are about options that Tandem chose, not the operator.
	started atomic.Bool

	mu    sync.Mutex
	since time.Time
	told  map[string]bool
}

func (l *serverLog) Fatalf(format string, args ...any) {
	l.fatal.Store(new(fmt.Sprintf(format, args...)))
}

func (l *serverLog) Errorf(format string, args ...any) {
	line := withoutSecrets(fmt.Sprintf(format, args...))
	if _, cause, isDial := strings.Cut(line, "Error trying to connect to route"); isDial {
		_, cause, _ = strings.Cut(cause, ": ")
		if l.isNews(cause) {
			l.logger.Warn("a peer cannot be reached; trying on", "error", cause)
		}
	} else if strings.Contains(line, "rid:") && strings.Contains(line, "Authorization Violation") {
		if l.isNews("secret") {
			l.logger.Error("a peer refuses this node; give every node the same --cluster-secret")
		}
	} else {
		l.logger.Error("nats", "says", line)
	}
}

func (l *serverLog) isNews(line string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.since) > quietPeriod || len(l.told) >= quietLines {
		l.since, l.told = time.Now(), map[string]bool{}
	}
	known := l.told[line]
	l.told[line] = true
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
	if l.started.Load() && !slices.ContainsFunc([]string{"Waiting for routing", "JetStream has not established contact", "Metalayer "}, isRoutine) {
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
