package scale

import (
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
)

const (
	jobsQueue  = "jobs"
	perReceive = 1000
)

func startQueue(b *testing.B) *process {
	p := startProcess(b)
	_, err := p.Queue(jobsQueue).Put(b.Context(), client.QueueSettings{})
	must(b, err)
	return p
}

func (p *process) awaitReady(count int) {
	await(p.b, "all are ready", func() bool { return p.queueInfo().Stats.Ready == int64(count) })
}

func (p *process) queueInfo() *client.QueueInfo {
	info, err := p.Queue(jobsQueue).Get(p.b.Context())
	must(p.b, err)
	return info
}

// drain receives count messages, acks those for which acks is true, and returns how long that took.
func (p *process) drain(count int, acks func(*client.Delivery) bool) time.Duration {
	began, queue := time.Now(), p.Queue(jobsQueue)
	var receipts []client.Receipt
	for count > 0 {
		got, err := queue.Receive(p.b.Context(),
			client.ReceiveOptions{Max: min(count, perReceive), Wait: time.Minute, Lease: time.Hour, Ack: receipts})
		must(p.b, err)
		if got.Len() == 0 {
			p.b.Fatalf("%d messages never came", count)
		}
		count, receipts = count-got.Len(), receipts[:0]
		for delivery := range got.All {
			if acks(delivery) {
				receipts = append(receipts, delivery.Receipt)
			}
		}
	}
	_, err := queue.Ack(p.b.Context(), receipts...)
	must(p.b, err)
	return time.Since(began)
}

// inOrder acks each message, and checks that it is the one after the last.
func inOrder(b *testing.B, next int) func(*client.Delivery) bool {
	return func(d *client.Delivery) bool {
		next++
		if numberOf(d) != next-1 {
			b.Fatalf("got message %d, want %d", numberOf(d), next-1)
		}
		return true
	}
}

// compareDrains empties a backlog in turns with a queue that only ever holds a few messages of the same kind.
func compareDrains(b *testing.B, deep *process, backlog load, few load, rounds int) {
	shallow := startQueue(b)
	var deepTime, shallowTime time.Duration
	check := inOrder(b, backlog.first)
	for range rounds {
		few.publish(b, shallow.Queue(jobsQueue).Target)
		shallow.awaitReady(few.count)
		shallowTime += shallow.drain(few.count, inOrder(b, 0))
		deepTime += deep.drain(backlog.count/rounds, check)
	}
	if stats := deep.queueInfo().Stats; stats.Acked != stats.Published {
		b.Fatalf("the backlog is not gone: %+v", stats)
	}
	deepRate, shallowRate := float64(backlog.count)/deepTime.Seconds(), float64(rounds*few.count)/shallowTime.Seconds()
	note("messages received and acked a second", "%.0f from the backlog, %.0f from a queue of %d", deepRate,
		shallowRate, few.count)
	goal(b, "time to drain a message, backlog over empty queue", shallowRate/deepRate, 1/0.8, "times")
	goal(b, "memory to fill, restart and drain", float64(deep.peakMemory())/megabyte, memoryGoal, "MB")
}

// killAndDeliver kills the server, and times it from there to the ack of its first message.
func killAndDeliver(p *process) {
	began := time.Now()
	p.kill()
	p.start()
	p.drain(1, inOrder(p.b, 0))
	goal(p.b, "from a kill to the next delivery", time.Since(began).Seconds(), 5, "s")
}

func BenchmarkQueueBacklog(b *testing.B) {
	p := startQueue(b)
	load{count: 1, bodyBytes: 100, perBatch: 1}.publish(b, p.Queue(jobsQueue).Target)
	backlog := load{first: 1, count: 10_000_000, bodyBytes: 100, perBatch: 1000}
	backlog.publish(b, p.Queue(jobsQueue).Target)
	killAndDeliver(p)
	compareDrains(b, p, backlog, load{count: 20_000, bodyBytes: 100, perBatch: 1000}, 100)
}

func BenchmarkQueueDelayed(b *testing.B) {
	const count, soonest = 1_000_000, 40 * time.Second
	// Each message has a delay of its own, and they are due in another order than they came in.
	delayedBy := func(least time.Duration) func(int, *client.Message) {
		return func(n int, message *client.Message) { message.Delay = least + time.Duration(n*7919%count+1) }
	}
	p := startQueue(b)
	load{count: 1, bodyBytes: 100, perBatch: 1}.publish(b, p.Queue(jobsQueue).Target)
	backlog := load{first: 1, count: count, bodyBytes: 100, perBatch: 1000, shape: delayedBy(soonest)}
	began := time.Now()
	backlog.publish(b, p.Queue(jobsQueue).Target)
	note("publishing them took", "%v", time.Since(began).Round(time.Millisecond))
	if delayed := p.queueInfo().Stats.Delayed; delayed != count {
		b.Fatalf("only %d are still delayed; this machine needs a longer delay", delayed)
	}
	killAndDeliver(p)
	p.awaitReady(count)
	compareDrains(b, p, backlog, load{count: 5000, bodyBytes: 100, perBatch: 1000, shape: delayedBy(0)}, 40)
}

func BenchmarkQueueStragglers(b *testing.B) {
	const count, every, goalShare = 1_000_000, 10_000, 5
	p := startQueue(b)
	empty := p.folderBytes()
	load{count: count, bodyBytes: 1000, perBatch: 1000}.publish(b, p.Queue(jobsQueue).Target)
	full := p.folderBytes() - empty
	p.drain(count, func(d *client.Delivery) bool { return numberOf(d)%every != 0 })
	share := func() float64 { return 100 * float64(p.folderBytes()-empty) / float64(full) }
	began := time.Now()
	await(b, "the space is back", func() bool { return share() <= goalShare || time.Since(began) > time.Minute })
	if leased := p.queueInfo().Stats.Leased; leased != count/every {
		b.Fatalf("%d messages are left, want %d", leased, count/every)
	}
	note("the data folder grew by", "%.0f MB; measured %v after the last ack", float64(full)/megabyte,
		time.Since(began).Round(time.Second))
	goal(b, "space kept by one unacked message in 10,000", share(), goalShare, "%")
}
