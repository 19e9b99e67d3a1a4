package system

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tandem-mq/tandem/bench"
	"github.com/tandem-mq/tandem/client"
)

// HousekeepingTime is long enough for compaction, which runs every 5 seconds, to fall within a run.
const HousekeepingTime = 6 * time.Second

const (
	// Each of the two logs starts with fillBacklog messages, and gets fillBatch more every fillEvery.
	fillBacklog   = 50_000
	fillBatch     = 50
	fillEvery     = 50 * time.Millisecond
	compactedKeys = 10_000
	retentionAge  = HousekeepingTime / 2
)

// TandemHousekeeping is Tandem with retention and compaction running for as long as a queue exists. Deleting the queue
// fails unless both removed messages.
var TandemHousekeeping = onTandem("tandem-chores",
	"The Go client, beside two logs of 50 MB that each take 1,000 more messages a second: "+
		"one expires after 3 s, and one is compacted to 10,000 keys. Checkpoints run every second",
	func(_ context.Context, t *tandemServer) (bench.Driver, error) {
		return housekeepingDriver{t.Tandem}, nil
	})

type housekeepingDriver struct{ bench.Tandem }

// Undisturbed is the same server without the housekeeping, for warming it up.
func (d housekeepingDriver) Undisturbed() bench.Driver { return d.Tandem }

// cleanedLog is a log from which retention or compaction removes messages.
type cleanedLog struct {
	what     string
	settings client.LogSettings
	log      *client.Log
	filler
	removedBefore int
}

func (c *cleanedLog) removed(ctx context.Context) (int, error) {
	info, err := c.log.Get(ctx)
	if err != nil {
		return 0, err
	}
	return c.sent - int(info.Stats.Messages), nil
}

func (d housekeepingDriver) CreateQueue(ctx context.Context, name string) (_ bench.Stream, err error) {
	q := &queueWithHousekeeping{stop: make(chan struct{}), stopped: make(chan error, 1), logs: []*cleanedLog{
		{what: "compaction", settings: client.LogSettings{Compact: new(true)}, filler: filler{keys: compactedKeys}},
		{what: "retention", settings: client.LogSettings{MaxAge: new(client.Duration(retentionAge))}},
	}}
	for _, c := range q.logs {
		c.log = d.Client.Log(name + "-" + c.what)
		c.target = c.log.Target
		if _, err := c.log.Put(ctx, c.settings); err != nil {
			return nil, err
		}
		if err := c.add(ctx, fillBacklog); err != nil {
			return nil, err
		}
	}
	for _, c := range q.logs {
		c.removedBefore, err = c.removed(ctx)
		if err != nil {
			return nil, err
		}
	}
	q.Stream, err = d.Tandem.CreateQueue(ctx, name)
	if err != nil {
		return nil, err
	}
	go func() { q.stopped <- q.fill(ctx) }()
	return q, nil
}

type queueWithHousekeeping struct {
	bench.Stream
	logs    []*cleanedLog
	stop    chan struct{}
	stopped chan error
}

func (q *queueWithHousekeeping) fill(ctx context.Context) error {
	for ticks := time.Tick(fillEvery); ; {
		select {
		case <-q.stop:
			return nil
		case <-ticks:
		}
		for _, c := range q.logs {
			if err := c.add(ctx, fillBatch); err != nil {
				return err
			}
		}
	}
}

func (q *queueWithHousekeeping) Delete(ctx context.Context) error {
	close(q.stop)
	failure := <-q.stopped
	for _, c := range q.logs {
		removed, err := c.removed(ctx)
		if err == nil && removed <= c.removedBefore {
			err = fmt.Errorf("%s removed nothing during the run; raise --seconds", c.what)
		}
		failure = errors.Join(failure, err, c.log.Delete(ctx))
	}
	return errors.Join(failure, q.Stream.Delete(ctx))
}
