package transport

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/nats-io/nats.go"
)

// testTimeout only ends a test that hangs.
const testTimeout = time.Minute

// fixture is a server with small buffers, and a link that takes the requests under "own.".
type fixture struct {
	*testing.T
	server  *Server
	link    *Link
	address string
	// requests has what the link's receivers took.
	requests chan request

	mu  sync.Mutex
	log strings.Builder
}

type request struct {
	Message
	from *Client
}

type recorder struct {
	fixture *fixture
	client  *Client
}

func (recorder) BeforePublish([]byte, int) {}

func (r recorder) Request(m Message) bool {
	r.fixture.requests <- request{m, r.client}
	return true
}

func (p *fixture) Write(line []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Write(line)
}

func (p *fixture) hasLogged(words string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Contains(p.log.String(), words)
}

func (p *fixture) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *fixture) await(what string, holds func() bool) {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.Context(), testTimeout)
	defer cancel()
	poll(ctx, holds)
	if ctx.Err() != nil {
		p.Fatalf("gave up waiting until %s", what)
	}
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	p := &fixture{T: t, requests: make(chan request, 16)}
	var err error
	logger := slog.New(slog.NewTextHandler(p, nil))
	p.server, err = Start(Options{Address: "127.0.0.1:0", MaxPayload: 16 << 20, MaxConnections: 100, Logger: logger})
	p.must(err)
	t.Cleanup(p.server.Close)
	p.server.buffers.limit = 8 << 20
	p.server.subscriptions.limit = 128 << 10
	p.link, err = p.server.Main().
		OpenLink(LinkOptions{Prefix: "own.", Accept: func(c *Client) Receiver { return recorder{p, c} }})
	p.must(err)
	t.Cleanup(p.link.Close)
	address, err := p.server.Listen()
	p.must(err)
	p.address = address.String()
	return p
}

func (p *fixture) connect() *nats.Conn {
	conn, err := nats.Connect(p.address, nats.NoReconnect(), nats.Timeout(testTimeout))
	p.must(err)
	p.Cleanup(conn.Close)
	return conn
}

// raw sends some of the protocol, and returns the connection behind the server's INFO.
func (p *fixture) raw(text string) (*net.TCPConn, *bufio.Reader) {
	conn, err := net.Dial("tcp", p.address)
	p.must(err)
	p.Cleanup(func() { _ = conn.Close() })
	p.must(conn.SetDeadline(time.Now().Add(testTimeout)))
	_, err = io.WriteString(conn, text)
	p.must(err)
	reader := bufio.NewReader(conn)
	_, err = reader.ReadString('\n')
	p.must(err)
	return conn.(*net.TCPConn), reader
}

// subscriber reads nothing after it has subscribed.
func (p *fixture) subscriber(subject string) *bufio.Reader {
	_, reader := p.raw("CONNECT {\"verbose\":false}\r\nSUB " + subject + " 1\r\nPING\r\n")
	_, err := reader.ReadString('\n')
	p.must(err)
	return reader
}

func TestTheServerSeesAndValidatesWhatAClientSends(t *testing.T) {
	p := newFixture(t)
	for sent, want := range map[string]string{
		"sub a 1\r\npub\ta  b 2\nhi\r\n":                       "MSG a 1 b 2\r\nhi\r\n",
		"SUB own.> 1\r\nPUB own.a 2\r\nhi\r\n":                 "MSG own.a 1 2\r\nhi\r\n",
		"PUB own.b 0\r\n\r\nPING\r\n":                          "+OK\r\nPONG",
		"SUB a 1\r\nPUB a 13\r\nPUB own.c 0\r\n\r\n":           "MSG a 1 13\r\nPUB own.c 0",
		"PUB own.d 99999999\r\n":                               "Maximum Payload",
		"PUB " + strings.Repeat("a", 2*longestLine) + " 0\r\n": "control line",
		"GET / HTTP/1.1\r\n":                                   "Unknown Protocol Operation",
	} {
		conn, reader := p.raw(sent)
		_ = conn.CloseWrite()         // the server may have closed it
		said, _ := io.ReadAll(reader) // or reset it
		if !strings.Contains(string(said), want) {
			t.Errorf("%.40q was answered %q", sent, said)
		}
	}
	if len(p.requests) != 2 {
		t.Errorf("the receivers took %d requests", len(p.requests))
	}
}

func TestOtherClientsCanSubscribeToRequests(t *testing.T) {
	p := newFixture(t)
	requester := p.connect()
	for _, subject := range []string{">", "own.>", "*.a", "own.a"} {
		conn := p.connect()
		observed, err := conn.SubscribeSync(subject)
		p.must(err)
		p.must(conn.FlushTimeout(testTimeout))
		p.must(requester.Publish("own.a", nil))
		_, err = observed.NextMsg(testTimeout)
		p.must(err)
		<-p.requests
		conn.Close()
		p.await("nobody observes requests", func() bool { return p.link.requestObservers.Load() == 0 })
	}
}

func TestAMessageIsReadTheSameHoweverItIsSplit(t *testing.T) {
	for _, size := range []int{0, 1, idleBufferBytes, chunkBytes, 3 * chunkBytes} {
		want := Message{
			Subject: "a\u00a0b",
			Reply:   "r",
			Header:  []byte("NATS/1.0\r\n\r\n"),
			Data:    bytes.Repeat([]byte("\n"), size),
		}
		var sent bytes.Buffer
		writer := wireWriter{pipe: &sent}
		writer.writeMessage(&want)
		writer.writeMessage(&want)
		if err := writer.flush(); err != nil {
			t.Fatal(err)
		}
		splits := []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader}
		for _, split := range splits {
			reader := wireReader{source: split(bytes.NewReader(sent.Bytes()))}
			for range 2 {
				line, _ := reader.line() // the head is then refused
				head, ok := parseHead(line, true, false)
				if !ok {
					t.Fatalf("the line is %q", line)
				}
				if got, err := reader.message(head); err != nil || !reflect.DeepEqual(got, want) {
					t.Fatalf("%d bytes were read as %.40q: %v", size, got, err)
				}
			}
		}
	}
}

func TestPastTheLimitTheSlowestClientIsCutOff(t *testing.T) {
	const count, size = 120, 256 << 10
	p := newFixture(t)
	stalled := p.subscriber("news")
	conn := p.connect()
	news, err := conn.SubscribeSync("news")
	p.must(err)
	for range count {
		p.must(conn.Publish("news", make([]byte, size)))
		_, err := news.NextMsg(testTimeout)
		p.must(err)
		if held := p.server.BufferedBytes(); held > p.server.buffers.limit+2*size {
			t.Fatalf("%d bytes are held", held)
		}
	}
	if got, _ := io.Copy(io.Discard, stalled); got >= count*size || !p.hasLogged("cut off") {
		t.Errorf("the client that did not read got %d bytes, or its end was not logged", got)
	}
	p.await("nothing is held", func() bool { return p.server.BufferedBytes() == 0 })
}

func TestAnAnswerWaitsForItsOwnClientAndNoOther(t *testing.T) {
	const count, size = 80, 512 << 10
	p := newFixture(t)
	_, slow := p.raw("CONNECT {\"verbose\":false}\r\nSUB slow 1\r\nPUB own.a slow 0\r\n\r\n")
	answer := func(r request) {
		sending := p.server.BeginAnswer(t.Context(), r.from, size)
		defer sending.End()
		if err := p.link.Publish(&Message{Subject: r.Reply, Data: make([]byte, size)}); err != nil {
			t.Error(err)
		}
	}
	var answering sync.WaitGroup
	defer answering.Wait()
	first := <-p.requests
	for range count {
		answering.Go(func() { answer(first) })
	}
	p.await("the client is behind", func() bool { return first.from.outbox.pending.Load() >= clientBacklog/2 })
	answering.Go(func() { answer(<-p.requests) })
	_, err := p.connect().Request("own.b", nil, testTimeout)
	p.must(err)
	_, err = io.CopyN(io.Discard, slow, count*size)
	p.must(err)
}

func TestWhatBindingsSendWaitsForASubscriberThatReads(t *testing.T) {
	const count, size = 4000, 10_000
	p := newFixture(t)
	subscriber := p.subscriber("out")
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		for range count {
			p.server.AwaitSubscribers(t.Context(), size)
			if err := p.link.Publish(&Message{Subject: "out", Data: make([]byte, size)}); err != nil {
				t.Error(err)
			}
		}
	})
	p.await("the subscriber is behind", func() bool { return p.server.BufferedBytes() >= p.server.buffers.limit/4 })
	_, err := io.CopyN(io.Discard, subscriber, count*size)
	p.must(err)
}

func TestSlowSendersOfLargeMessagesShareABoundAndMakeWay(t *testing.T) {
	const size = incomingBytes / 2
	p := newFixture(t)
	for range 2 {
		p.raw(fmt.Sprintf("PUB a %d\r\nx", size))
	}
	p.await("they hold all the room", func() bool { return p.server.BufferedBytes() == incomingBytes })
	for c := range p.server.buffers.arriving.Range {
		p.server.buffers.arriving.Store(c, time.Now().Add(-slowAfter))
	}
	p.must(p.connect().Publish("own.a", make([]byte, 1<<20)))
	<-p.requests
	p.await("the log says who made way", func() bool { return p.hasLogged("too slowly") })
}

func TestTheClientWithTheMostSubscriptionsIsCutOffAtTheirLimit(t *testing.T) {
	p := newFixture(t)
	modest, greedy := p.connect(), p.connect()
	fitting := int(p.server.subscriptions.limit / subscriptionCost("a"))
	_, err := modest.SubscribeSync("kept")
	p.must(err)
	for range 3 * fitting {
		sub, err := modest.SubscribeSync("brief")
		p.must(err)
		p.must(sub.Unsubscribe())
	}
	p.must(modest.FlushTimeout(testTimeout))
	for i := range 2 * fitting {
		_, _ = greedy.SubscribeSync(fmt.Sprint(i)) // it fails once the connection is gone
		// A count misses those still on their way to the NATS server, which at this small limit could be all.
		if i%16 == 0 {
			_ = greedy.FlushTimeout(testTimeout)
		}
	}
	p.await("it is cut off", func() bool { return greedy.IsClosed() && p.hasLogged("most subscriptions") })
	p.must(modest.FlushTimeout(testTimeout))
}

func TestALinkThatIsCutOffSubscribesAgain(t *testing.T) {
	p := newFixture(t)
	p.link.Subscribe("in")
	p.must(p.link.Sync())
	p.must(p.server.nats.DisconnectClientByID(p.link.id))
	p.await("it is back", func() bool {
		return p.hasLogged("own connection") && p.link.Sync() == nil && p.server.Main().HasSubscriber("in")
	})
}
