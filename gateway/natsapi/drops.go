package natsapi

import (
	"log/slog"
	"sync"
	"time"
)

// dropReportInterval keeps a flood of failures from becoming a flood of log lines.
const dropReportInterval = time.Second

// dropLog counts and logs the messages that failed when there was no sender to tell, such as a publish without a
// reply subject.
type dropLog struct {
	logger *slog.Logger
	count  func()

	mu              sync.Mutex
	total, reported int64
	last            error
	// scheduled is set while a report is due.
	scheduled bool
}

func (dl *dropLog) add(cause error) {
	dl.count()
	dl.mu.Lock()
	defer dl.mu.Unlock()
	dl.total++
	dl.last = cause
	if !dl.scheduled {
		dl.scheduled = true
		time.AfterFunc(dropReportInterval, dl.report)
	}
}

func (dl *dropLog) report() {
	dl.mu.Lock()
	defer dl.mu.Unlock()
	dl.scheduled = false
	if dl.total > dl.reported {
		dl.logger.Warn("dropped NATS messages whose senders could not be told; send requests to hear of failures",
			"dropped", dl.total-dl.reported, "total", dl.total, "last_cause", dl.last.Error())
		dl.reported = dl.total
	}
}
