// Package load owns the server-wide bounds on what clients can make it hold:
// connections, subscriptions, waiting calls, and the bytes of requests and answers.
package load

import (
	"runtime"
	"sync/atomic"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Load is all the bounds of one server.
type Load struct {
	// Connections counts those to the HTTP port, and Sockets the WebSockets among them.
	Connections, Subscriptions, Waiting Quota
	Sockets                             atomic.Int64
	Requests                            Intake
	Turns                               *Turns
	Answers                             *Outflow
	// Memory is the budget that Requests and Answers are part of.
	Memory *memory.Budget
}

// New takes the bounds from the limits.
func New(limits *core.Limits) *Load { return NewWithin(limits, NewBudget(limits)) }

// NewWithin is New for one of several gateways that share a budget.
func NewWithin(limits *core.Limits, budget *memory.Budget) *Load {
	l := &Load{Memory: budget, Turns: newTurns(2*runtime.GOMAXPROCS(0), core.SystemClock())}
	l.Answers = &Outflow{budget: budget, limit: max(1, int64(limits.InFlightBytes)/3), answerBytes: limits.AnswerBytes}
	l.Requests.budget = budget
	l.Connections.set(limits.Connections, "the server has %d connections, which is the limit; reuse connections, try again shortly, or raise --max-connections")
	l.Subscriptions.set(limits.Subscriptions, "the server has %d subscriptions, which is the limit; end some, use a pattern, or raise --max-subscriptions")
	l.Waiting.set(limits.WaitingCalls, "%d calls are waiting for messages, which is the limit; try again shortly, subscribe over a WebSocket, or raise --max-waiting")
	l.Requests.set(limits.InFlightBytes, "requests arrive faster than they can be stored, and fill their %d bytes or the server's memory; "+
		"slow down and send this one again, or raise --max-in-flight or --max-memory")
	return l
}

// Quota is a count with a limit.
type Quota struct {
	used    atomic.Int64
	limit   int64
	refusal error
}

func (q *Quota) set(limit int, refusal string) {
	q.limit, q.refusal = int64(limit), core.Errorf(core.Busy, refusal, limit)
}

// Take counts one more, or refuses at once.
func (q *Quota) Take() error {
	if q.used.Add(1) > q.limit {
		q.used.Add(-1)
		return q.refusal
	}
	return nil
}

// Give is the opposite of a Take that succeeded.
func (q *Quota) Give() { q.used.Add(-1) }

// Used is the count now.
func (q *Quota) Used() int64 { return q.used.Load() }
