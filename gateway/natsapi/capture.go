package natsapi

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats-server/v2/server/gsl"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/transport"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/access"
)

const (
	// captureSubscriptions bounds those of all lines together. A line that needs one more subscribes to everything instead.
	captureSubscriptions = 1 << 16
	everything           = ">"
)

// captures knows which exchanges take a plain subject, and has the lines subscribe to those subjects.
type captures struct {
	index *gsl.GenericSublist[*capture]
	// exchanges is the size of byName.
	exchanges atomic.Int64

	// changing admits one change at a time, and guards the rest.
	changing sync.Mutex
	cursor   gateway.CaptureCursor
	byName   map[string]*capture
	// listeners counts the exchanges that listen to each subject.
	listeners map[string]int
	// lines all listen, also where their token may not publish, so that such a publish is refused and not just missed.
	lines         map[*line]*listening
	subscriptions int
	closed        bool
}

// capture is one exchange that captures.
type capture struct {
	exchange string
	acks     atomic.Bool
	// subjects are in the index, and listened are subscribed to.
	subjects, listened []string
}

// listening is one line's subscriptions.
type listening struct {
	count           int
	hearsEverything bool
}

func (c *captures) init() {
	c.index, c.byName = gsl.NewSublist[*capture](), map[string]*capture{}
	c.listeners, c.lines = map[string]int{}, map[*line]*listening{}
}

// listenTo keeps each old subject that a wanted one still covers, so that widening loses no message that the NATS server has matched.
func listenTo(old, wanted []string) (subjects []string) {
	for _, subject := range old {
		isCovered := slices.ContainsFunc(wanted, func(wider string) bool { return server.SubjectMatchesFilter(subject, wider) })
		if isCovered && len(subjects) < core.CapturedSubjects {
			subjects = append(subjects, subject)
		}
	}
	for _, subject := range wanted {
		if !slices.Contains(subjects, subject) {
			subjects = append(subjects, subject)
		}
	}
	return subjects
}

// Recapture makes the subscriptions match the exchanges, and returns once the NATS server knows.
func (d *Door) Recapture() {
	if err := d.captures.update(d.gateway); err != nil {
		d.logger.Error("the captured subjects could not be updated", "error", err)
	}
}

func (c *captures) update(g *gateway.Gateway) error {
	c.changing.Lock()
	defer c.changing.Unlock()
	if c.closed {
		return nil
	}
	changes, whole, err := g.CaptureChanges(&c.cursor)
	if err != nil {
		return err
	}
	if whole {
		changes = c.withRemovals(changes)
	}
	if len(changes) == 0 {
		return nil
	}
	for _, change := range changes {
		err = errors.Join(err, c.apply(change))
	}
	for l, state := range c.lines {
		if state.hearsEverything && len(c.listeners) == 0 {
			l.link.Unsubscribe(everything)
			c.subscriptions -= state.count
			*state = listening{}
		}
		err = errors.Join(err, l.link.Sync())
	}
	return err
}

// withRemovals turns a list of all captures into one of changes.
func (c *captures) withRemovals(all []gateway.Capture) []gateway.Capture {
	stays := map[string]bool{}
	for _, each := range all {
		stays[each.Exchange] = true
	}
	for name := range c.byName {
		if !stays[name] {
			all = append(all, gateway.Capture{Exchange: name})
		}
	}
	return all
}

// apply adds before it removes, so that a subject that stays captured is so at every moment.
func (c *captures) apply(change gateway.Capture) (err error) {
	x := c.byName[change.Exchange]
	if x == nil {
		x = &capture{exchange: change.Exchange}
		c.byName[x.exchange] = x
	}
	x.acks.Store(change.Ack)
	subjects := slices.Compact(slices.Sorted(slices.Values(change.Subjects)))
	if !slices.Equal(subjects, x.subjects) {
		c.exchanges.Store(int64(len(c.byName)))
		for _, subject := range without(subjects, x.subjects) {
			err = errors.Join(err, c.index.Insert(subject, x))
		}
		listened := listenTo(x.listened, subjects)
		for _, subject := range without(listened, x.listened) {
			c.listen(subject)
		}
		for _, subject := range without(x.listened, listened) {
			c.stopListening(subject)
		}
		for _, subject := range without(x.subjects, subjects) {
			err = errors.Join(err, c.index.Remove(subject, x))
		}
		x.subjects, x.listened = subjects, listened
	}
	if len(subjects) == 0 {
		delete(c.byName, x.exchange)
		c.exchanges.Store(int64(len(c.byName)))
	}
	return err
}

func without(subjects, others []string) []string {
	return slices.DeleteFunc(slices.Clone(subjects), func(subject string) bool { return slices.Contains(others, subject) })
}

func (c *captures) listen(subject string) {
	c.listeners[subject]++
	if c.listeners[subject] == 1 {
		for l, state := range c.lines {
			c.subscribe(l, state, subject)
		}
	}
}

func (c *captures) subscribe(l *line, state *listening, subject string) {
	switch {
	case state.hearsEverything:
	case c.subscriptions >= captureSubscriptions:
		state.hearsEverything = true
		l.link.Subscribe(everything)
	default:
		l.link.Subscribe(subject)
		state.count++
		c.subscriptions++
	}
}

func (c *captures) stopListening(subject string) {
	c.listeners[subject]--
	if c.listeners[subject] > 0 {
		return
	}
	delete(c.listeners, subject)
	for l, state := range c.lines {
		isNeeded := subject == everything && state.hearsEverything
		if !isNeeded && l.link.Unsubscribe(subject) {
			state.count--
			c.subscriptions--
		}
	}
}

// addLine returns once the line hears all that is captured.
func (c *captures) addLine(l *line) error {
	c.changing.Lock()
	defer c.changing.Unlock()
	state := &listening{}
	c.lines[l] = state
	for subject := range c.listeners {
		if state.hearsEverything {
			break
		}
		c.subscribe(l, state, subject)
	}
	return l.link.Sync()
}

func (c *captures) removeLine(l *line) {
	c.changing.Lock()
	defer c.changing.Unlock()
	c.subscriptions -= c.lines[l].count
	delete(c.lines, l)
}

// close ends recapturing.
func (c *captures) close() {
	c.changing.Lock()
	defer c.changing.Unlock()
	c.closed = true
}

func (c *captures) isEmpty() bool { return c.exchanges.Load() == 0 }

func (c *captures) mayTake(subject []byte) bool {
	return !c.isEmpty() && c.takes(string(subject))
}

func (c *captures) takes(subject string) bool {
	return !api.IsReservedSubject(subject) && c.index.HasInterest(subject)
}

// capture gives a plain message to each exchange that takes it, once even if its subjects overlap.
func (l *line) capture(message transport.Message) {
	if api.IsReservedSubject(message.Subject) {
		return
	}
	var takers []*capture
	l.door.captures.index.Match(message.Subject, func(x *capture) { takers = append(takers, x) })
	slices.SortFunc(takers, func(a, b *capture) int { return strings.Compare(a.exchange, b.exchange) })
	for _, x := range slices.Compact(takers) {
		l.captured.take(arrival{Message: message, exchange: x.exchange, acks: x.acks.Load()})
	}
}

// markCaptured puts a mark behind all the captured messages that the NATS server has taken from the token's clients.
func (l *line) markCaptured() *mark {
	_ = l.link.Sync() // if the link is broken, they are lost and there is nothing to wait for
	return l.captured.addMark()
}

// AwaitCaptured returns once the plain messages that the NATS server has taken from a caller have had their turn.
// A request that the same client then made through another node takes a different way here, and must not overtake them.
// stored, unless nil, is closed when they are on disk.
func (d *Door) AwaitCaptured(caller *access.Caller) (stored <-chan struct{}) {
	l := d.lines.of(caller)
	if l == nil || d.captures.isEmpty() {
		return nil
	}
	m := l.markCaptured()
	<-m.started
	return m.stored
}

// SendToSubject passes what a binding routed to the tokens that may read it, and waits while subscribers are far behind.
// A line does not hear itself, so no exchange captures the message again.
func (d *Door) SendToSubject(subject string, record core.Record) {
	var message *transport.Message
	for _, l := range d.lines.all() {
		// A line ends a moment after its token does.
		if l.caller.Life().Err() != nil || !l.account.HasSubscriber(subject) || !l.caller.May(access.Consume, subject) {
			continue
		}
		if message == nil {
			message = &transport.Message{Subject: subject, Header: encodeHeaders(headersOf(record)), Data: record.Body}
		}
		if err := l.link.Broadcast(d.ctx, message); err != nil && l.caller.Life().Err() == nil {
			d.losses.add(err)
		}
	}
}
