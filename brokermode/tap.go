package brokermode

import (
	"context"
	"sync"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/expr"
	"github.com/tandem-mq/tandem/core/store"
)

// Tap is a temporary subscription to an exchange. It only watches: it is no
// binding, and a message that only a tap sees is still unrouted.
type Tap struct {
	exchange *Exchange
	words    []string
	filter   *expr.Filter
	signal   store.Signal

	mu    sync.Mutex
	runs  []api.Run
	bytes int
	err   error
}

// NewTap checks a request. It needs no turn.
func (r *Router) NewTap(request *api.SubscribeRequest) (t *Tap, err error) {
	t = &Tap{signal: store.NewSignal()}
	if t.words, err = patternWords(request.Pattern); err == nil {
		t.filter, err = expr.Optional("filter", &request.Filter, r.limits, expr.CompileFilter)
	}
	return t, err
}

// Start has the tap see every publish that is routed from now on.
func (t *Tap) Start(x *Exchange) {
	t.exchange = x
	x.mu.Lock()
	defer x.mu.Unlock()
	x.taps.add(t.words, t)
}

// Close needs no turn.
func (t *Tap) Close() {
	t.end(core.Errorf(core.Unavailable, "the subscription has been closed"))
	t.exchange.mu.Lock()
	defer t.exchange.mu.Unlock()
	t.exchange.taps.remove(t.words, t)
	t.exchange.used.Stamp()
}

func (t *Tap) takes(in *expr.Input) bool {
	if t.filter == nil {
		return true
	}
	matches, _ := t.filter.Match(in)
	return matches
}

// push copies the record, so that a slow reader does not keep whole requests in memory.
func (t *Tap) push(record []byte, time int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil && t.bytes >= core.TapBytes {
		// Ending it is better than a gap that its reader could not see.
		t.err = core.Errorf(core.Busy, "this subscription fell too far behind exchange %q; subscribe again, or bind a queue to miss nothing", t.exchange.Name)
	}
	if t.signal.Send(); t.err != nil {
		return
	}
	if n := len(t.runs); n == 0 || t.runs[n-1].Time != time || len(t.runs[n-1].Records) >= core.DeliveryBytes {
		t.runs = append(t.runs, api.Run{Mode: api.ExchangeMode, Source: t.exchange.Name, Time: time})
	}
	last := &t.runs[len(t.runs)-1]
	last.Records, last.Count = append(last.Records, record...), last.Count+1
	t.bytes += len(record) + core.AnswerOverhead
}

func (t *Tap) end(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.signal.Send(); t.err == nil {
		t.err = cause
	}
}

// Next waits for messages. It gives all that came before the tap's end, then why that was.
func (t *Tap) Next(ctx context.Context) (api.Messages, error) {
	for {
		t.mu.Lock()
		count, bytes, err := 0, 0, t.err
		for ; count < len(t.runs) && bytes < core.DeliveryBytes; count++ {
			bytes += len(t.runs[count].Records) + t.runs[count].Count*core.AnswerOverhead
		}
		taken := t.runs[:count:count]
		if t.runs, t.bytes = t.runs[count:], t.bytes-bytes; len(t.runs) == 0 {
			t.runs = nil
		}
		t.mu.Unlock()
		if count > 0 {
			return api.Messages{Runs: taken}, nil
		}
		if err != nil {
			return api.Messages{}, err
		}
		select {
		case <-t.signal:
		case <-ctx.Done():
			return api.Messages{}, store.Interrupted(ctx)
		}
	}
}
