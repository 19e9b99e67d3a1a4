package scale

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/sync/errgroup"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
)

const largeMessage = 4_000_000

// measureGrowth runs work, and checks how far it takes the server's memory past where it was.
func (p *process) measureGrowth(work func()) {
	atRest := p.procNumber("status", "RssAnon:") << 10
	p.peak.Store(atRest)
	work()
	time.Sleep(10 * memoryInterval)
	note("the server's memory before, and at its peak", "%.0f and %.0f MB", float64(atRest)/megabyte,
		float64(p.peakMemory())/megabyte)
	goal(p.b, "its growth", float64(p.peakMemory()-atRest)/megabyte, overloadMemory, "MB")
}

// stalledSocket sends a frame for each of count refs, and reads only that many answers.
func (p *process) stalledSocket(count int, format string, answers int) {
	conn, err := p.socket(p.b.Context())
	must(p.b, err)
	p.b.Cleanup(func() { _ = conn.CloseNow() })
	for ref := range count {
		must(p.b, conn.Write(p.b.Context(), websocket.MessageText, fmt.Appendf(nil, format, ref)))
	}
	for range answers {
		_, _, err := conn.Read(p.b.Context())
		must(p.b, err)
	}
}

// stalledGet asks for a path and reads nothing.
func (p *process) stalledGet(path string) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(p.Server(), "http://"))
	must(p.b, err)
	p.b.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n", path)
	must(p.b, err)
}

// postUntilTaken sends a request again while it is busy, and counts how often it was.
func (p *process) postUntilTaken(ctx context.Context, path string, body []byte, busy *atomic.Int64) error {
	for ctx.Err() == nil {
		response, err := http.Post(p.Server()+path, "application/json", bytes.NewReader(body))
		if err != nil {
			return err
		}
		reader := bufio.NewReader(response.Body)
		start, _ := reader.Peek(300)
		failure := fmt.Errorf("%s: %s", response.Status, start)
		_, err = io.Copy(io.Discard, reader)
		_ = response.Body.Close()
		switch response.StatusCode {
		case http.StatusOK:
			return err
		case http.StatusTooManyRequests:
			busy.Add(1)
			time.Sleep(100 * time.Millisecond)
		default:
			return failure
		}
	}
	return nil
}

func (p *process) createExchange(name string) *client.Exchange {
	_, err := p.Exchange(name).Put(p.b.Context(), client.ExchangeSettings{})
	must(p.b, err)
	return p.Exchange(name)
}

// createFan binds that many new queues to a new exchange, and returns a batch of 1,000 small messages for it.
func (p *process) createFan(name string, queues int) []byte {
	exchange := p.createExchange(name)
	inParallel(p.b, queues, func(n int) error {
		queue := fmt.Sprint(name, ".", n)
		if _, err := p.Queue(queue).Put(p.b.Context(), client.QueueSettings{}); err != nil {
			return err
		}
		_, err := exchange.Binding(fmt.Sprint(n)).
			Put(p.b.Context(), client.BindingSettings{To: client.Destination{Queue: queue}})
		return err
	})
	return []byte("[" + strings.Repeat(`{"value":123},`, 999) + `{"value":123}]`)
}

// createWaitingFeeds makes feeds from a log into queues that have room for one message.
func (p *process) createWaitingFeeds(log string, feeds int) {
	inParallel(p.b, feeds, func(n int) error {
		name := fmt.Sprint("fed.", n)
		if _, err := p.Queue(name).Put(p.b.Context(), client.QueueSettings{MaxMessages: new(int64(1))}); err != nil {
			return err
		}
		_, err := p.Feed(name).Put(p.b.Context(), client.FeedSettings{Log: log, To: client.Destination{Queue: name}})
		return err
	})
	p.awaitWaitingFeeds(feeds)
}

func (p *process) awaitWaitingFeeds(feeds int) {
	await(p.b, "all feeds wait",
		func() bool { return strings.Count(p.get("/v1/feeds?max=1000"), `"waiting":"`) == feeds })
}

// One socket with many subscriptions to an exchange stops reading, and 16 MB are published.
func BenchmarkMemoryStalledSubscriptions(b *testing.B) {
	atFullAndTenth(b, 100, func(b *testing.B, subscriptions int) {
		p := startProcess(b)
		exchange := p.createExchange("news")
		p.stalledSocket(subscriptions, `{"ref":%d,"op":"subscribe","exchange":"news"}`, subscriptions)
		p.measureGrowth(func() { load{count: 16_000, bodyBytes: 1000, perBatch: 100}.publish(b, exchange.Target) })
	})
}

// Twenty batches of 14 kB arrive at once at an exchange that passes them to many queues.
func BenchmarkMemoryFanOut(b *testing.B) {
	atFullAndTenth(b, 1000, func(b *testing.B, queues int) {
		const batches = 20
		p := startProcess(b)
		batch := p.createFan("fan", queues)
		var busy atomic.Int64
		began := time.Now()
		p.measureGrowth(func() {
			inParallel(b, batches,
				func(int) error { return p.postUntilTaken(b.Context(), "/v1/exchanges/fan/batch", batch, &busy) })
		})
		note("the batches", "all stored in %.1f s, after %d busy answers", time.Since(began).Seconds(), busy.Load())
		goal(b, "messages that are missing",
			float64(batches*1000*queues)-p.metric(`tandem_queues_messages{state="ready"}`), 0, "")
	})
}

// Many feeds wait on full queues, before and after a restart.
func BenchmarkMemoryWaitingFeeds(b *testing.B) {
	atFullAndTenth(b, 1000, func(b *testing.B, feeds int) {
		p := startProcess(b)
		source := p.createLog("source", client.LogSettings{})
		load{count: 4000, bodyBytes: 1000, perBatch: 1000}.publish(b, source.Target)
		p.measureGrowth(func() {
			p.createWaitingFeeds("source", feeds)
			p.restart()
			p.awaitWaitingFeeds(feeds)
		})
	})
}

// One read takes 1 message in 240 of a log's, each from another batch.
func BenchmarkMemorySparseRead(b *testing.B) {
	atFullAndTenth(b, 960_000, func(b *testing.B, messages int) {
		const every = 240
		p := startProcess(b)
		p.createLog("all", client.LogSettings{})
		few := p.createLog("few", client.LogSettings{})
		exchange := p.createExchange("in")
		for name, pattern := range map[string]string{"all": "#", "few": "rare"} {
			_, err := exchange.Binding(name).
				Put(b.Context(), client.BindingSettings{To: client.Destination{Log: name}, Pattern: &pattern})
			must(b, err)
		}
		load{count: messages, bodyBytes: 1000, perBatch: every, shape: func(n int, m *client.Message) {
			m.Route = map[bool]string{true: "rare", false: "usual"}[n%every == 0]
		}}.publish(b, exchange.Target)
		p.measureGrowth(func() {
			goal(b, "messages that are missing", float64(messages/every-replay(b, few, func(*client.Delivery) {})), 0,
				"")
		})
	})
}

// Every kind of load that holds memory runs at once for half a minute, beside a client that only publishes and reads
// small messages.
func BenchmarkMemoryAllAtOnce(b *testing.B) {
	atFullAndTenth(b, 1000, func(b *testing.B, size int) {
		p := startProcess(b)
		large := p.createLog("large", client.LogSettings{})
		load{count: 10, bodyBytes: largeMessage, perBatch: 1}.publish(b, large.Target)
		source := p.createLog("source", client.LogSettings{})
		load{count: 4000, bodyBytes: 1000, perBatch: 1000}.publish(b, source.Target)
		p.createLog("sink", client.LogSettings{MaxBytes: new(api.Size(100 * megabyte))})
		p.createExchange("news")
		p.createWaitingFeeds("source", size)
		posts := map[string][]byte{
			"/v1/exchanges/fan/batch":     p.createFan("fan", size),
			"/v1/exchanges/news/messages": fmt.Appendf(nil, "%q", strings.Repeat("x", largeMessage/4)),
			"/v1/logs/sink/messages":      fmt.Appendf(nil, "%q", strings.Repeat("x", largeMessage)),
		}
		p.measureGrowth(func() {
			ctx, stop := context.WithTimeout(b.Context(), 30*time.Second)
			defer stop()
			var busy atomic.Int64
			var senders errgroup.Group
			for path, body := range posts {
				for range size / 50 {
					senders.Go(func() (err error) {
						for err == nil && ctx.Err() == nil {
							err = p.postUntilTaken(ctx, path, body, &busy)
						}
						return err
					})
				}
			}
			var bystander sync.WaitGroup
			bystander.Go(func() { p.noteBystander(ctx) })
			p.stopReading(size / 10)
			must(b, senders.Wait())
			bystander.Wait()
			note("busy answers to the large requests", "%d", busy.Load())
		})
	})
}

// stopReading has that many clients of each kind ask for much and read nothing.
func (p *process) stopReading(clients int) {
	for n := range clients {
		p.stalledSocket(100, `{"ref":%d,"op":"subscribe","exchange":"news"}`, 0)
		p.stalledSocket(10, `{"ref":%d,"op":"subscribe","log":"large"}`, 0)
		p.stalledSocket(10, `{"ref":%d,"op":"queues.list","max":1000}`, 0)
		p.stalledGet("/v1/logs/large/messages")
		conn, err := net.Dial("tcp", strings.TrimPrefix(p.natsURL, "nats://"))
		must(p.b, err)
		p.b.Cleanup(func() { _ = conn.Close() })
		_, err = fmt.Fprintf(conn,
			"SUB inbox%[1]d 1\r\n"+strings.Repeat("PUB tandem.logs.read.large inbox%[1]d 0\r\n\r\n", 10), n)
		must(p.b, err)
	}
}

// noteBystander publishes and receives one small message at a time until ctx ends.
func (p *process) noteBystander(ctx context.Context) {
	queue := p.Queue("bystander")
	_, err := queue.Put(p.b.Context(), client.QueueSettings{})
	var waits []time.Duration
	for err == nil && ctx.Err() == nil {
		began := time.Now()
		if _, err = queue.Publish(p.b.Context(), &client.Message{Body: []byte("x")}); err == nil {
			_, err = queue.Receive(p.b.Context(), client.ReceiveOptions{})
		}
		waits = append(waits, time.Since(began))
		time.Sleep(10 * time.Millisecond)
	}
	if err != nil {
		p.b.Errorf("the bystander: %v", err)
		return
	}
	note("a bystander's publish and receive", "%d times, median %.0f ms, longest %.0f ms",
		len(waits), median(waits).Seconds()*1000, slices.Max(waits).Seconds()*1000)
}
