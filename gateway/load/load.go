// Package load is the server's admission control. It limits what all clients together can make the server hold:
// connections, subscriptions and waiting calls ([Quota]), the bytes of requests ([Intake]) and of answers ([Outflow]),
// and the large requests that are worked on at once ([Turns]). The bytes come from the budget of package memory.
// Start at [Load].
package load

import (
	"runtime"
	"sync/atomic"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Load holds all the limits of one server, with what is in use of each.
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

	l.Connections.set(limits.Connections, "the server has %d connections, which is the limit; "+
		"reuse connections, try again shortly, or raise --max-connections")
	l.Subscriptions.set(limits.Subscriptions, "the server has %d subscriptions, which is the limit; "+
		"end some, use a pattern, or raise --max-subscriptions")
	l.Waiting.set(limits.WaitingCalls, "%d calls are waiting for messages, which is the limit; "+
		"try again shortly, subscribe over a WebSocket, or raise --max-waiting")
	l.Requests.set(limits.InFlightBytes, "requests arrive faster than they can be stored, "+
		"and fill their %d bytes or the server's memory; "+
		"slow down and send this one again, or raise --max-in-flight or --max-memory")
	return l
}
