package scale

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
)

// A client publishes a burst of large messages to many subscribers, which all read promptly.
func BenchmarkNATSFanOut(b *testing.B) {
	b.Run("1MB", func(b *testing.B) { atFullAndTenth(b, 200, publishToMany(1_000_000)) })
	b.Run("8MB", func(b *testing.B) { atFullAndTenth(b, 30, publishToMany(8_000_000)) })
}

func publishToMany(size int) func(b *testing.B, subscribers int) {
	const messages = 5
	return func(b *testing.B, subscribers int) {
		p := startProcess(b)
		var received, cutOff atomic.Int64
		for range subscribers {
			conn := p.connectNATS()
			conn.SetClosedHandler(func(*nats.Conn) { cutOff.Add(1) })
			_, err := conn.Subscribe("news", func(*nats.Msg) { received.Add(1) })
			must(b, err)
			must(b, conn.FlushTimeout(time.Minute))
		}
		publisher := p.connectNATS()
		for range messages {
			must(b, publisher.Publish("news", make([]byte, size)))
		}
		took := await(b, "all have arrived",
			func() bool { return received.Load() == int64(messages*subscribers) || cutOff.Load() > 0 })
		note("the messages", "%d delivered in %.1f s", received.Load(), took.Seconds())
		goal(b, "subscribers that were cut off", float64(cutOff.Load()), 0, "")
		goal(b, "the server's memory", float64(p.peakMemory())/megabyte, overloadMemory, "MB")
	}
}
