package scale

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/tandem-mq/tandem/client"
)

// load is a run of numbered messages that do not compress.
type load struct {
	first, count, bodyBytes, perBatch int
	// shape, if given, sets more of message n.
	shape func(n int, message *client.Message)
}

// publish sends one batch at a time, so a single partition gets the messages in the order of their numbers.
func (l load) publish(b *testing.B, to client.Target) {
	b.Helper()
	noise := rand.NewChaCha8([32]byte{})
	message := client.Message{Body: make([]byte, l.bodyBytes)}
	var batch client.Batch
	for n := l.first; n < l.first+l.count; n++ {
		_, _ = noise.Read(message.Body) // it cannot fail
		binary.BigEndian.PutUint64(message.Body, uint64(n))
		if l.shape != nil {
			l.shape(n, &message)
		}
		batch.Add(&message)
		if batch.Len() == l.perBatch || n == l.first+l.count-1 {
			_, err := to.PublishBatch(b.Context(), &batch)
			must(b, err)
			batch.Reset()
		}
	}
}

func numberOf(delivery *client.Delivery) int { return int(binary.BigEndian.Uint64(delivery.Body)) }

func (p *process) createLog(name string, settings client.LogSettings) *client.Log {
	p.b.Helper()
	_, err := p.Log(name).Put(p.b.Context(), settings)
	must(p.b, err)
	return p.Log(name)
}

func describe(b *testing.B, log *client.Log) *client.LogInfo {
	b.Helper()
	info, err := log.Get(b.Context())
	must(b, err)
	return info
}

// replay reads a whole log, and returns how many messages it has.
func replay(b *testing.B, log *client.Log, visit func(*client.Delivery)) (count int) {
	b.Helper()
	for page := (&client.Page{More: true}); page.More; count += page.Len() {
		var err error
		page, err = log.Read(b.Context(), client.ReadOptions{From: page.Next, Max: 10_000})
		must(b, err)
		for delivery := range page.All {
			visit(delivery)
		}
	}
	return count
}
