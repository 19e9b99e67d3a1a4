package natsapi

import (
	"log/slog"
	"sync"
	"time"
)

// lossReportInterval keeps a flood of failures from becoming a flood of log lines.
const lossReportInterval = time.Second

// losses counts and logs the messages that failed with nobody to tell.
type losses struct {
	logger *slog.Logger
	count  func()

	mu              sync.Mutex
	total, reported int64
	last            error
	// quiet is set while a report is on its way.
	quiet bool
}

func (l *losses) add(cause error) {
	l.count()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.total++
	l.last = cause
	if !l.quiet {
		l.quiet = true
		time.AfterFunc(lossReportInterval, l.report)
	}
}

func (l *losses) report() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.quiet = false
	if l.total > l.reported {
		l.logger.Warn("dropped NATS messages whose senders could not be told; send requests to hear of failures",
			"dropped", l.total-l.reported, "total", l.total, "last_cause", l.last.Error())
		l.reported = l.total
	}
}
