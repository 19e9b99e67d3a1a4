package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// expectMore has the page after a large one read into the cache while the client is busy with this one.
func (r *Reader) expectMore(answer *api.ReadAnswer) {
	bytes := 0
	for i := range answer.Runs {
		bytes += len(answer.Runs[i].Records)
	}
	if answer.More && r.sieve == nil && bytes >= core.BatchBytes {
		next := *r
		next.budget.Bytes, next.onlyWarms = min(next.budget.Bytes, core.CacheBytes/4), true
		r.log.engine.expected.Store(&next)
		r.log.engine.readAheadWanted.Send()
	}
}

// ReadAhead reads the page that was last expected. A fault is left for the real read to report.
func (e *Engine) ReadAhead() error {
	if r := e.expected.Swap(nil); r != nil {
		_, _, _ = r.readOnce(r.budget, nil)
	}
	return nil
}

// ReadAheadWanted fires when ReadAhead has something to do.
func (e *Engine) ReadAheadWanted() store.Signal { return e.readAheadWanted }
