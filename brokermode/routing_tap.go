package brokermode

import (
	"context"
	"sync"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/expr"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/runlist"
)

// Tap is a temporary subscription to an exchange. It gets copies of the messages that pass, and stores nothing. It
// is not a binding, so a message that only a tap sees is still unrouted.
type Tap struct {
	exchange *Exchange
	words    []string
	filter   *expr.Filter
	signal   store.Signal

	backlogs *backlogs
	// number gives the order in which taps started.
	number uint64

	// mu guards the fields below.
	mu sync.Mutex
	// backlog is what the tap has yet to deliver, and bytes is its size.
	backlog []*sharedRecord
	bytes   int
	err     error // why the tap has ended
}

// NewTap makes a tap that has yet to be started. It does not need the write lock.
func (r *Router) NewTap(request *api.SubscribeRequest) (t *Tap, err error) {
	t = &Tap{signal: store.NewSignal(), backlogs: &r.backlogs}
	t.words, err = patternWords(request.Pattern)
	if err == nil {
		t.filter, err = expr.Optional("filter", &request.Filter, r.limits, expr.CompileFilter)
	}
	return t, err
}

// Start has the tap see every publish that is routed from now on.
func (t *Tap) Start(x *Exchange) {
	t.exchange = x
	t.number = t.backlogs.started.Add(1)
	t.backlogs.add(t)
	x.tapCount.Add(1)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.taps.Add(t.words, t)
}

// Close ends the tap and frees its backlog. It does not need the write lock.
func (t *Tap) Close() {
	t.drop(core.Errorf(core.Unavailable, "the subscription has been closed"))
	if !t.backlogs.remove(t) {
		return // it was closed before
	}
	t.exchange.tapCount.Add(-1)
	t.exchange.mu.Lock()
	defer t.exchange.mu.Unlock()
	t.exchange.taps.Remove(t.words, t)
	t.exchange.used.Stamp()
}

func (t *Tap) passesFilter(in *expr.Input) bool {
	if t.filter == nil {
		return true
	}
	matches, _ := t.filter.Match(in)
	return matches
}

// push adds a record to the backlog. It reports false if the tap has ended, or ends here because it is too far
// behind.
func (t *Tap) push(r *sharedRecord) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil && t.bytes >= core.TapBytes {
		t.err = t.errBehind()
	}
	t.signal.Send()
	if t.err != nil {
		return false
	}
	t.backlog = append(t.backlog, r)
	t.bytes += r.size()
	return true
}

// errBehind is the end of a slow tap. Ending it is better than leaving a gap that its reader could not see.
func (t *Tap) errBehind() error {
	return core.Errorf(core.Busy, "this subscription fell too far behind exchange %q; "+
		"subscribe again, or bind a queue to miss nothing", t.exchange.Name)
}

func (t *Tap) backlogBytes() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.bytes
}

// drop ends the tap and throws its backlog away.
func (t *Tap) drop(cause error) {
	t.end(cause)
	t.mu.Lock()
	dropped := t.backlog
	t.backlog, t.bytes = nil, 0
	t.mu.Unlock()
	for _, r := range dropped {
		r.release()
	}
}

// end has the tap take no more messages. Its reader still gets the backlog.
func (t *Tap) end(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.signal.Send()
	if t.err == nil {
		t.err = cause
	}
}

// Next waits for messages. Once the tap has ended and its backlog is delivered, it returns why it ended.
func (t *Tap) Next(ctx context.Context) (api.Messages, error) {
	reserved := memory.HoldOf(ctx).Messages()
	for {
		count, bytes, err := t.nextDelivery()
		if count == 0 && err != nil {
			return api.Messages{}, err
		}
		if count == 0 {
			select {
			case <-t.signal:
				continue
			case <-ctx.Done():
				return api.Messages{}, store.Interrupted(ctx)
			}
		}
		if err := reserved.Await(ctx, runlist.BytesFor(count, bytes)); err != nil {
			return api.Messages{}, err
		}
		if messages := t.take(count, bytes); len(messages.Runs) > 0 {
			return messages, nil
		}
	}
}

// nextDelivery says how many of the backlog's first records make a delivery, and why the tap has ended, if it has.
func (t *Tap) nextDelivery() (count, bytes int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for ; count < len(t.backlog) && bytes+count*core.AnswerOverhead < core.DeliveryBytes; count++ {
		bytes += len(t.backlog[count].data)
	}
	return count, bytes, t.err
}

// take returns the backlog's first records, or nothing if the backlog has been dropped meanwhile.
func (t *Tap) take(count, bytes int) (messages api.Messages) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.backlog) < count {
		return messages
	}

	records := make([]byte, 0, bytes)
	start := 0 // where the current run begins in records
	for i, r := range t.backlog[:count] {
		if i == 0 || r.time != t.backlog[i-1].time {
			next := api.Run{Mode: api.ExchangeMode, Source: t.exchange.Name, Time: r.time}
			messages.Runs = api.AppendRun(messages.Runs, next)
			start = len(records)
		}
		records = append(records, r.data...)
		run := &messages.Runs[len(messages.Runs)-1]
		run.Records = records[start:]
		run.Count++
		t.bytes -= r.size()
		r.release()
	}

	clear(t.backlog[:count])
	t.backlog = t.backlog[count:]
	if len(t.backlog) == 0 {
		t.backlog = nil
	}
	return messages
}
