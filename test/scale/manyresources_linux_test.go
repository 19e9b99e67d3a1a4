package scale

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
)

// processorTime is what all the server's threads have used so far.
func (p *process) processorTime() (total time.Duration) {
	files, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.pid))
	must(p.b, err)
	for _, file := range files {
		var nanoseconds int64
		text, _ := os.ReadFile(file) // the thread may have ended
		_, _ = fmt.Sscan(string(text), &nanoseconds)
		total += time.Duration(nanoseconds)
	}
	return time.Duration(p.measured("schedstat", int64(total)))
}

// makeTenant makes one of each kind of resource, all temporary, and for every tenth a feed, since a server takes fewer
// of those. Its queue has a message that is ready and one that is delayed, and its group has a member.
func (p *process) makeTenant(n int) error {
	ctx, name, aDay := p.b.Context(), fmt.Sprintf("tenant.%d.jobs", n), new(client.Duration(24*time.Hour))
	queue, log := p.Queue(name), p.Log(name)
	var errs [7]error
	_, errs[0] = queue.Put(ctx, client.QueueSettings{IdleTimeout: aDay})
	_, errs[1] = log.Put(ctx, client.LogSettings{IdleTimeout: aDay})
	_, errs[2] = p.Exchange(name).Put(ctx, client.ExchangeSettings{IdleTimeout: aDay})
	binding := client.BindingSettings{To: client.Destination{Queue: name}, Pattern: &name}
	_, errs[3] = p.Exchange("in").Binding(name).Put(ctx, binding)
	var batch client.Batch
	batch.Add(&client.Message{Body: []byte("now")})
	batch.Add(&client.Message{Body: []byte("later"), Delay: time.Hour})
	_, errs[4] = queue.PublishBatch(ctx, &batch)
	_, errs[5] = log.Group("g").Member("m").Poll(ctx, client.PollOptions{Session: time.Hour})
	if n%10 == 0 {
		_, errs[6] = p.Feed(name).Put(ctx, client.FeedSettings{Log: name, To: client.Destination{Queue: name}})
	}
	return errors.Join(errs[:]...)
}

// receiveOne takes a message from a queue or a pattern, and acks it.
func (p *process) receiveOne(from string) error {
	got, err := p.Queue(from).Receive(p.b.Context(), client.ReceiveOptions{})
	if err != nil {
		return err
	}
	if got.Len() != 1 {
		return fmt.Errorf("%s gave %d messages", from, got.Len())
	}
	_, err = p.Queue(from).Ack(p.b.Context(), got.Receipts()...)
	return err
}

func (p *process) useTenant(n int) error {
	ctx, name := p.b.Context(), fmt.Sprintf("tenant.%d.jobs", n)
	_, routing := p.Exchange("in").Publish(ctx, &client.Message{Route: name})
	_, appending := p.Log(name).Publish(ctx, &client.Message{})
	_, polling := p.Log(name).Group("g").Member("m").Poll(ctx, client.PollOptions{})
	return errors.Join(routing, appending, polling, p.receiveOne(name))
}

func (p *process) receiveByPattern(n int, pattern string) error {
	_, err := p.Queue(fmt.Sprintf("tenant.%d.jobs", n)).Publish(p.b.Context(), &client.Message{})
	return errors.Join(err, p.receiveOne(pattern))
}

func (p *process) deleteTenant(n int) error {
	ctx, name := p.b.Context(), fmt.Sprintf("tenant.%d.jobs", n)
	return errors.Join(p.Queue(name).DeleteCascade(ctx), p.Log(name).DeleteCascade(ctx), p.Exchange(name).Delete(ctx))
}

// compareCrowds takes turns between a server with many tenants and one with few. It compares processor time, which
// waits for the disk would hide.
func compareCrowds(b *testing.B, binary string, many int) {
	const few, rounds, perRound = 500, 5, 100
	sizes := [2]int{many, few}
	var servers [2]*process
	for i, size := range sizes {
		p := &process{b: b, binary: binary, data: b.TempDir()}
		p.start()
		_, err := p.Exchange("in").Put(b.Context(), client.ExchangeSettings{})
		must(b, err)
		inParallel(b, size, p.makeTenant)
		servers[i] = p
	}
	// The monitor's samples and the store's compactions must have caught up with the setup.
	time.Sleep(15 * time.Second)
	const watched = 20 * time.Second
	idle := [2]time.Duration{-servers[0].processorTime(), -servers[1].processorTime()}
	time.Sleep(watched)
	for i, p := range servers {
		idle[i] += p.processorTime()
	}
	note("share of a core when idle", "%.2f%% among %d, %.2f%% among %d",
		100*idle[0].Seconds()/watched.Seconds(), many, 100*idle[1].Seconds()/watched.Seconds(), few)
	goal(b, "to idle, many over few", idle[0].Seconds()/idle[1].Seconds(), 2, "times")

	compare := func(what string, step func(p *process, size, n int) error) {
		var spent [2]time.Duration
		for round := range rounds {
			for i, p := range servers {
				spent[i] -= p.processorTime()
				for n := range perRound {
					must(b, step(p, sizes[i], round*perRound+n))
				}
				spent[i] += p.processorTime()
			}
		}
		note(what, "%v among %d, %v among %d", spent[0]/(rounds*perRound), many, spent[1]/(rounds*perRound), few)
		goal(b, what+", many over few", spent[0].Seconds()/spent[1].Seconds(), 2, "times")
	}
	compare("to use", func(p *process, _, n int) error { return p.useTenant(n) })
	compare("to receive by a pattern of one",
		func(p *process, _, n int) error { return p.receiveByPattern(n, fmt.Sprintf("*.%d.#", n)) })
	compare("to receive by a pattern of all",
		func(p *process, _, n int) error { return p.receiveByPattern(n, "tenant.*.jobs") })
	compare("to make", func(p *process, size, n int) error { return p.makeTenant(size + n) })
	compare("to delete", func(p *process, size, n int) error { return p.deleteTenant(size + n) })
}

// BenchmarkManyResources compares a server that has 50,000 or 5,000 of each kind of resource with one that has 500.
func BenchmarkManyResources(b *testing.B) {
	binary := buildServer(b)
	b.Run("full", func(b *testing.B) { compareCrowds(b, binary, 50_000) })
	b.Run("tenth", func(b *testing.B) { compareCrowds(b, binary, 5000) })
}
