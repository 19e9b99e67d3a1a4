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
	// captureSubscriptions bounds the subscriptions of all accounts' connections together. A connection that needs
	// one more subscribes to everything instead.
	captureSubscriptions = 1 << 16
	everything           = ">"
)

// captures knows which exchanges capture each plain subject, and keeps every account's connection subscribed to those
// subjects.
type captures struct {
	index *gsl.GenericSublist[*capture]
	// exchanges is the size of byName, for those who read it without the lock.
	exchanges atomic.Int64

	// changing is held for each change, and guards the fields below.
	changing sync.Mutex
	cursor   gateway.CaptureCursor
	byName   map[string]*capture
	// subjectRefs counts the exchanges that need a subscription to each subject.
	subjectRefs map[string]int
	// accounts has every account's connection. Each subscribes even to subjects that its token may not publish to, so
	// that such a publish is refused and not just missed.
	accounts      map[*accountConn]*subscriptionState
	subscriptions int
	closed        bool
}

// capture is one exchange that captures subjects.
type capture struct {
	exchange string
	acks     atomic.Bool
	// subjects are the exchange's own, and are in the index. subscribed are those that the accounts' connections
	// subscribe to on its behalf; see subjectsToSubscribe.
	subjects, subscribed []string
}

// subscriptionState is what one account's connection has subscribed to.
type subscriptionState struct {
	count           int
	subscribedToAll bool
}

func (c *captures) init() {
	c.index = gsl.NewSublist[*capture]()
	c.byName = map[string]*capture{}
	c.subjectRefs = map[string]int{}
	c.accounts = map[*accountConn]*subscriptionState{}
}

// subjectsToSubscribe returns the wanted subjects, and each old one that a wanted one still covers. Ending the old
// subscription when a subject is widened could lose a message that the NATS server has already matched to it.
func subjectsToSubscribe(old, wanted []string) (subjects []string) {
	for _, subject := range old {
		covers := func(wider string) bool { return server.SubjectMatchesFilter(subject, wider) }
		isCovered := slices.ContainsFunc(wanted, covers)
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

// Recapture updates the subscriptions to match the subjects that exchanges capture, and returns once the NATS server
// has them.
func (p *Door) Recapture() {
	if err := p.captures.update(p.gateway); err != nil {
		p.logger.Error("the captured subjects could not be updated", "error", err)
	}
}

func (c *captures) update(g *gateway.Gateway) error {
	c.changing.Lock()
	defer c.changing.Unlock()
	if c.closed {
		return nil
	}

	changes, isFullList, err := g.CaptureChanges(&c.cursor)
	if err != nil {
		return err
	}
	if isFullList {
		changes = c.withRemovals(changes)
	}
	if len(changes) == 0 {
		return nil
	}

	for _, change := range changes {
		err = errors.Join(err, c.apply(change))
	}
	for conn, state := range c.accounts {
		if state.subscribedToAll && len(c.subjectRefs) == 0 {
			conn.link.Unsubscribe(everything)
			c.subscriptions -= state.count
			*state = subscriptionState{}
		}
		err = errors.Join(err, conn.link.Sync())
	}
	return err
}

// withRemovals turns a list of all captures into a list of changes, by adding an empty one for each exchange that is
// no longer listed.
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

// apply changes one exchange's capture. It adds before it removes, so that there is no gap for a subject that stays.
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
		subscribed := subjectsToSubscribe(x.subscribed, subjects)
		for _, subject := range without(subscribed, x.subscribed) {
			c.retain(subject)
		}
		for _, subject := range without(x.subscribed, subscribed) {
			c.release(subject)
		}
		for _, subject := range without(x.subjects, subjects) {
			err = errors.Join(err, c.index.Remove(subject, x))
		}
		x.subjects = subjects
		x.subscribed = subscribed
	}

	if len(subjects) == 0 {
		delete(c.byName, x.exchange)
		c.exchanges.Store(int64(len(c.byName)))
	}
	return err
}

func without(subjects, others []string) []string {
	isOther := func(subject string) bool { return slices.Contains(others, subject) }
	return slices.DeleteFunc(slices.Clone(subjects), isOther)
}

// retain counts one more exchange that needs a subject. For the first, every account subscribes to it.
func (c *captures) retain(subject string) {
	c.subjectRefs[subject]++
	if c.subjectRefs[subject] == 1 {
		for conn, state := range c.accounts {
			c.subscribe(conn, state, subject)
		}
	}
}

func (c *captures) subscribe(conn *accountConn, state *subscriptionState, subject string) {
	switch {
	case state.subscribedToAll:
	case c.subscriptions >= captureSubscriptions:
		state.subscribedToAll = true
		conn.link.Subscribe(everything)
	default:
		conn.link.Subscribe(subject)
		state.count++
		c.subscriptions++
	}
}

// release undoes retain. After the last exchange, every account unsubscribes.
func (c *captures) release(subject string) {
	c.subjectRefs[subject]--
	if c.subjectRefs[subject] > 0 {
		return
	}
	delete(c.subjectRefs, subject)
	for conn, state := range c.accounts {
		if subject == everything && state.subscribedToAll {
			continue
		}
		wasSubscribed := conn.link.Unsubscribe(subject)
		if wasSubscribed {
			state.count--
			c.subscriptions--
		}
	}
}

// addAccount subscribes a new connection to all captured subjects, and returns once the NATS server has them.
func (c *captures) addAccount(conn *accountConn) error {
	c.changing.Lock()
	defer c.changing.Unlock()
	state := &subscriptionState{}
	c.accounts[conn] = state
	for subject := range c.subjectRefs {
		if state.subscribedToAll {
			break
		}
		c.subscribe(conn, state, subject)
	}
	return conn.link.Sync()
}

func (c *captures) removeAccount(conn *accountConn) {
	c.changing.Lock()
	defer c.changing.Unlock()
	c.subscriptions -= c.accounts[conn].count
	delete(c.accounts, conn)
}

// close makes further updates do nothing.
func (c *captures) close() {
	c.changing.Lock()
	defer c.changing.Unlock()
	c.closed = true
}

func (c *captures) isEmpty() bool { return c.exchanges.Load() == 0 }

// matchesBytes is matches, but makes no string if nothing is captured at all.
func (c *captures) matchesBytes(subject []byte) bool {
	return !c.isEmpty() && c.matches(string(subject))
}

// matches reports whether an exchange captures a subject.
func (c *captures) matches(subject string) bool {
	return !api.IsReservedSubject(subject) && c.index.HasInterest(subject)
}

// capture queues a plain message for each exchange that captures it, and only once for each, even if several of the
// exchange's subjects match.
func (conn *accountConn) capture(message transport.Message) {
	if api.IsReservedSubject(message.Subject) {
		return
	}
	var matched []*capture
	conn.protocol.captures.index.Match(message.Subject, func(x *capture) { matched = append(matched, x) })
	slices.SortFunc(matched, func(a, b *capture) int { return strings.Compare(a.exchange, b.exchange) })
	for _, x := range slices.Compact(matched) {
		conn.captured.submit(inbound{Message: message, exchange: x.exchange, acks: x.acks.Load()})
	}
}

// captureBarrier puts a barrier behind all the captured messages that the NATS server has taken from the token's
// clients.
func (conn *accountConn) captureBarrier() *barrier {
	_ = conn.link.Sync() // if the link is broken, they are lost and there is nothing to wait for
	return conn.captured.addBarrier()
}

// AwaitCaptured returns once the captured messages that the NATS server has taken from a caller have started. A
// request that the same client then makes through another node comes here by another way, and must not overtake them.
// stored, unless it is nil, is closed when they are on disk.
func (p *Door) AwaitCaptured(caller *access.Caller) (stored <-chan struct{}) {
	conn := p.accounts.of(caller)
	if conn == nil || p.captures.isEmpty() {
		return nil
	}
	b := conn.captureBarrier()
	<-b.started
	return b.stored
}

// SendToSubject publishes a record that a binding routed to a subject, in the account of each token that may consume
// it. It waits while subscribers are far behind. An account's connection does not receive what it publishes itself,
// so no exchange captures the message again.
func (p *Door) SendToSubject(subject string, record core.Record) {
	var message *transport.Message
	for _, conn := range p.accounts.all() {
		// A connection outlives its token by a moment.
		isRevoked := conn.caller.Life().Err() != nil
		if isRevoked || !conn.account.HasSubscriber(subject) || !conn.caller.May(access.Consume, subject) {
			continue
		}
		if message == nil {
			header := encodeHeaders(headersWithin(record, p.maxPayload))
			message = &transport.Message{Subject: subject, Header: header, Data: record.Body}
		}
		if err := conn.link.Broadcast(p.ctx, message); err != nil && conn.caller.Life().Err() == nil {
			p.drops.add(err)
		}
	}
}
