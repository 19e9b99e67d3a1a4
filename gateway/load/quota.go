package load

import (
	"sync/atomic"

	"github.com/tandem-mq/tandem/core"
)

// Quota is a count with a limit. It is safe for concurrent use.
type Quota struct {
	used    atomic.Int64
	limit   int64
	refusal error
}

// set sets the limit. refusal is the format of the error, with a verb for the limit.
func (q *Quota) set(limit int, refusal string) {
	q.limit = int64(limit)
	q.refusal = core.Errorf(core.Busy, refusal, limit)
}

// Take counts one more, or refuses at once.
func (q *Quota) Take() error {
	if q.used.Add(1) > q.limit {
		q.used.Add(-1)
		return q.refusal
	}
	return nil
}

// Give undoes a Take that succeeded.
func (q *Quota) Give() { q.used.Add(-1) }

// Used is the count now.
func (q *Quota) Used() int64 { return q.used.Load() }
