package system

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/tandem-mq/tandem/bench"
	"github.com/tandem-mq/tandem/cmd/peerbench/internal/process"
)

// Redis is Redis Streams with every write synced.
var Redis = System{
	Name:  "redis",
	Needs: NeedsRedis,
	Syncs: "Each write before its answer, in groups (`appendfsync always`)",
	Driven: "redigo: pipelined XADD; XREAD; XACK pipelined with the next XREADGROUP, " +
		"and acked entries left in the stream. Snapshots and rewrites of its file are off",
	start: startRedis,
}

const redisGroup = "workers"

func startRedis(ctx context.Context, r *Running) error {
	ports, err := process.FreePorts(1)
	if err != nil {
		return err
	}
	err = r.Start(nil, r.programs.Redis, "--bind", process.Loopback, "--port", fmt.Sprint(ports[0]), "--dir", r.Folder,
		"--appendonly", "yes", "--appendfsync", "always", "--save", "", "--auto-aof-rewrite-percentage", "0")
	if err != nil {
		return err
	}
	address := ports[0].Address()
	r.Driver = driverFunc(func(ctx context.Context, name string, queue bool) (bench.Stream, error) {
		s := &redisStream{address: address, name: name, queue: queue}
		if !queue {
			return s, nil
		}
		_, err := redisDo(ctx, address, "XGROUP", "CREATE", name, redisGroup, "0", "MKSTREAM")
		return s, err
	})
	return r.Await(ctx, func(ctx context.Context) error {
		info, err := redis.String(redisDo(ctx, address, "INFO", "server"))
		_, info, _ = strings.Cut(info, "redis_version:")
		r.Version, _, _ = strings.Cut(info, "\r")
		return err
	})
}

// redisDo runs one command on a connection of its own.
func redisDo(ctx context.Context, address, command string, args ...any) (any, error) {
	conn, err := redis.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return redis.DoContext(conn, ctx, command, args...)
}

type redisStream struct {
	address, name string
	queue         bool
	consumers     int
	closers
}

func (s *redisStream) Producer(ctx context.Context) (bench.Producer, error) {
	conn, err := s.dial(ctx)
	if err != nil {
		return nil, err
	}
	args := []any{s.name, "*", "b", nil}
	return producerFunc(func(_ context.Context, bodies [][]byte) error {
		for _, args[3] = range bodies {
			if err := conn.Send("XADD", args...); err != nil {
				return err
			}
		}
		err := conn.Flush()
		for i := 0; i < len(bodies) && err == nil; i++ {
			_, err = conn.Receive()
		}
		return err
	}), nil
}

func (s *redisStream) Consumer(ctx context.Context, batch int) (bench.Consumer, error) {
	conn, err := s.dial(ctx)
	s.consumers++
	return &redisConsumer{stream: s, conn: conn, name: s.consumers, batch: batch, last: "0"}, err
}

func (s *redisStream) Len(ctx context.Context) (int, error) {
	if !s.queue {
		return redis.Int(redisDo(ctx, s.address, "XLEN", s.name))
	}
	groups, err := redis.Values(redisDo(ctx, s.address, "XINFO", "GROUPS", s.name))
	if err != nil || len(groups) != 1 {
		return 0, errors.Join(err, fmt.Errorf("the stream has %d groups", len(groups)))
	}
	var group struct {
		Pending int `redis:"pending"`
		Lag     int `redis:"lag"`
	}
	fields, err := redis.Values(groups[0], nil)
	err = errors.Join(err, redis.ScanStruct(fields, &group))
	return group.Pending + group.Lag, err
}

func (s *redisStream) Delete(ctx context.Context) error {
	s.closeAll()
	_, err := redisDo(ctx, s.address, "DEL", s.name)
	return err
}

type redisConsumer struct {
	stream      *redisStream
	conn        redis.Conn
	name, batch int
	// last is the id that a log was read to, and held the ids that a queue has yet to ack.
	last any
	held []any
}

func (c *redisConsumer) Fetch(ctx context.Context, wait time.Duration, each func([]byte)) error {
	command, args, from := "XREAD", []any{"COUNT", c.batch}, c.last
	if c.stream.queue {
		command, args, from = "XREADGROUP", []any{"GROUP", redisGroup, c.name, "COUNT", c.batch}, ">"
		if len(c.held) > 0 {
			if err := c.conn.Send("XACK", append([]any{c.stream.name, redisGroup}, c.held...)...); err != nil {
				return err
			}
			c.held = c.held[:0]
		}
	}
	if wait > 0 {
		args = append(args, "BLOCK", max(1, wait.Milliseconds()))
		defer context.AfterFunc(ctx, func() { _ = c.conn.Close() })()
	}
	reply, err := c.conn.Do(command, append(args, "STREAMS", c.stream.name, from)...)
	if err != nil || reply == nil {
		return err
	}
	// The reply is [[stream, [[id, [field, body]], ...]]].
	entries, _ := element(element(reply, 0), 1).([]any)
	for _, entry := range entries {
		body, _ := element(element(entry, 1), 1).([]byte)
		each(body)
		c.last = element(entry, 0)
		if c.stream.queue {
			c.held = append(c.held, c.last)
		}
	}
	return nil
}

// element is nil for a reply of another shape, which the verifier then counts as missing or altered.
func element(reply any, index int) any {
	if array, _ := reply.([]any); index < len(array) {
		return array[index]
	}
	return nil
}
