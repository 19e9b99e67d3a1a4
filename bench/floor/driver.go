// Package floor is the baseline of the benchmark: a bare net/http server that
// only checksums, group-commits with fdatasync and serves the bytes back. It
// has no index on disk, no leases and no recovery.
package floor

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/tandem-mq/tandem/bench"
)

// Driver uses the [Server] at URL. Without one it gives each stream a server
// of its own in this process, on loopback, with its file in Folder.
type Driver struct{ URL, Folder string }

// CreateLog implements [bench.Driver]. The log can be read once.
func (d Driver) CreateLog(ctx context.Context, name string) (bench.Stream, error) {
	return d.create(ctx, name, false)
}

// CreateQueue implements [bench.Driver].
func (d Driver) CreateQueue(ctx context.Context, name string) (bench.Stream, error) {
	return d.create(ctx, name, true)
}

func (d Driver) create(ctx context.Context, name string, acks bool) (bench.Stream, error) {
	s := &stream{acks: acks, Caller: bench.NewCaller(), stopServer: func() error { return nil }}
	if d.URL == "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		server := &http.Server{Handler: &Server{Folder: d.Folder}, ReadHeaderTimeout: time.Minute}
		go func() { _ = server.Serve(listener) }()
		d.URL, s.stopServer = "http://"+listener.Addr().String(), server.Close
	}
	s.url = d.URL + "/" + name
	if _, err := s.post(ctx, "/create", nil, nil); err != nil {
		return nil, errors.Join(err, s.stopServer())
	}
	return s, nil
}

type stream struct {
	bench.Caller
	url        string
	acks       bool
	stopServer func() error
}

func (s *stream) Producer(context.Context) (bench.Producer, error) { return &producer{stream: s}, nil }

func (s *stream) Consumer(_ context.Context, batch int) (bench.Consumer, error) {
	return &consumer{stream: s, batch: batch}, nil
}

func (s *stream) Len(ctx context.Context) (int, error) {
	answer, err := s.post(ctx, "/len", nil, nil)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(answer))
}

func (s *stream) Delete(ctx context.Context) error {
	_, err := s.post(ctx, "/delete", nil, nil)
	s.Close()
	return errors.Join(err, s.stopServer())
}
