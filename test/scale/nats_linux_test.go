package scale

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"

	"github.com/tandem-mq/tandem/client"
)

// atFullAndTenth runs a benchmark with a count, and with a tenth of it.
func atFullAndTenth(b *testing.B, count int, run func(b *testing.B, count int)) {
	b.Run("tenth", func(b *testing.B) { run(b, count/10) })
	b.Run("full", func(b *testing.B) { run(b, count) })
}

func (p *process) connectNATS() *nats.Conn {
	conn, err := nats.Connect(p.natsURL, nats.NoReconnect())
	must(p.b, err)
	p.b.Cleanup(conn.Close)
	return conn
}

// onAnswer returns an inbox whose messages are all handled, however many there are.
func (p *process) onAnswer(conn *nats.Conn, handle nats.MsgHandler) string {
	sub, err := conn.Subscribe(nats.NewInbox(), handle)
	must(p.b, err)
	must(p.b, sub.SetPendingLimits(-1, -1))
	return sub.Subject
}

// One client pipelines batches through filters, while another publishes one message at a time.
func BenchmarkNATSTurns(b *testing.B) {
	atFullAndTenth(b, 2000, func(b *testing.B, batches int) {
		f := newFlood(b)
		// Small enough for all the batches to be taken, so that none is refused for want of room.
		message := []byte(`{"value":{"items":[` + strings.Repeat("1,", 100) + `1]}},`)
		f.batch = fmt.Appendf(nil, `[%s{"value":{"items":[]}}]`, bytes.Repeat(message, floodMessages-1))
		f.createLog("other", client.LogSettings{})
		flooder, other := f.connectNATS(), f.connectNATS()
		inbox := f.onAnswer(flooder, func(answer *nats.Msg) { f.count(answer.Data) })
		began := time.Now()
		for range batches {
			must(b, flooder.PublishRequest("tandem.exchanges.batch.in", inbox, f.batch))
		}
		var longest time.Duration
		countAnswers := func() int64 { return f.stored.Load() + f.busy.Load() + f.lost.Load() }
		for answered := int64(0); answered < int64(batches); answered = countAnswers() {
			asked := time.Now()
			answer, err := other.Request("tandem.logs.publish.other", []byte("1"), time.Minute)
			must(b, err)
			if gjson.GetBytes(answer.Data, "error").Exists() || flooder.IsClosed() {
				b.Fatalf("the other client got %s, and the first %v", answer.Data, flooder.LastError())
			}
			longest = max(longest, time.Since(asked))
			time.Sleep(10 * time.Millisecond)
		}
		took := time.Since(began)
		note("the pipelined batches", "%d stored and %d busy in %.1f s", f.stored.Load(), f.busy.Load(), took.Seconds())
		note("the other client's longest wait", "%.0f ms", longest.Seconds()*1000)
		goal(b, "that wait, against the time for all batches", longest.Seconds()/took.Seconds(), 0.25, "")
		goal(b, "batches with another error", float64(f.lost.Load()), 0, "")
	})
}

// One client asks for the same large message many times at once, and reads the answers.
func BenchmarkNATSLargeAnswers(b *testing.B) {
	const size = 4_000_000
	atFullAndTenth(b, 1000, func(b *testing.B, reads int) {
		p := startProcess(b)
		load{count: 1, bodyBytes: size, perBatch: 1}.publish(b, p.createLog("large", client.LogSettings{}).Target)
		var whole, busy, other atomic.Int64
		conn := p.connectNATS()
		inbox := p.onAnswer(conn, func(answer *nats.Msg) {
			switch {
			case len(answer.Data) > size:
				whole.Add(1)
			case gjson.GetBytes(answer.Data, "error.kind").Str == "busy":
				busy.Add(1)
			default:
				other.Add(1)
			}
		})
		for range reads {
			must(b, conn.PublishRequest("tandem.logs.read.large", inbox, nil))
		}
		took := await(b, "all are answered",
			func() bool { return whole.Load()+busy.Load()+other.Load() == int64(reads) || conn.IsClosed() })
		note("the reads", "%d answered and %d busy in %.1f s", whole.Load(), busy.Load(), took.Seconds())
		goal(b, "reads with no answer or another error", float64(int64(reads)-whole.Load()-busy.Load()), 0, "")
		goal(b, "the server's memory", float64(p.peakMemory())/megabyte, overloadMemory, "MB")
	})
}

// Subscribers stop reading while a client publishes to them, with no part for Tandem's own subjects.
func BenchmarkNATSStalledSubscribers(b *testing.B) {
	const messages, size = 1000, 100_000
	atFullAndTenth(b, 100, func(b *testing.B, subscribers int) {
		p := startProcess(b)
		for range subscribers {
			conn, err := net.Dial("tcp", strings.TrimPrefix(p.natsURL, "nats://"))
			must(b, err)
			b.Cleanup(func() { _ = conn.Close() })
			_, err = conn.Write([]byte("SUB news 1\r\n"))
			must(b, err)
			reader := bufio.NewReader(conn)
			for range []string{"INFO", "+OK"} {
				_, err = reader.ReadString('\n')
				must(b, err)
			}
		}
		publisher := p.connectNATS()
		for range messages {
			must(b, publisher.Publish("news", make([]byte, size)))
		}
		must(b, publisher.FlushTimeout(time.Minute))
		goal(b, "the server's memory", float64(p.peakMemory())/megabyte, overloadMemory, "MB")
	})
}
