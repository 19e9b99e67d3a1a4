// Package floor is the yardstick of the benchmark: a bare net/http server that
// only checksums, group-commits with fdatasync and serves the bytes back. It
// has no index on disk, no leases and no recovery.
package floor

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/tandem-mq/tandem/bench"
)

// The transport is tuned as the Go client's is, so that only the servers differ.
const (
	idleConnections  = 512
	writeBufferBytes = 128 << 10
)

// Driver gives each stream a server of its own on loopback, with its file in Folder.
type Driver struct{ Folder string }

// CreateLog implements [bench.Driver]. The log can be read once.
func (d Driver) CreateLog(ctx context.Context, name string) (bench.Stream, error) {
	return d.start(ctx, name, false)
}

// CreateQueue implements [bench.Driver].
func (d Driver) CreateQueue(ctx context.Context, name string) (bench.Stream, error) {
	return d.start(ctx, name, true)
}

func (d Driver) start(ctx context.Context, name string, acks bool) (bench.Stream, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(d.Folder, name)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	s := &stream{
		url: "http://" + listener.Addr().String(), acks: acks, journal: newJournal(file),
		transport: &http.Transport{MaxIdleConnsPerHost: idleConnections, WriteBufferSize: writeBufferBytes, DisableCompression: true},
	}
	s.server = &http.Server{Handler: &handler{journal: s.journal}, ReadHeaderTimeout: time.Minute}
	go func() { _ = s.server.Serve(listener) }()
	return s, nil
}

type stream struct {
	url       string
	acks      bool
	journal   *journal
	server    *http.Server
	transport *http.Transport
}

func (s *stream) Producer(context.Context) (bench.Producer, error) { return &producer{stream: s}, nil }

func (s *stream) Consumer(_ context.Context, batch int) (bench.Consumer, error) {
	return &consumer{stream: s, batch: batch}, nil
}

func (s *stream) Len(context.Context) (int, error) { return s.journal.len(), nil }

func (s *stream) Delete(context.Context) error {
	s.transport.CloseIdleConnections()
	return errors.Join(s.server.Close(), s.journal.file.Close(), os.Remove(s.journal.file.Name()))
}
