package replica

import (
	"log/slog"
	"time"
)

const (
	// After an error a node pauses, twice as long each time, from shortestPause up to longestPause.
	shortestPause = 50 * time.Millisecond
	longestPause  = 5 * time.Second
	// shortestTermPause is the first pause after a term that ended in an error.
	shortestTermPause = 250 * time.Millisecond
	// repeatAfter is how often a problem that lasts is logged again.
	repeatAfter = time.Minute
)

// retryPacer spaces out the steps of a node that keeps failing to follow.
type retryPacer struct {
	pause time.Duration
	// text is the last error that was logged, and logged the time of that.
	text   string
	logged time.Time
}

// onError returns how long to pause after an error. It logs the error only once it has lasted a moment, since many
// pass with a change of leader.
func (r *retryPacer) onError(logger *slog.Logger, err error) time.Duration {
	r.pause = min(max(2*r.pause, shortestPause), longestPause)
	if r.pause > time.Second/4 && (err.Error() != r.text || time.Since(r.logged) > repeatAfter) {
		r.text = err.Error()
		r.logged = time.Now()
		logger.Error("this node cannot follow the cluster; still trying", "error", err)
	}
	return r.pause
}

// backoff keeps the leadership from circling at full speed when every node fails as the leader. After a failed term a
// node steps down at once. If JetStream elects it again, it claims only after a pause that doubles each time.
type backoff struct {
	failed time.Time
	pause  time.Duration
}

func (b *backoff) fail(now time.Time) time.Duration {
	if now.Sub(b.failed) > repeatAfter {
		b.pause = 0
	}
	b.failed = now
	b.pause = min(max(2*b.pause, shortestTermPause), longestPause)
	return b.pause
}

func (b *backoff) isWaiting(now time.Time) bool { return now.Sub(b.failed) < b.pause }
