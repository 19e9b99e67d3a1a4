package scale

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core/api"
)

var soakFor = flag.Duration("soak", 10*time.Minute, "how long BenchmarkSoak runs")

const (
	soakQueues, soakSockets = 5000, 2000
	// These many of the sockets each work on a queue. The others tail a log, and pattern workers drain the other
	// queues.
	soakSubscribedQueues = 1900
)

// soak is a steady mix of all that a server does.
type soak struct {
	*process
	ctx   context.Context
	group *errgroup.Group
	// routed counts the confirmed messages for the queues, and tailed those that the sockets got from the log.
	routed, tailed, reconnects atomic.Int64
}

func soakQueue(n int) string {
	if n < soakSubscribedQueues {
		return fmt.Sprint("socket.", n)
	}
	return fmt.Sprint("pool.", n)
}

func BenchmarkSoak(b *testing.B) {
	s := &soak{process: startProcess(b)}
	s.furnish()
	running, stop := context.WithCancel(b.Context())
	defer stop()
	s.group, s.ctx = errgroup.WithContext(running)
	publishing, stopPublishing := context.WithTimeout(s.ctx, *soakFor)
	defer stopPublishing()
	s.consume()
	s.publish(publishing)

	gauges := []struct {
		name string
		read func() float64
		seen []float64
	}{
		{
			name: "memory, MB",
			read: func() float64 { return float64(s.procNumber("status", "RssAnon:")<<10) / megabyte },
		},
		{name: "goroutines", read: func() float64 { return s.metric("go_goroutines") }},
		{name: "open files", read: func() float64 { return float64(s.openFiles()) }},
		{name: "data folder, MB", read: func() float64 { return float64(s.folderBytes()) / megabyte }},
	}
	for tick := time.Tick(*soakFor / 300); publishing.Err() == nil; <-tick {
		for i := range gauges {
			gauges[i].seen = append(gauges[i].seen, gauges[i].read())
		}
		s.get("/v1/activity?kind=queues&sort=backlog&desc=true")
	}
	await(b, "the queues are empty", func() bool {
		return s.ctx.Err() != nil || gjson.Get(s.get("/v1/activity?kind=queues&max=1"), "sums.messages").Int() == 0
	})
	stop()
	must(b, s.group.Wait())

	for _, g := range gauges {
		fifth := len(g.seen) / 5
		var peaks []float64
		for i := range 5 {
			peaks = append(peaks, slices.Max(g.seen[i*fifth:(i+1)*fifth]))
		}
		note(g.name+", peak of each fifth", "%.0f", peaks)
		goal(b, g.name+", last fifth to third", peaks[4]/peaks[2], 1.15, "x")
	}
	var acked int64
	for queue, err := range s.Queues(b.Context()) {
		must(b, err)
		acked += queue.Stats.Acked
	}
	note("messages", "%d routed and acked, %d tailed, %d reconnects", acked, s.tailed.Load(), s.reconnects.Load())
	if acked != s.routed.Load() || s.tailed.Load() == 0 {
		b.Errorf("%d messages were confirmed and %d acked", s.routed.Load(), acked)
	}
}

func (s *soak) furnish() {
	ctx, window := s.b.Context(), new(client.Duration(30*time.Second))
	for _, name := range []string{"archive", "ticker"} {
		s.createLog(
			name,
			client.LogSettings{
				Partitions:  new(4),
				MaxBytes:    new(api.Size(50 * megabyte)),
				MaxAge:      new(client.Duration(time.Minute)),
				DedupWindow: window,
			},
		)
	}
	s.createLog("prices", client.LogSettings{Compact: new(true)})
	events := s.Exchange("events")
	_, err := events.Put(ctx, client.ExchangeSettings{DedupWindow: window})
	must(s.b, err)
	_, err = events.Binding("archive").Put(ctx, client.BindingSettings{To: client.Destination{Log: "archive"}})
	must(s.b, err)
	var creating errgroup.Group
	creating.SetLimit(32)
	for n := range soakQueues {
		creating.Go(func() error {
			name := soakQueue(n)
			_, err := s.Queue(name).Put(ctx, client.QueueSettings{MaxAttempts: new(0)})
			if err == nil {
				_, err = events.Binding(name).
					Put(ctx, client.BindingSettings{To: client.Destination{Queue: name}, Pattern: &name})
			}
			return err
		})
	}
	must(s.b, creating.Wait())
}

// repeat does something at a steady pace until ctx ends. A call that has begun is not cancelled, so that its outcome is
// known.
func (s *soak) repeat(ctx context.Context, pause time.Duration, work func(ctx context.Context, round int) error) {
	s.group.Go(func() error {
		for round, tick := 0, time.Tick(pause); ctx.Err() == nil; round++ {
			if err := work(context.WithoutCancel(ctx), round); err != nil {
				return err
			}
			<-tick
		}
		return nil
	})
}

func (s *soak) publish(ctx context.Context) {
	body := []byte(`{"filler":"` + strings.Repeat("x", 1000) + `"}`)
	s.repeat(ctx, 25*time.Millisecond, func(ctx context.Context, round int) error {
		batch := client.Batch{ID: fmt.Sprint(round)}
		for range 50 {
			message := client.Message{Kind: client.JSON, Body: body, Route: soakQueue(rand.N(soakQueues))}
			if rand.N(20) == 0 {
				message.Delay = time.Second
			}
			batch.Add(&message)
		}
		s.routed.Add(int64(batch.Len()))
		_, err := s.Exchange("events").PublishBatch(ctx, &batch)
		return err
	})
	conn, err := nats.Connect(s.natsURL)
	must(s.b, err)
	s.b.Cleanup(conn.Close)
	s.repeat(ctx, 50*time.Millisecond, func(context.Context, int) error {
		_, err := conn.Request("tandem.logs.publish.ticker", body, time.Minute)
		return err
	})
	s.repeat(ctx, 20*time.Millisecond, func(ctx context.Context, round int) error {
		_, err := s.Log("prices").Publish(ctx, &client.Message{Key: fmt.Append(nil, round%500), Body: body})
		return err
	})
	s.repeat(ctx, 200*time.Millisecond, func(ctx context.Context, round int) error {
		_, err := s.Queue(fmt.Sprint("temporary.", round)).
			Put(ctx, client.QueueSettings{IdleTimeout: new(client.Duration(5 * time.Second))})
		return err
	})
}

func (s *soak) consume() {
	for n := range soakSockets {
		s.group.Go(func() error {
			for s.ctx.Err() == nil {
				if err := s.subscribe(n); err != nil {
					return err
				}
				s.reconnects.Add(1)
			}
			return nil
		})
	}
	pool := s.Queue("pool.*")
	for range 2 {
		s.repeat(s.ctx, 50*time.Millisecond, func(ctx context.Context, _ int) error {
			received, err := pool.Receive(ctx, client.ReceiveOptions{Max: 200})
			if err != nil || received.Len() == 0 {
				return err
			}
			ops := s.NewTransaction()
			ops.Ack(pool, received.Receipts()...)
			ops.Publish(s.Log("archive"), &client.Message{Body: []byte("done")})
			_, err = ops.Run(ctx)
			return err
		})
	}
	member, next := s.Log("archive").Group("audit").Member("m"), client.Position("")
	s.repeat(s.ctx, 100*time.Millisecond, func(ctx context.Context, _ int) error {
		polled, err := member.Poll(ctx, client.PollOptions{Commit: next, Max: 2000})
		if err == nil {
			next = polled.Next
		}
		return err
	})
}

// subscribe lives for two minutes on average, and then drops its socket without a word.
func (s *soak) subscribe(n int) error {
	life, end := context.WithTimeout(s.ctx, rand.N(4*time.Minute))
	defer end()
	request := `{"ref":1,"op":"subscribe","log":"ticker","from":"latest"}`
	if n < soakSubscribedQueues {
		request = fmt.Sprintf(`{"ref":1,"op":"subscribe","queue":%q,"prefetch":10}`, soakQueue(n))
	}
	conn, err := s.socket(life)
	if err == nil {
		defer func() { _ = conn.CloseNow() }()
		err = conn.Write(life, websocket.MessageText, []byte(request))
	}
	for err == nil {
		var frame []byte
		_, frame, err = conn.Read(life)
		if gjson.GetBytes(frame, "error").Exists() && gjson.GetBytes(frame, "error.kind").Str != "stale_receipt" {
			return fmt.Errorf("socket %d: %s", n, frame)
		}
		if receipts := gjson.GetBytes(frame, "messages.#.receipt"); len(receipts.Array()) > 0 {
			err = conn.Write(life, websocket.MessageText,
				fmt.Appendf(nil, `{"ref":2,"op":"queues.ack","name":%q,"receipts":%s}`, soakQueue(n), receipts.Raw))
		} else {
			s.tailed.Add(gjson.GetBytes(frame, "messages.#").Int())
		}
	}
	if deadline, _ := life.Deadline(); life.Err() != nil || time.Now().After(deadline) {
		return nil
	}
	return err
}
