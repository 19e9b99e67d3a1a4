package scale

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tandem-mq/tandem/client"
)

const fannedQueues = 1000

// inParallel does count steps of a setup, enough at a time to share their syncs.
func inParallel(b *testing.B, count int, step func(n int) error) {
	b.Helper()
	var steps errgroup.Group
	steps.SetLimit(64)
	for n := range count {
		steps.Go(func() error { return step(n) })
	}
	must(b, steps.Wait())
}

// timeBystander publishes to a queue of its own while work runs, and checks the longest wait for an answer.
func (p *process) timeBystander(work func()) {
	queue := p.Queue("bystander")
	_, err := queue.Put(p.b.Context(), client.QueueSettings{})
	must(p.b, err)
	var longest time.Duration
	var publisher errgroup.Group
	done := make(chan struct{})
	publisher.Go(func() error {
		for {
			began := time.Now()
			if _, err := queue.Publish(p.b.Context(), &client.Message{Body: []byte("x")}); err != nil {
				return err
			}
			longest = max(longest, time.Since(began))
			select {
			case <-done:
				return nil
			case <-time.After(5 * time.Millisecond):
			}
		}
	})
	memory := p.procNumber("status", "RssAnon:") << 10
	p.peak.Store(memory)
	work()
	close(done)
	must(p.b, publisher.Wait())
	note("the server's memory grew by", "%.0f MB", float64(p.peakMemory()-memory)/megabyte)
	goal(p.b, "the longest wait of another publish", longest.Seconds(), 1, "s")
}

// fanOut is a publish through an exchange to fannedQueues queues.
type fanOut struct {
	name     string
	settings client.QueueSettings
	shape    func(n int, message *client.Message)
	// isDone, if set, reports that the timers have finished with a queue.
	isDone func(*client.QueueInfo) bool
}

func fanOuts() []fanOut {
	ordered := client.QueueSettings{Ordered: new(true)}
	ownKey := func(n int, m *client.Message) { m.Key = fmt.Append(nil, "k", n) }
	dropping := client.QueueSettings{Ordered: new(true), MaxMessages: new(int64(5)), Overflow: new("drop_oldest")}
	return []fanOut{
		{name: "keys", settings: ordered, shape: ownKey},
		{name: "fewKeys", settings: ordered, shape: func(n int, m *client.Message) { ownKey(n%10, m) }},
		{name: "priorities", shape: func(n int, m *client.Message) { m.Priority = n % 10 }},
		{
			name: "delays", shape: func(n int, m *client.Message) { m.Delay = time.Second + time.Duration(n) },
			isDone: func(q *client.QueueInfo) bool { return q.Stats.Delayed == 0 },
		},
		{
			name: "ttls", shape: func(n int, m *client.Message) { m.TTL = time.Second + time.Duration(n) },
			isDone: func(q *client.QueueInfo) bool { return q.Stats.Ready == 0 },
		},
		{
			name:     "dropOldest",
			settings: dropping,
			shape:    ownKey,
			isDone:   func(q *client.QueueInfo) bool { return q.Stats.Ready == 5 },
		},
	}
}

func (f fanOut) run(p *process, messages int) {
	b, exchange := p.b, p.Exchange("in")
	_, err := exchange.Put(b.Context(), client.ExchangeSettings{})
	must(b, err)
	inParallel(b, fannedQueues, func(n int) error {
		name := fmt.Sprint("q", n)
		if _, err := p.Queue(name).Put(b.Context(), f.settings); err != nil {
			return err
		}
		_, err := exchange.Binding(name).Put(b.Context(), client.BindingSettings{To: client.Destination{Queue: name}})
		return err
	})
	p.timeBystander(func() {
		perRequest := f.publish(b, exchange.Target, messages)
		note("messages that one request could take", "%d of %d", perRequest, messages)
		await(b, "the timers have finished", func() bool {
			for q, err := range p.Queues(b.Context()) {
				must(b, err)
				if q.Name != "bystander" && (q.Stats.Published != int64(messages) || f.isDone != nil && !f.isDone(q)) {
					return false
				}
			}
			return true
		})
	})
}

// publish tries one request. While that is too_large it sends a tenth fewer, and so comes close to the largest that is
// taken.
func (f fanOut) publish(b *testing.B, to client.Target, messages int) (perRequest int) {
	perRequest = messages
	for sent := 0; sent < messages; {
		var batch client.Batch
		for n := sent; n < min(messages, sent+perRequest); n++ {
			message := client.Message{Body: []byte("x")}
			f.shape(n, &message)
			batch.Add(&message)
		}
		_, err := to.PublishBatch(b.Context(), &batch)
		if errors.Is(err, client.TooLarge) && perRequest > 1 {
			perRequest = perRequest * 9 / 10
			continue
		}
		must(b, err)
		sent += batch.Len()
	}
	return perRequest
}

func deleteBoundQueue(p *process, bindings int) {
	b, exchange, queue := p.b, p.Exchange("in"), p.Queue(jobsQueue)
	_, err := exchange.Put(b.Context(), client.ExchangeSettings{})
	must(b, err)
	_, err = queue.Put(b.Context(), client.QueueSettings{})
	must(b, err)
	inParallel(b, bindings, func(n int) error {
		name := fmt.Sprint("b", n)
		_, err := exchange.Binding(name).
			Put(b.Context(), client.BindingSettings{To: client.Destination{Queue: jobsQueue}, Pattern: &name})
		return err
	})
	p.timeBystander(func() { must(b, queue.DeleteCascade(b.Context())) })
}

// ackManyKeys acks the first message of each key in one request, which brings on the second.
func ackManyKeys(p *process, keys int) {
	b, queue := p.b, p.Queue(jobsQueue)
	_, err := queue.Put(b.Context(), client.QueueSettings{Ordered: new(true)})
	must(b, err)
	shape := func(n int, m *client.Message) { m.Key = fmt.Append(nil, n%keys) }
	load{count: 3 * keys, bodyBytes: 8, perBatch: keys, shape: shape}.publish(b, queue.Target)
	p.timeBystander(func() {
		for range 3 {
			got, err := queue.Receive(b.Context(), client.ReceiveOptions{Max: keys})
			must(b, err)
			settled, err := queue.Ack(b.Context(), got.Receipts()...)
			must(b, err)
			if settled.Done != keys {
				b.Fatalf("acked %d messages, want %d", settled.Done, keys)
			}
		}
	})
}

// BenchmarkWriteLock shows for how long the largest requests hold up other clients.
func BenchmarkWriteLock(b *testing.B) {
	binary := buildServer(b)
	run := func(name string, size int, work func(p *process, size int)) {
		for _, divisor := range []int{1, 10} {
			b.Run(fmt.Sprintf("%s/%s", name, map[int]string{1: "full", 10: "tenth"}[divisor]), func(b *testing.B) {
				p := &process{b: b, binary: binary, data: b.TempDir()}
				p.start()
				work(p, size/divisor)
			})
		}
	}
	for _, f := range fanOuts() {
		run(f.name, 1000, f.run)
	}
	run("cascade", 100_000, deleteBoundQueue)
	run("acks", 10_000, ackManyKeys)
}
