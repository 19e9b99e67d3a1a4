package transport

import (
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
)

// readers subscribes that many clients, which each take that many bytes after a short delay, as over a network.
// The result waits for them.
func (p *fixture) readers(subject string, count int, bytes int64) (wait func()) {
	var reading sync.WaitGroup
	for range count {
		reader := p.subscriber(subject)
		reading.Go(func() {
			_, _ = reader.Peek(1) // the copy fails too
			time.Sleep(100 * time.Millisecond)
			if got, err := io.CopyN(io.Discard, reader, bytes); err != nil {
				p.Errorf("a subscriber got %d of %d bytes: %v", got, bytes, err)
			}
		})
	}
	p.shrinkSockets()
	return reading.Wait
}

// shrinkSockets keeps the kernel from taking most of what is pending.
func (p *fixture) shrinkSockets() {
	for _, c := range p.server.listener.all() {
		p.must(c.outbox.tcp.(*net.TCPConn).SetWriteBuffer(128 << 10))
	}
}

func TestSubscribersThatReadOutlastMoreThanTheBuffersHold(t *testing.T) {
	const subscribers, bytes = 20, 3 << 20
	for name, load := range map[string]struct {
		subject          string
		publishers, size int
	}{
		"one message":      {"news", 1, bytes},
		"a burst":          {"news", 1, 1 << 20},
		"many publishers":  {"news", 3, 1 << 20},
		"small messages":   {"news", 2, 4 << 10},
		"behind wildcards": {"*", 1, 1 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			p := newFixture(t)
			defer p.readers(load.subject, 1, bytes)()
			defer p.readers("news", subscribers, bytes)()
			for range load.publishers {
				conn := p.connect()
				go func() {
					for range bytes / load.size / load.publishers {
						_ = conn.Publish("news", make([]byte, load.size)) // the subscribers miss it
					}
				}()
			}
		})
	}
}

func TestSubscribersThatReadOutlastLargeBroadcasts(t *testing.T) {
	const count, size = 3, 1 << 20
	p := newFixture(t)
	defer p.readers("out", 20, count*size)()
	for range count {
		p.must(p.link.Broadcast(t.Context(), &Message{Subject: "out", Data: make([]byte, size)}))
	}
}

func TestStalledSubscribersHoldAPublisherBackUntilTheyAreCutOff(t *testing.T) {
	const stalled, count, size = 12, 20, 1 << 20
	p := newFixture(t)
	for range stalled {
		p.subscriber("news")
	}
	wait := p.readers("news", 1, count*size)
	conn := p.connect()
	b := &p.server.buffers
	go func() {
		for range count {
			_ = conn.Publish("news", make([]byte, size)) // the subscriber misses it
		}
	}()
	p.await("only the publisher and the reader are left", func() bool {
		held := b.pending.Load()
		for _, backlog := range b.serverBacklogs() {
			held += backlog
		}
		if held > 2*b.limit+2*stalled*size {
			t.Fatalf("%d bytes are held", held)
		}
		return len(p.server.listener.all()) <= 2
	})
	wait()
	p.await("no room is kept", func() bool { return b.pending.Load() == 0 && b.reserved.Load() == 0 })
}

// The link's Publish waits for nothing, like a message from another node.
func TestWhatCannotBeHeldBackIsBoundedToo(t *testing.T) {
	p := newFixture(t)
	wait := p.readers("once", 12, 3<<20)
	p.must(p.link.Publish(&Message{Subject: "once", Data: make([]byte, 3<<20)}))
	wait()

	// The last check's backlogs are those of the readers above, and must not pass for those of the next subscribers.
	b := &p.server.buffers
	b.lagCheck.mu.Lock()
	b.lagCheck.least = nil
	b.lagCheck.mu.Unlock()

	for range 8 {
		p.subscriber("flood")
	}
	p.shrinkSockets()
	p.must(p.link.Publish(&Message{Subject: "flood", Data: make([]byte, 4<<20)}))
	p.await("the backlogs are known", func() bool {
		b.lagCheck.mu.Lock()
		defer b.lagCheck.mu.Unlock()
		return len(b.lagCheck.least) > 2 || p.hasLogged("cut off")
	})
	p.must(p.link.Publish(&Message{Subject: "flood", Data: make([]byte, 4<<20)}))
	p.await("they are cut off before they count as stalled", func() bool { return p.hasLogged("ever further behind") })
}

func TestAnAccountConnectionNeedsNoTLSAndMayComeBeforeTheLink(t *testing.T) {
	t.Parallel()
	p := &fixture{T: t, requests: make(chan request, 1)}
	s, err := Start(Options{
		Address: "127.0.0.1:0", MaxPayload: 1 << 10, MaxConnections: 10, Guarded: true, TLS: &tls.Config{},
		Logger: slog.New(slog.DiscardHandler),
	})
	p.must(err)
	defer s.Close()
	account := s.NewAccount(1)
	conn, err := account.Connect(nats.NoReconnect())
	p.must(err)
	defer conn.Close()
	link, err := account.OpenLink(
		LinkOptions{Prefix: "own.", Accept: func(c *Client) Receiver { return recorder{p, c} }},
	)
	p.must(err)
	defer link.Close()
	p.must(conn.Publish("own.a", nil))
	p.must(conn.FlushTimeout(testTimeout))
	if len(p.requests) != 1 {
		t.Error("the request was dropped")
	}
}

func TestAccountConnectionsHaveTheirRequestsTaken(t *testing.T) {
	p := newFixture(t)
	conn, err := p.server.Main().Connect(nats.NoReconnect())
	p.must(err)
	defer conn.Close()
	p.must(conn.Publish("own.a", nil))
	p.must(conn.FlushTimeout(testTimeout))
	if len(p.requests) != 1 {
		t.Error("the request was dropped")
	}
}
