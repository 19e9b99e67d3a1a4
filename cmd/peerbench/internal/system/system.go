// Package system knows how to start each broker and how to drive it.
package system

import (
	"context"
	"errors"
	"slices"

	"github.com/tandem-mq/tandem/bench"
	"github.com/tandem-mq/tandem/cmd/peerbench/internal/process"
)

// Programs are the paths of what can be started. Self is this program, which is also JetStream, kfake and the floor.
type Programs struct{ Self, Tandem, Redis, RabbitMQ, Epmd string }

// The programs that a system may need, named as their flags are.
const (
	NeedsTandem   = "tandem"
	NeedsRedis    = "redis-server"
	NeedsRabbitMQ = "rabbitmq-server"
)

// System is a broker with one way of setting it up and driving it.
type System struct {
	Name string
	// Needs is the program that it cannot run without, if any.
	Needs string
	// Syncs and Driven say what is on disk when a publish is answered, and how the load reaches it.
	Syncs, Driven string
	// Unsynced is set if a publish is answered before it is on disk.
	Unsynced bool
	// Unordered is set if a log does not keep the order of one producer.
	Unordered bool
	start     func(context.Context, *Running) error
}

// Running is a system that is ready for load.
type Running struct {
	*process.Group
	Driver bench.Driver
	// Version is what the server says of itself.
	Version  string
	programs Programs
	closers
}

// Start runs the system with its data in a new folder under parent.
func (s System) Start(ctx context.Context, programs Programs, parent string) (*Running, error) {
	group, err := process.NewGroup(parent)
	if err != nil {
		return nil, err
	}
	running := &Running{Group: group, programs: programs}
	if err := s.start(ctx, running); err != nil {
		running.Disconnect()
		return nil, errors.Join(err, running.Close())
	}
	return running, nil
}

// Disconnect closes the connections to the system, which Close then ends.
func (r *Running) Disconnect() { r.closeAll() }

// closers are the connections that end with a stream or a system.
type closers []func()

func (c *closers) onClose(end func()) { *c = append(*c, end) }

func (c *closers) closeAll() {
	for _, end := range slices.Backward(*c) {
		end()
	}
	*c = nil
}

// driverFunc is a driver whose logs and queues are made in nearly the same way.
type driverFunc func(ctx context.Context, name string, queue bool) (bench.Stream, error)

func (c driverFunc) CreateLog(ctx context.Context, name string) (bench.Stream, error) {
	return c(ctx, name, false)
}

func (c driverFunc) CreateQueue(ctx context.Context, name string) (bench.Stream, error) {
	return c(ctx, name, true)
}

// producerFunc is a function as a [bench.Producer].
type producerFunc func(ctx context.Context, bodies [][]byte) error

func (p producerFunc) Publish(ctx context.Context, bodies [][]byte) error { return p(ctx, bodies) }

// oneByOne makes a producer of a call that publishes one message.
func oneByOne(publish func(ctx context.Context, body []byte) error) bench.Producer {
	return producerFunc(func(ctx context.Context, bodies [][]byte) error {
		for _, body := range bodies {
			if err := publish(ctx, body); err != nil {
				return err
			}
		}
		return nil
	})
}

// streamWithProducer is a stream with other producers than its own.
type streamWithProducer struct {
	bench.Stream
	open func(context.Context) (bench.Producer, error)
}

func (p streamWithProducer) Producer(ctx context.Context) (bench.Producer, error) { return p.open(ctx) }
