package transport

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
)

// messageLog lists messages by subject and size.
type messageLog struct {
	mu   sync.Mutex
	seen []string
}

func (*messageLog) Request(Message) bool { return true }

func (s *messageLog) BeforePublish(subject []byte, size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen = append(s.seen, fmt.Sprintf("%q %d", subject, size))
}

func (s *messageLog) deliver(m Message) {
	s.BeforePublish([]byte(m.Subject), len(m.Header)+len(m.Data))
}

func (s *messageLog) take() (seen []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen, s.seen = s.seen, nil
	return seen
}

// FuzzTheListenerReadsMessagesAsTheServerDoes sends the same bytes straight to the NATS server and through the
// listener.
func FuzzTheListenerReadsMessagesAsTheServerDoes(f *testing.F) {
	for _, seed := range []string{
		"pub\ta  b 2\nhi\r\nhPuB b 12 14\r\nNATS/1.0\r\n\r\nhi\r\nPUB c 0\r\n\r\n",
		"PUB own.a 9\r\nPUB a 0\r\n\r\nPINGS\nPUB b 0\r\n\r\n",
		"PUB a\rb 20\nhi\r\nPUB hidden 2\r\nhi\r\n",
		"SUB \nPUB a 16\r\nPUB hidden 0\r\n\r\n\r\n",
		"-ERR \nPUB a 16\r\nPUB hidden 0\r\n\r\n\r\n",
		"PUB a\rb c 2\r\nhi\r\n",
		"PUB own.a 0000000002\r\nhi\r\nPUB a 0\r\n\r\n",
		"PUB own.a 1\r\nhi\r\nPUB a 0\r\n\r\n",
		"PUB a -1\r\n\r\n", "PUB a +1\r\nx\r\n", "HPUB a 3 2\r\nhi\r\n", "PUB a 999999999\r\n",
	} {
		f.Add(seed)
	}
	var read, delivered messageLog
	s, err := Start(
		Options{
			Address:        "127.0.0.1:0",
			MaxPayload:     1 << 10,
			MaxConnections: 100,
			Logger:         slog.New(slog.DiscardHandler),
		},
	)
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(s.Close)
	link, err := s.Main().OpenLink(LinkOptions{
		Prefix: "own.", Accept: func(*Client) Receiver { return &read }, Deliver: delivered.deliver,
	})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(link.Close)
	link.Subscribe(">")
	address, err := s.Listen()
	err = errors.Join(err, link.Sync())
	if err != nil {
		f.Fatal(err)
	}
	// With these the server makes messages of its own, or delivers some that nobody can read.
	incomparable := regexp.MustCompile(`(?i)\$|nats-trace|connect|pub[ \t]+\n`)
	// At these the listener ends the connection, where the server may go on.
	refused := regexp.MustCompile(`(?i)\r[^\n]|-err|(sub|info)[ \t]*\n`)
	f.Fuzz(func(t *testing.T, text string) {
		if len(text) > 400 || incomparable.MatchString(text) {
			t.Skip()
		}
		p := &fixture{T: t, address: address.String()}
		sent := `CONNECT {"verbose":false,"headers":true}` + crlf + text
		pipe, err := s.nats.InProcessConn()
		p.must(err)
		go io.Copy(io.Discard, pipe) //nolint:errcheck // it ends with the pipe
		direct := wireWriter{pipe: pipe}
		direct.write([]byte(sent))
		_ = direct.awaitProcessed() // the server may refuse it
		p.must(errors.Join(pipe.Close(), link.Sync()))
		want := delivered.take()

		conn, reader := p.raw(sent)
		_ = conn.CloseWrite()              // the server may have closed it
		_, _ = io.Copy(io.Discard, reader) // or reset it
		p.await("the client has gone", func() bool { return len(s.listener.all()) == 0 })
		p.must(link.Sync())
		got, seen := delivered.take(), read.take()
		for _, message := range got {
			if !slices.Contains(seen, message) {
				t.Errorf("the server delivered %s, where the listener read %v", message, seen)
			}
		}
		if !slices.Equal(got, want) && !refused.MatchString(text) {
			t.Errorf("the server delivered %v through the listener, and %v without it", got, want)
		}
	})
}

func TestALinkTakesEveryLineThatTheServerDelivers(t *testing.T) {
	p := newFixture(t)
	subjects := make(chan string, 4)
	link, err := p.server.Main().OpenLink(LinkOptions{
		Prefix:  "other.",
		Accept:  func(c *Client) Receiver { return recorder{p, c} },
		Deliver: func(m Message) { subjects <- m.Subject },
	})
	p.must(err)
	defer link.Close()
	link.Subscribe("in.*")
	p.must(link.Sync())
	expect := func(subject string) {
		p.await("it arrives", func() bool { return len(subjects) > 0 || p.hasLogged("own connection") })
		if len(subjects) == 0 || <-subjects != subject {
			t.Errorf("%.20q did not arrive", subject)
		}
	}
	// The server sends a trace to a subject of any length.
	long := "in." + strings.Repeat("a", 2*longestLine)
	p.must(p.connect().PublishMsg(&nats.Msg{Subject: "traced", Header: nats.Header{"Nats-Trace-Dest": {long}}}))
	expect(long)
	// A peer may pass on a subject with a carriage return.
	p.must(p.link.Publish(&Message{Subject: "in.a\rb", Reply: "r"}))
	expect("in.a\rb")
}

func TestAnOddReplySubjectIsNotLoggedAsAFault(t *testing.T) {
	p := newFixture(t)
	p.must(p.link.Publish(&Message{Subject: "inbox.*"}))
	p.must(p.link.Sync())
	if p.hasLogged("refuses") {
		t.Error("the answer was logged")
	}
}

func TestEveryInfoDescribesTheClientsOwnConnection(t *testing.T) {
	p := newFixture(t)
	_, reader := p.raw(`CONNECT {"protocol":1}` + "\r\nPING\r\n")
	lines := &wireReader{source: reader}
	for range []string{"+OK", "PONG"} {
		_, err := lines.line()
		p.must(err)
	}
	info, err := readInfo(lines)
	p.must(err)
	if info.ClientIP != "127.0.0.1" || net.JoinHostPort(info.Host, fmt.Sprint(info.Port)) != p.address ||
		!info.ConnectInfo {
		t.Errorf("the second INFO is %+v", info)
	}
}

func TestARequestOfTheWrongLengthIsToldSo(t *testing.T) {
	_, reader := newFixture(t).raw("CONNECT {\"verbose\":false}\r\nPUB own.a 1\r\nhi\r\n")
	if said, _ := io.ReadAll(reader); !strings.Contains(string(said), "Unknown Protocol Operation") {
		t.Errorf("it was answered %q", said)
	}
}

func TestASecondConnectEndsWhatIsKnownOfSubscriptions(t *testing.T) {
	p := newFixture(t)
	conn, _ := p.raw("CONNECT {}\r\nSUB inbox 1\r\nPUB own.a inbox 0\r\n\r\n")
	client := (<-p.requests).from
	before := client.subscribesTo("inbox")
	_, err := io.WriteString(conn, "CONNECT {}\r\nPUB own.a inbox 0\r\n\r\n")
	p.must(err)
	<-p.requests
	if after := client.subscribesTo("inbox"); !before || after {
		t.Errorf("it subscribes before: %t, and after: %t", before, after)
	}
}

func TestAConnectionPastTheLimitIsNotKeptForAHandshake(t *testing.T) {
	t.Parallel()
	p := &fixture{T: t}
	s, err := Start(Options{
		Address:        "127.0.0.1:0",
		MaxPayload:     1 << 10,
		MaxConnections: 1,
		TLS:            &tls.Config{},
		Logger:         slog.New(slog.NewTextHandler(p, nil)),
	})
	p.must(err)
	defer s.Close()
	only, err := s.Main().Connect()
	p.must(err)
	defer only.Close()
	address, err := s.Listen()
	p.must(err)
	p.address = address.String()
	_, reader := p.raw("")
	_, err = io.ReadAll(reader)
	p.must(err)
	if p.hasLogged("handshake") {
		t.Error("it was kept until its handshake failed")
	}
}
