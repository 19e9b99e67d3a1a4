package transport

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// errRefused ends a connection at a protocol line that is not valid. If the NATS server has been given the line, it
// sends the client its own error.
var errRefused = errors.New("a line of the NATS protocol is not valid")

// Receiver is told of all that one client publishes, in the order sent and on one goroutine. While it blocks, nothing
// is read from the client.
type Receiver interface {
	// Request is given each message under the link's prefix. It returns false if it no longer takes any.
	Request(Message) bool
	// BeforePublish is called before any other message goes to the NATS server. subject is valid only during the call.
	BeforePublish(subject []byte, size int)
}

// Client is a connection through the listener: an outside client's, or one from [Account.Connect].
type Client struct {
	server  *Server
	id      uint64
	address string
	outbox  outbox
	// local is the account of a connection from within the process, and nil for any other.
	local *Account
	// admitted is the link of the account that the client has been let into.
	admitted atomic.Pointer[Link]
	// unsubscribes grows whenever a subscription may have ended. That makes known, which subscribesTo caches, stale.
	unsubscribes atomic.Int64
	known        atomic.Pointer[knownSubscription]

	// These belong to the goroutine that reads from the client.
	reader   wireReader
	writer   wireWriter
	link     *Link
	receiver Receiver
	// verbose is set if the client wants the NATS server to confirm each line.
	verbose      bool
	hasConnected bool
	// observesRequests is set once the client has subscribed to a subject that may match requests.
	observesRequests bool
	// unreserved is the bytes of the small plain messages that were passed on since one last waited for room.
	unreserved int

	// answering is held from BeginAnswer to End. It guards unchecked, which is the bytes of the answers since the
	// client was last seen to keep up.
	answering sync.Mutex
	unchecked int
}

// serve connects a client to the NATS server, and returns when the connection has ended.
func (s *Server) serve(conn net.Conn, local *Account) {
	pipe, err := s.nats.InProcessConn()
	if err != nil {
		_ = conn.Close() // the server is stopping
		return
	}

	c := &Client{server: s, address: conn.RemoteAddr().String(), local: local, verbose: true}
	// The writer starts as unprocessed, so that its first wait tells whether the NATS server has taken the connection.
	c.writer = wireWriter{pipe: pipe, unprocessed: true}
	c.outbox = outbox{
		buffers: &s.buffers, client: c, conn: conn, tcp: conn, pipe: pipe,
		source: wireReader{source: pipe, fromServer: true}, emptied: make(chan struct{}, 1),
	}
	if err := c.handshake(); err != nil {
		_ = errors.Join(conn.Close(), pipe.Close()) // nobody is left to tell
		return
	}

	s.listener.add(c)
	defer s.listener.remove(c)
	var sending sync.WaitGroup
	sending.Go(c.outbox.run)
	c.reader.source = c.outbox.conn
	c.reader.beforeRead = c.flush
	c.read()

	// A client that has closed only its own half still gets the answers to what it sent.
	_ = c.writer.awaitProcessed()
	if err := s.nats.DisconnectClientByID(c.id); err != nil {
		_ = pipe.SetReadDeadline(time.Now().Add(writeTimeout)) // the server is closing it already
	}
	c.unsubscribes.Add(1)
	c.attach(nil)
	sending.Wait()
	c.Watch(nil)
}

// handshake passes on the server's INFO, and then starts TLS if that is required.
func (c *Client) handshake() error {
	conn := c.outbox.tcp
	secure := c.server.listener.tls
	deadline := time.Now().Add(connectTimeout)
	if err := errors.Join(conn.SetDeadline(deadline), c.outbox.pipe.SetReadDeadline(deadline)); err != nil {
		return err
	}

	info, err := readInfo(&c.outbox.source)
	if err != nil {
		return err
	}
	c.id = info.CID
	if _, err := conn.Write(c.infoLine(info)); err != nil {
		return err
	}

	if secure != nil && c.local == nil {
		// A connection past the limit is not kept for a handshake.
		if err := c.writer.awaitProcessed(); err != nil {
			return err
		}
		secured := tls.Server(conn, secure)
		if err := secured.Handshake(); err != nil { //nolint:noctx // the connection has a deadline
			c.server.log.logger.Warn("a NATS client's TLS handshake failed", "client", c.address, "error", err)
			return err
		}
		c.outbox.conn = secured
	}
	return errors.Join(conn.SetDeadline(time.Time{}), c.outbox.pipe.SetReadDeadline(time.Time{}))
}

// infoLine rewrites the NATS server's INFO, which describes a pipe, to describe the port that the client connected
// to.
func (c *Client) infoLine(info *server.Info) []byte {
	if c.local == nil {
		port := c.server.listener.port.Addr().(*net.TCPAddr)
		info.Host, info.Port = port.IP.String(), port.Port
		info.ClientIP, _, _ = net.SplitHostPort(c.address)
		info.TLSRequired = c.server.listener.tls != nil
		info.TLSAvailable = false
	}
	text, _ := json.Marshal(info) // it was read from JSON
	return slices.Concat([]byte(infoVerb), text, lineEnd)
}

// read follows the client's side of the protocol until either end closes.
func (c *Client) read() {
	c.attach(c.admitted.Load())
	for {
		line, err := c.reader.line()
		switch {
		case err != nil:
			c.writer.write(line)
		case hasVerb(line, "PUB "), hasVerb(line, "PUB\t"):
			err = c.publish(line, false)
		case hasVerb(line, "HPUB "), hasVerb(line, "HPUB\t"):
			err = c.publish(line, true)
		case lacksArguments(line):
			err = errRefused
		case hasVerb(line, "CONNECT"):
			err = c.connect(line)
		case hasVerb(line, "SUB"):
			c.subscribe(line)
		case hasVerb(line, "UNSUB"):
			c.writer.write(line)
			err = c.writer.awaitProcessed()
			c.unsubscribes.Add(1)
		default:
			c.writer.write(line)
			isVerb := func(verb string) bool { return hasVerb(line, verb) }
			if !slices.ContainsFunc([]string{"PING", "PONG", "+OK", "INFO"}, isVerb) {
				err = errRefused
			}
		}
		if err != nil {
			return
		}
	}
}

func (c *Client) connect(line []byte) error {
	options := struct{ Verbose bool }{c.verbose}
	_ = json.Unmarshal(line[len("CONNECT"):], &options) // the NATS server refuses what is malformed
	c.verbose = options.Verbose
	c.writer.write(line)
	if err := c.writer.awaitProcessed(); err != nil {
		return err
	}
	c.hasConnected = true
	c.unsubscribes.Add(1) // a repeated CONNECT ends all subscriptions
	c.attach(c.admitted.Load())
	return nil
}

// attach sends the client's requests to a new Receiver of that link from here on. link may be nil.
func (c *Client) attach(link *Link) {
	if link == c.link {
		return
	}
	if c.observesRequests {
		c.link.requestObservers.Add(-1)
	}
	c.link = link
	c.receiver = nil
	c.observesRequests = false
	if link != nil {
		c.receiver = link.options.Accept(c)
	}
}

func (c *Client) subscribe(line []byte) {
	words := splitWords(nil, line[len("SUB"):])
	mayStartObserving := c.link != nil && !c.observesRequests && len(words) > 0
	if mayStartObserving && server.SubjectsCollide(string(words[0]), c.link.options.Prefix+">") {
		c.observesRequests = true
		c.link.requestObservers.Add(1)
	}
	c.writer.write(line)
	c.server.subscriptions.add(line)
}

// publish handles a PUB or HPUB line, and the message that follows it.
func (c *Client) publish(line []byte, hasHeader bool) error {
	head, ok := parseHead(line, hasHeader, false)
	lacksToken := !c.hasConnected && c.server.listener.requiresToken
	if !ok || hasStrayReturn(line) || head.size > c.server.listener.maxPayload || lacksToken {
		c.writer.write(line)
		return errRefused
	}
	// A connection from within the process may be older than its account's link.
	if c.local != nil && c.link == nil && c.hasConnected {
		c.admitted.Store(c.server.listener.linkOf(c.local))
		c.attach(c.admitted.Load())
	}

	isRequest := c.link != nil && bytes.HasPrefix(head.subject, c.link.prefix)
	if c.link != nil && !isRequest {
		c.receiver.BeforePublish(head.subject, head.size)
	}

	release := func() {}
	if head.size > smallMessage && head.size > len(c.reader.unread) {
		if err := c.writer.flush(); err != nil {
			return err
		}
		release = c.server.buffers.reserveIncoming(c, head.size)
	}
	if !isRequest {
		defer release()
		return c.passPlain(line, head)
	}

	message, err := c.reader.message(head)
	release()
	if errors.Is(err, errWrongLength) {
		c.writer.write(lineEnd) // this makes the NATS server send the error that it would for that message
	}
	if err != nil {
		return err
	}
	return c.request(message)
}

// passPlain gives the NATS server a message that is not a request. A large one first waits for room for its
// subscribers' copies. Small ones are added up, and one waits for each chunkBytes of them.
func (c *Client) passPlain(line []byte, head messageHead) error {
	c.unreserved += head.size + len(line)
	if c.link == nil || head.size <= smallMessage && c.unreserved < chunkBytes {
		return c.pass(line, head.size+len(crlf))
	}

	subject := string(head.subject)
	size := c.unreserved
	c.unreserved = 0
	// The server delivers a message when it has the last byte. Only that byte waits for room, so that a slow sender
	// does not hold room that others need.
	if err := c.pass(line, head.size+len(crlf)-1); err != nil {
		return err
	}
	last, err := c.reader.piece(1)
	if err != nil {
		return err
	}
	c.server.buffers.arriving.Delete(c)
	send := func() error {
		c.writer.write(last)
		return c.writer.err
	}
	return c.link.account.fanOut(context.Background(), subject, size, send, c.writer.awaitProcessed)
}

// pass gives the NATS server a line and the bytes that follow it.
func (c *Client) pass(line []byte, size int) error {
	c.writer.write(line)
	for size > 0 {
		piece, err := c.reader.piece(size)
		if err != nil {
			return err
		}
		c.writer.write(piece)
		size -= len(piece)
	}
	return c.writer.err
}

// request hands a message to the receiver. The NATS server gets it too, but only if a client could tell the
// difference: this one wants each line confirmed, or one has subscribed to requests.
func (c *Client) request(message Message) error {
	isPassed := c.verbose || c.link.requestObservers.Load() > 0
	if isPassed {
		c.writer.writeMessage(&message)
	}
	// The answer must find the subscriptions that were made before the request.
	if err := c.writer.awaitProcessed(); err != nil {
		return err
	}
	taken := c.receiver.Request(message)
	if !taken && !isPassed {
		c.writer.writeMessage(&message) // the server then says that there are no responders
	}
	return nil
}

// flush passes on what has been written, before each read from the client. It slows a fast publisher down when
// subscribers are about to be cut off, as the NATS server would.
func (c *Client) flush() error {
	if c.reader.streaming && c.writer.unprocessed {
		c.server.buffers.traffic.Add(chunkBytes)
		c.server.buffers.yieldToReaders()
	}
	return c.writer.flush()
}

// AwaitDelivered returns once the NATS server has delivered all that the client has published so far. Only the methods
// of its Receiver may call it.
func (c *Client) AwaitDelivered() { _ = c.writer.awaitProcessed() } // the reading ends at the same error

// Watcher is told of each write to a client, and of the connection's end.
type Watcher interface {
	// BeginWrite and EndWrite are called before and after each write.
	BeginWrite()
	EndWrite()
	// Close is called when the connection ends, or another Watcher takes this one's place.
	Close()
}

// Watch closes the client's watcher, if it has one, and sets the next. Only its Receiver's methods may call it.
func (c *Client) Watch(next Watcher) {
	last := c.outbox.watcher.Swap(&next)
	if last != nil && *last != nil {
		(*last).Close()
	}
}

// CutOffStalled ends the connection of a client that has stopped reading while others wait.
func (c *Client) CutOffStalled() { c.cutOff("it is a slow consumer, and others wait for its room") }

// cutOff ends the connection at once, and drops what is pending for it.
func (c *Client) cutOff(why string) {
	pending := c.outbox.pending.Load()
	isFirst := c.outbox.discard()
	if isFirst {
		c.server.log.logger.Warn("a NATS client was cut off: "+why, "client", c.address, "pending_bytes", pending)
	}
}
