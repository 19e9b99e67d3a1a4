package system

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/tandem-mq/tandem/bench"
	"github.com/tandem-mq/tandem/client"
)

// Partitions is Tandem with logs of that many partitions.
func Partitions(count int, keyed bool) System {
	name, driven := "partitions-", "Messages without keys go round the partitions"
	if keyed {
		name = "keyed-partitions-"
		driven = "Each message has a key of its own, which scatters every batch over all partitions"
	}
	s := onTandem(fmt.Sprint(name, count), driven+", and one reader reads them all",
		func(_ context.Context, t *tandemServer) (bench.Driver, error) {
			return bench.Tandem{Client: t.Client, Log: client.LogSettings{Partitions: &count}, Keyed: keyed}, nil
		})
	s.Unordered = true
	return s
}

// Queues is Tandem with the traffic of one queue spread over that many.
func Queues(count int) System {
	return onTandem(fmt.Sprint("queues-", count),
		"Producers go round the queues, and consumers receive from all by a pattern",
		func(_ context.Context, t *tandemServer) (bench.Driver, error) {
			return driverFunc(func(ctx context.Context, name string, _ bool) (bench.Stream, error) {
				set := &queueSet{Stream: bench.TandemQueue(t.Client.Queue(name + ".*"))}
				for i := range count {
					queue, err := t.CreateQueue(ctx, fmt.Sprint(name, ".", i))
					if err != nil {
						return nil, err
					}
					set.queues = append(set.queues, queue)
					set.targets = append(set.targets, t.Client.Queue(fmt.Sprint(name, ".", i)).Target)
				}
				return set, nil
			}), nil
		})
}

// queueSet takes its consumers from the stream of a pattern.
type queueSet struct {
	bench.Stream
	queues  []bench.Stream
	targets []client.Target
}

func (s *queueSet) Producer(context.Context) (bench.Producer, error) {
	var batch client.Batch
	calls := 0
	return producerFunc(func(ctx context.Context, bodies [][]byte) error {
		batch.Reset()
		for _, body := range bodies {
			batch.Add(&client.Message{Body: body})
		}
		calls++
		_, err := s.targets[calls%len(s.targets)].PublishBatch(ctx, &batch)
		return err
	}), nil
}

func (s *queueSet) Len(ctx context.Context) (total int, err error) {
	for _, queue := range s.queues {
		held, err := queue.Len(ctx)
		if err != nil {
			return 0, err
		}
		total += held
	}
	return total, nil
}

func (s *queueSet) Delete(ctx context.Context) (err error) {
	for _, queue := range s.queues {
		err = errors.Join(err, queue.Delete(ctx))
	}
	return err
}

// Subscribers is Tandem with that many subscriptions that get nothing.
func Subscribers(count int) System {
	return onTandem(fmt.Sprint("subscribers-", count),
		"Each idle subscriber has a WebSocket, and waits on an empty log or queue of its own",
		func(ctx context.Context, t *tandemServer) (bench.Driver, error) {
			for i := range count {
				name, kind := fmt.Sprint("idle-", i), []string{"log", "queue"}[i%2]
				if _, err := t.create(ctx, name, kind == "queue"); err != nil {
					return nil, err
				}
				socket, err := t.dialSocket(ctx)
				if err != nil {
					return nil, err
				}
				if err := socket.request(fmt.Appendf(nil, `{"ref":1,"op":"subscribe",%q:%q}`, kind, name)); err != nil {
					return nil, err
				}
			}
			return t.Tandem, nil
		})
}

// Stored is Tandem that already holds that many megabytes.
func Stored(megabytes int) System {
	return onTandem(fmt.Sprintf("stored-%dMB", megabytes),
		"Half of the stored 1 KB messages are in another log, and half wait in another queue",
		func(ctx context.Context, t *tandemServer) (bench.Driver, error) {
			for _, queue := range []bool{false, true} {
				if _, err := t.create(ctx, "stored", queue); err != nil {
					return nil, err
				}
			}
			half := megabytes * 1000 / 2
			log := &filler{target: t.Client.Log("stored").Target}
			queue := &filler{target: t.Client.Queue("stored").Target}
			return t.Tandem, errors.Join(log.add(ctx, half), queue.add(ctx, half))
		})
}

// filler publishes random messages of 1 KB that nobody reads.
type filler struct {
	target client.Target
	// keys is how many different keys the messages go round, if any.
	keys  int
	sent  int
	batch client.Batch
}

func (f *filler) add(ctx context.Context, messages int) error {
	const batchMessages = 500
	message := client.Message{Body: make([]byte, 1000)}
	for end := f.sent + messages; f.sent < end; {
		f.batch.Reset()
		for ; f.sent < end && f.batch.Len() < batchMessages; f.sent++ {
			_, _ = rand.Read(message.Body)
			if f.keys > 0 {
				message.Key = fmt.Append(message.Key[:0], f.sent%f.keys)
			}
			f.batch.Add(&message)
		}
		if _, err := f.target.PublishBatch(ctx, &f.batch); err != nil {
			return err
		}
	}
	return nil
}
