package system

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tandem-mq/tandem/bench"
	"github.com/tandem-mq/tandem/client"
)

// ChoresTime is long enough for compaction, which runs every 5 seconds, to fall within a run.
const ChoresTime = 6 * time.Second

const (
	// Each of the two logs starts with choreBacklog messages, and gets choreBatch more every choreEvery.
	choreBacklog = 50_000
	choreBatch   = 50
	choreEvery   = 50 * time.Millisecond
	choreKeys    = 10_000
	choreMaxAge  = ChoresTime / 2
)

// TandemChores is Tandem with housekeeping to do for as long as a queue exists. Deleting the queue fails unless it was done.
var TandemChores = onTandem("tandem-chores",
	"The Go client, beside two logs of 50 MB that each take 1,000 more messages a second: one expires after 3 s, and one is compacted to 10,000 keys. Checkpoints run every second",
	func(_ context.Context, t *tandemServer) (bench.Driver, error) { return choreDriver{t.Tandem}, nil })

type choreDriver struct{ bench.Tandem }

// Undisturbed is the same server without the chores, for warming it up.
func (d choreDriver) Undisturbed() bench.Driver { return d.Tandem }

// chore is a log from which the server has messages to remove.
type chore struct {
	what     string
	settings client.LogSettings
	log      *client.Log
	filler
	removedBefore int
}

func (c *chore) removed(ctx context.Context) (int, error) {
	info, err := c.log.Get(ctx)
	if err != nil {
		return 0, err
	}
	return c.sent - int(info.Stats.Messages), nil
}

func (d choreDriver) CreateQueue(ctx context.Context, name string) (_ bench.Stream, err error) {
	q := &queueWithChores{stop: make(chan struct{}), stopped: make(chan error, 1), chores: []*chore{
		{what: "compaction", settings: client.LogSettings{Compact: new(true)}, filler: filler{keys: choreKeys}},
		{what: "retention", settings: client.LogSettings{MaxAge: new(client.Duration(choreMaxAge))}},
	}}
	for _, c := range q.chores {
		c.log = d.Client.Log(name + "-" + c.what)
		c.target = c.log.Target
		if _, err := c.log.Put(ctx, c.settings); err != nil {
			return nil, err
		}
		if err := c.add(ctx, choreBacklog); err != nil {
			return nil, err
		}
	}
	for _, c := range q.chores {
		c.removedBefore, err = c.removed(ctx)
		if err != nil {
			return nil, err
		}
	}
	q.Stream, err = d.Tandem.CreateQueue(ctx, name)
	if err != nil {
		return nil, err
	}
	go func() { q.stopped <- q.feed(ctx) }()
	return q, nil
}

type queueWithChores struct {
	bench.Stream
	chores  []*chore
	stop    chan struct{}
	stopped chan error
}

func (q *queueWithChores) feed(ctx context.Context) error {
	for ticks := time.Tick(choreEvery); ; {
		select {
		case <-q.stop:
			return nil
		case <-ticks:
		}
		for _, c := range q.chores {
			if err := c.add(ctx, choreBatch); err != nil {
				return err
			}
		}
	}
}

func (q *queueWithChores) Delete(ctx context.Context) error {
	close(q.stop)
	failure := <-q.stopped
	for _, c := range q.chores {
		removed, err := c.removed(ctx)
		if err == nil && removed <= c.removedBefore {
			err = fmt.Errorf("%s removed nothing during the run; raise --seconds", c.what)
		}
		failure = errors.Join(failure, err, c.log.Delete(ctx))
	}
	return errors.Join(failure, q.Stream.Delete(ctx))
}
