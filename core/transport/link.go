package transport

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// redialPause keeps a link from spinning while the NATS server turns it away.
const redialPause = 100 * time.Millisecond

// LinkOptions say what becomes of the messages in a link's account.
type LinkOptions struct {
	// Prefix, which ends in a dot, starts the subjects that go to the Receiver of the client that sent them.
	Prefix string
	// Accept makes that Receiver.
	Accept func(*Client) Receiver
	// Deliver takes what the link has subscribed to, once however many of its subjects match. It must not block.
	Deliver func(Message)
}

// Link is Tandem's own connection into an account. It never receives what it publishes itself.
//
// It speaks the NATS protocol without nats.go, for three reasons: that library drops a block of headers that it
// cannot parse, keeps a buffer as large as the largest message that it ever sent, and cannot tell without a round
// trip when the server has delivered a message.
type Link struct {
	account *Account
	options LinkOptions
	prefix  []byte
	// group is the queue group of all its subscriptions. That makes a message arrive once, however many match.
	group string
	// requestObservers counts the clients that may have a subscription under the prefix. While there are any,
	// requests also go to the NATS server.
	requestObservers atomic.Int64
	// unreserved is the bytes of small broadcasts since one last waited for room.
	unreserved atomic.Int64
	// unflushed wakes the goroutine that flushes small messages together.
	unflushed chan struct{}
	closed    chan struct{}
	running   sync.WaitGroup

	// mu guards the writing, and the subscriptions, which must be made again on a new connection.
	mu     sync.Mutex
	pipe   net.Conn
	writer wireWriter
	id     uint64
	// subscriptions maps each subject to its id.
	subscriptions map[string]int
	lastID        int
	// unsubscribedAll is set by UnsubscribeAll.
	unsubscribedAll bool

	pinging sync.Mutex
	// pings has a channel for each PING that awaits its PONG, oldest first. pinging guards it.
	pings []chan struct{}
}

// OpenLink connects to the account, and returns once its clients' requests go to the link.
func (a *Account) OpenLink(options LinkOptions) (*Link, error) {
	l := &Link{
		account: a, options: options, prefix: []byte(options.Prefix), group: rand.Text(),
		unflushed: make(chan struct{}, 1), closed: make(chan struct{}), subscriptions: map[string]int{},
	}
	reader, err := l.dial()
	if err != nil {
		return nil, err
	}
	l.running.Go(func() { l.readLoop(reader) })
	l.running.Go(l.flushLoop)

	listener := &a.server.listener
	listener.mu.Lock()
	defer listener.mu.Unlock()
	listener.links[a.nats] = l
	return l, nil
}

func (l *Link) dial() (*wireReader, error) {
	pipe, err := l.account.server.nats.InProcessConn()
	if err != nil {
		return nil, err
	}
	reader := &wireReader{source: pipe, fromServer: true}
	id, err := l.logIn(pipe, reader)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil && l.isClosed() {
		err = net.ErrClosed
	}
	if err != nil {
		return nil, errors.Join(err, pipe.Close())
	}

	l.pipe = pipe
	l.id = id
	l.writer = wireWriter{pipe: pipe}
	l.answerPings(math.MaxInt)

	// Requests do not come by this subscription. It keeps the server from saying that they have no responders.
	if !l.unsubscribedAll {
		l.printf("SUB %s> 0", l.prefix)
	}
	for subject, id := range l.subscriptions {
		l.printf("SUB %s %s %d", subject, l.group, id)
	}
	return reader, l.writer.awaitProcessed()
}

// logIn returns the server's id for the connection.
func (l *Link) logIn(pipe net.Conn, reader *wireReader) (id uint64, err error) {
	if err := pipe.SetDeadline(time.Now().Add(connectTimeout)); err != nil {
		return 0, err
	}
	info, err := readInfo(reader)
	if err != nil {
		return 0, err
	}

	const connect = `CONNECT {"name":"tandem","verbose":false,"pedantic":false,"protocol":1,` +
		`"echo":false,"headers":true,"auth_token":%q}`
	// A server that is full sends its error without reading. The pipe has no buffer, so writing here would deadlock.
	go fmt.Fprintf(pipe, connect+crlf+"PING"+crlf, l.account.key) //nolint:errcheck // the read fails too
	line, err := reader.line()
	if err != nil {
		return 0, err
	}
	if !hasVerb(line, "PONG") {
		return 0, fmt.Errorf("the NATS server says %s", bytes.TrimSpace(line))
	}
	return info.CID, pipe.SetDeadline(time.Time{})
}

func (l *Link) isClosed() bool {
	select {
	case <-l.closed:
		return true
	default:
		return false
	}
}

// readLoop reads until the link is closed. It connects again whenever the server has cut the link off.
func (l *Link) readLoop(reader *wireReader) {
	for {
		cause := l.read(reader)
		_ = reader.source.(io.Closer).Close() // closing a pipe cannot fail
		l.answerPings(math.MaxInt)
		if l.isClosed() {
			return
		}
		l.account.server.log.logger.Error("the NATS server cut off Tandem's own connection; "+
			"captured messages and answers in flight are lost",
			"error", cause)
		reader = l.redial()
		if reader == nil {
			return
		}
	}
}

// redial connects again, however long that takes. It returns nil if the link is closed first.
func (l *Link) redial() *wireReader {
	for {
		reader, err := l.dial()
		if err == nil {
			return reader
		}
		select {
		case <-l.closed:
			return nil
		case <-time.After(redialPause):
		}
	}
}

func (l *Link) read(reader *wireReader) error {
	for {
		line, err := reader.line()
		switch {
		case err != nil:
			return err
		case hasVerb(line, "MSG"), hasVerb(line, "HMSG"):
			head, ok := parseHead(line, line[0] == 'H', true)
			if !ok {
				return errors.New("a message's line cannot be read")
			}
			message, err := reader.message(head)
			if err != nil {
				return err
			}
			if !strings.HasPrefix(message.Subject, l.options.Prefix) {
				l.options.Deliver(message)
			}
		case hasVerb(line, "PONG"):
			l.answerPings(1)
		case hasVerb(line, "PING"):
			l.mu.Lock()
			l.printf("PONG")
			l.mu.Unlock()
		case hasVerb(line, "-ERR"):
			l.account.server.log.logger.Error("the NATS server refuses something of Tandem's own",
				"says", string(bytes.TrimSpace(line)))
		}
	}
}

// answerPings wakes up to most of the callers of Sync, oldest first.
func (l *Link) answerPings(most int) {
	l.pinging.Lock()
	defer l.pinging.Unlock()
	for ; most > 0 && len(l.pings) > 0; most-- {
		close(l.pings[0])
		l.pings = l.pings[1:]
	}
}

func (l *Link) flushLoop() {
	for {
		select {
		case <-l.closed:
			return
		case <-l.unflushed:
			l.mu.Lock()
			_ = l.writer.flush() // the reader finds the connection broken too
			l.mu.Unlock()
		}
	}
}

func (l *Link) flushSoon() {
	select {
	case l.unflushed <- struct{}{}:
	default:
	}
}

// printf sends a protocol line. The caller holds l.mu.
func (l *Link) printf(format string, args ...any) {
	l.writer.write(fmt.Appendf(nil, format+crlf, args...))
	l.flushSoon()
}

// Publish sends a message. The caller may reuse its memory afterwards.
func (l *Link) Publish(message *Message) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.publish(message)
}

func (l *Link) publish(message *Message) error {
	// The server would end the connection.
	if len(message.Header)+len(message.Data) > l.account.server.listener.maxPayload {
		return server.ErrMaxPayload
	}
	l.writer.writeMessage(message)
	// The room that a large message was given must last until the server has counted it.
	if len(message.Data) >= chunkBytes {
		return l.writer.awaitProcessed()
	}
	l.flushSoon()
	return l.writer.err
}

// Subscribe has the messages on a subject go to Deliver. It has taken effect when the next Sync returns.
func (l *Link) Subscribe(subject string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.subscriptions[subject] == 0 && !l.unsubscribedAll {
		l.lastID++
		l.subscriptions[subject] = l.lastID
		l.printf("SUB %s %s %d", subject, l.group, l.lastID)
	}
}

// Unsubscribe ends the subscription to a subject, and reports whether there was one.
func (l *Link) Unsubscribe(subject string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	id := l.subscriptions[subject]
	if id != 0 {
		delete(l.subscriptions, subject)
		l.printf("UNSUB %d", id)
	}
	return id != 0
}

// UnsubscribeAll ends all subscriptions for good. Requests then have no responders.
func (l *Link) UnsubscribeAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unsubscribedAll = true
	l.printf("UNSUB 0")
	for _, id := range l.subscriptions {
		l.printf("UNSUB %d", id)
	}
	clear(l.subscriptions)
}

// Sync returns once the server has acted on all that the link has sent, and Deliver has been given all that the
// server had for the link.
func (l *Link) Sync() error {
	answered := make(chan struct{})
	l.mu.Lock()
	l.pinging.Lock()
	l.pings = append(l.pings, answered)
	l.pinging.Unlock()
	l.writer.write([]byte("PING" + crlf))
	err := l.writer.flush()
	l.mu.Unlock()
	if err == nil {
		<-answered
	}
	return err
}

// Close ends the connection, once the server has all that was published.
func (l *Link) Close() {
	listener := &l.account.server.listener
	listener.mu.Lock()
	if listener.links[l.account.nats] == l {
		delete(listener.links, l.account.nats)
	}
	listener.mu.Unlock()
	l.mu.Lock()
	close(l.closed)
	_ = errors.Join(l.writer.awaitProcessed(), l.pipe.Close()) // it ends in any case
	l.mu.Unlock()
	l.running.Wait()
}
