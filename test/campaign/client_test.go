package campaign

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// client works on the resources whose names start with its own.
type client struct {
	world  *world
	name   string
	random *rand.Rand
	// connections has one for each protocol, dialled at its first use.
	connections []*connection
	kafka       net.Conn
	// session is the client's share session, which ends with that connection.
	session *shareSession

	model *model
	// doubts are the other models that the server may agree with, until an audit has decided.
	doubts []*model
	// remembers is set while each state that the model passes through is kept in doubts.
	remembers bool

	lastID int
	// published and transacted are the latest requests that can be repeated, and asked the latest transactions' ids.
	published  []publication
	transacted []*request
	asked      []string
	revoked    string
	// produced has the latest batches, and unanswered the one whose producer must send it again before any other.
	produced   []batch
	unanswered *batch
	// lives counts how often it has started over, and so needed new transactional ids.
	lives   int
	history []exchange
}

// request is one drawn operation.
type request struct {
	op     string
	fields fields
	// send replaces the call of op through one of protocols.
	send  func() gjson.Result
	apply effect
	// refusable reports whether the server may refuse it with that kind of error.
	refusable func(m *model, kind string) bool
	// inSteps is set if a fault may end it with a refusal after some of its work.
	inSteps bool
}

// effect checks an answer against a model and changes the model. It must also work without the answer.
type effect func(m *model, o outcome)

// outcome has no Result if the answer was lost.
type outcome struct {
	gjson.Result
	sent moment
}

// exchange is a line of a client's history.
type exchange struct {
	request  *request
	protocol string
	outcome
}

func (x exchange) errorKind() string { return x.Get("error.kind").Str }

func oneOf[T any](random *rand.Rand, choices ...T) (drawn T) {
	if len(choices) > 0 {
		drawn = choices[random.IntN(len(choices))]
	}
	return drawn
}

func (c *client) oneIn(n int) bool { return c.random.IntN(n) == 0 }

func (c *client) newID() string {
	c.lastID++
	return fmt.Sprintf("%s-%d.", c.name, c.lastID)
}

func (c *client) own(name string) string { return c.name + "." + name }

// keepLast appends to a list of bounded length.
func keepLast[T any](list []T, most int, item T) []T {
	return append(list[max(0, len(list)-most+1):], item)
}

func refusals(kinds ...string) func(*model, string) bool {
	return func(_ *model, kind string) bool { return slices.Contains(kinds, kind) }
}

func (c *client) call(protocol int, op string, request fields) gjson.Result {
	if c.connections[protocol] == nil {
		c.connections[protocol] = new(protocols()[protocol].dial(c.world.server, adminToken))
	}
	return c.connections[protocol].call(op, request)
}

func (c *client) hangUp() {
	for _, conn := range c.connections {
		if conn != nil {
			conn.close()
		}
	}
	c.connections = make([]*connection, len(protocols()))
	if c.kafka != nil {
		_ = c.kafka.Close()
	}
	c.kafka, c.session = nil, nil
}

// errInterrupted ends a client's round when the fault keeps it from knowing where it stands.
var errInterrupted = errors.New("interrupted by the fault")

// work performs that many drawn operations, unless the fault ends them.
func (c *client) work(steps int) {
	untilInterrupted(func() {
		for range steps {
			c.perform(c.draw()...)
			c.followAborts()
			c.followFeeds()
		}
	})
}

func untilInterrupted(run func()) {
	if err := catch(run); err != nil && !errors.Is(err, errInterrupted) {
		panic(violation{err})
	}
}

// perform sends requests at the same time, each through another protocol. Their effects must not depend on their order.
func (c *client) perform(requests ...*request) {
	first, sent := c.random.IntN(len(c.connections)), c.world.clock.now()
	exchanges := make([]exchange, len(requests))
	together(requests, func(i int, r *request) {
		protocol := (first + i) % len(c.connections)
		exchanges[i] = exchange{request: r, outcome: outcome{sent: sent}}
		if r.send != nil {
			exchanges[i].Result = r.send()
		} else {
			exchanges[i].Result, exchanges[i].protocol = c.call(protocol, r.op, r.fields), protocols()[protocol].name
		}
	})
	answered := c.world.clock.now()
	c.model.elapse(answered)
	if c.remembers {
		c.doubts = append(append(c.doubts, c.model.clone()), c.model.outcomes(requests, sent)...)
	}
	var unknown []*request
	interrupted := false
	for _, x := range exchanges {
		c.history = keepLast(c.history, historyLines, x)
		switch kind := x.errorKind(); {
		case kind == "":
			x.request.apply(c.model, x.outcome)
			// Another client may have moved the clock between two of these, as between a delayed publish and a receive.
			c.model.elapse(answered)
			c.world.tally.confirm(x.request.op)
		case x.request.refusable != nil && x.request.refusable(c.model, kind):
		case !c.world.explains(kind):
			fail("%s %v got %s", x.request.op, x.request.fields, x.Raw)
		case kind == "outcome_unknown" || kind == "internal" || kind == "damaged" || x.request.inSteps:
			unknown, interrupted = append(unknown, x.request), true
		default:
			interrupted = interrupted || kind == "unavailable"
		}
	}
	c.doubts = append(c.doubts, c.model.outcomes(unknown, sent)...)
	c.world.tally.add(&c.world.tally.unknown, len(unknown))
	if interrupted {
		fail("%w", errInterrupted)
	}
}

// outcomes returns a model for each way that one or more of the requests may have taken effect unanswered.
func (m *model) outcomes(requests []*request, sent moment) []*model {
	all := []*model{m}
	for _, r := range requests {
		for _, without := range all {
			with := without.clone()
			r.apply(with, outcome{sent: sent})
			all = append(all, with)
		}
	}
	return all[1:]
}

// ask is for a request that changes nothing. It returns only those errors whose kinds it is given.
func (c *client) ask(op string, request fields, kinds ...string) gjson.Result {
	// The protocol does not come from random, since the number of calls varies from run to run.
	answer := c.call(len(op)%len(c.connections), op, request)
	switch kind := answer.Get("error.kind").Str; {
	case kind == "" || slices.Contains(kinds, kind):
	case c.world.explains(kind):
		fail("%w", errInterrupted)
	default:
		fail("%s %v got %s", op, request, answer.Raw)
	}
	return answer
}

const historyLines = 40

func (c *client) story() string {
	var text strings.Builder
	for _, x := range c.history {
		fmt.Fprintf(&text, "  %v %s %s %s\n", x.sent.uptime, x.protocol, x.request.op,
			shorten(x.request.fields.String()))
		fmt.Fprintf(&text, "      %s\n", shorten(x.Raw))
	}
	return text.String()
}

// shorten leaves out the padding of bodies.
func shorten(text string) string { return padding.ReplaceAllString(strings.TrimSpace(text), "…") }
