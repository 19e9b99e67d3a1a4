package natsapi

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tandem-mq/tandem/core/transport"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/gateway/monitor"
)

// line is the door's connection into one token's account. Only that token's
// clients can send on it, so the line that a message came by says whose it is.
type line struct {
	door    *Door
	caller  *access.Caller
	account *transport.Account
	link    *transport.Link
	// captured has what exchanges take from the token's clients, on all nodes.
	captured *lane
	// turns admits a few of its lanes at a time, in the order of their asking, so that more connections win a token no more turns.
	turns chan struct{}
	// bytes wait in the token's lanes.
	bytes atomic.Int64
	// unwatch keeps the line from ending with its token, and reports whether it was in time.
	unwatch func() bool
}

// lines has one for the admin, and one for each named token that has connected.
type lines struct {
	// changing admits one change at a time. Readers take open as it is.
	changing sync.Mutex
	closed   bool
	open     atomic.Pointer[[]*line]
	ending   sync.WaitGroup
}

func (ls *lines) all() []*line {
	if open := ls.open.Load(); open != nil {
		return *open
	}
	return nil
}

func (ls *lines) of(caller *access.Caller) *line {
	for _, l := range ls.all() {
		if l.caller == caller {
			return l
		}
	}
	return nil
}

// admit finds the account for a client's token.
func (d *Door) admit(secret string) *transport.Account {
	caller, err := d.gateway.Tokens.Authenticate(secret)
	if err != nil {
		d.gateway.Counters.CountFailure(monitor.NATS, err)
		return nil
	}
	l, err := d.lineOf(caller)
	if err != nil {
		d.logger.Error("a NATS client could not be let in", "token", caller.Self().Name, "error", err)
		return nil
	}
	d.gateway.Attend(caller)
	return l.account
}

// Listen has the door hear a token's clients though none has connected to this node.
func (d *Door) Listen(caller *access.Caller) error {
	_, err := d.lineOf(caller)
	return err
}

// Callers are those whom the door listens for.
func (d *Door) Callers() (callers []*access.Caller) {
	for _, l := range d.lines.all() {
		callers = append(callers, l.caller)
	}
	return callers
}

// lineOf returns once the caller's line is listening, so that a client's first publish is not lost.
func (d *Door) lineOf(caller *access.Caller) (*line, error) {
	ls := &d.lines
	ls.changing.Lock()
	defer ls.changing.Unlock()
	if l := ls.of(caller); l != nil {
		return l, nil
	}
	if ls.closed {
		return nil, errors.New("the server is shutting down")
	}
	l := &line{door: d, caller: caller, account: d.server.Main(), turns: make(chan struct{}, max(2, runtime.GOMAXPROCS(0)))}
	l.captured = newLane(l, nil)
	if !caller.IsAdmin() {
		l.account = d.server.NewAccount(caller.Slot())
	}
	if err := l.connect(); err != nil {
		return nil, errors.Join(err, l.account.Close())
	}
	err := d.captures.addLine(l)
	ls.open.Store(new(append(slices.Clip(ls.all()), l)))
	ls.ending.Add(1)
	l.unwatch = context.AfterFunc(caller.Life(), l.end)
	return l, err
}

func (l *line) connect() (err error) {
	accept := func(client *transport.Client) transport.Receiver { return &connection{line: l, client: client} }
	l.link, err = l.account.OpenLink(transport.LinkOptions{Prefix: subjectPrefix, Accept: accept, Deliver: l.capture})
	return err
}

// end cuts off the clients of a token that has been revoked or changed.
func (l *line) end() {
	d, ls := l.door, &l.door.lines
	defer ls.ending.Done()
	ls.changing.Lock()
	ls.open.Store(new(slices.DeleteFunc(slices.Clone(ls.all()), func(other *line) bool { return other == l })))
	ls.changing.Unlock()
	d.captures.removeLine(l)
	l.link.Close()
	if err := l.account.Close(); err != nil {
		d.logger.Error("a token's NATS connections could not be ended", "token", l.caller.Self().Name, "error", err)
	}
}

// close returns the lines that are left once no more can come or go.
func (ls *lines) close() []*line {
	ls.changing.Lock()
	ls.closed = true
	for _, l := range ls.all() {
		if l.unwatch() {
			ls.ending.Done()
		}
	}
	ls.changing.Unlock()
	ls.ending.Wait()
	return ls.all()
}
