package transport

import (
	"bytes"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A client loses its connection if one write, of about writeBytes, takes longer than writeTimeout.
	writeBytes   = 256 << 10
	writeTimeout = 10 * time.Second
	// pieceOverhead is about what a queued piece costs beside its bytes.
	pieceOverhead = 64
)

// outbox holds what the NATS server has sent a client, until the client has read it. One goroutine, in run, fills it
// from the pipe. Another writes it to the client, and exists only while there is something to write.
type outbox struct {
	buffers *buffers
	client  *Client
	// conn is tcp, or the TLS connection over it. pipe leads to the NATS server, and source reads from it.
	conn, tcp, pipe net.Conn
	source          wireReader
	// uncounted is the bytes that have been read from the source and not yet added to buffers.traffic.
	uncounted int
	// pending is this outbox's part of buffers.pending. It changes under mu.
	pending atomic.Int64
	watcher atomic.Pointer[Watcher]
	// emptied wakes awaitRoom.
	emptied chan struct{}

	mu    sync.Mutex
	queue []piece
	// writing is set while a goroutine empties the queue, and writeBegan is when it began its present write.
	writing    bool
	writeBegan time.Time
	discarded  bool
	writer     sync.WaitGroup
}

// piece is what one read from the NATS server gave, and at is when it was queued.
type piece struct {
	data []byte
	at   time.Time
	// chunk is set if data lies in a buffer from the pool, which must be given back.
	chunk *[chunkBytes]byte
}

// run queues all that the NATS server sends, and closes the connection once the last of it has been written.
func (o *outbox) run() {
	o.passHandshake()
	r := &o.source
	for {
		if len(r.unread) == 0 {
			if err := r.fill(); err != nil {
				break
			}
		}
		next := piece{data: r.unread}
		if len(r.unread) == chunkBytes {
			// A full buffer is taken over instead of being copied.
			next.chunk = r.chunk
			r.chunk = nil
		} else {
			next.data = bytes.Clone(r.unread)
		}
		o.noteTraffic(len(next.data))
		o.add(next)
		o.awaitRoom()
		r.unread = nil
	}
	_ = o.pipe.Close() // closing a pipe cannot fail
	o.writer.Wait()
	_ = o.conn.Close() // nobody is left to tell
}

// awaitRoom stops reading from the NATS server while the buffers are full, until the client has read what is here.
func (o *outbox) awaitRoom() {
	for b := o.buffers; b.pending.Load() > b.limit && o.pending.Load() > 0; {
		b.cutOffLagging()
		select {
		case <-o.emptied:
		case <-time.After(lagCheckInterval):
		}
	}
}

// passHandshake queues the first few lines one by one, in order to rewrite the second INFO. That follows the first
// PONG, and clients keep it in place of the first INFO.
func (o *outbox) passHandshake() {
	const handshakeLines = 4 // +OK, PING, PONG and INFO
	for range handshakeLines {
		line, err := o.source.line()
		if err != nil {
			return // the next read fails too
		}
		if hasVerb(line, infoVerb) {
			if info, err := parseInfo(line); err == nil {
				line = o.client.infoLine(info)
			}
		}
		o.add(piece{data: bytes.Clone(line)})
		if hasVerb(line, "MSG") || hasVerb(line, "HMSG") {
			return
		}
	}
}

func (o *outbox) noteTraffic(bytes int) {
	o.uncounted += bytes
	if o.uncounted >= chunkBytes {
		o.buffers.traffic.Add(int64(o.uncounted))
		o.buffers.busy.Store(o.client)
		o.uncounted = 0
	}
}

func (o *outbox) add(next piece) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.discarded {
		return
	}
	next.at = time.Now()
	o.queue = append(o.queue, next)
	o.buffers.taken.Add(int64(len(next.data)))
	o.count(int64(len(next.data)) + pieceOverhead)
	if !o.writing {
		o.writing = true
		o.writeBegan = next.at
		o.writer.Go(o.write)
	}
}

func (o *outbox) count(change int64) {
	o.pending.Add(change)
	o.buffers.pending.Add(change)
}

func (o *outbox) write() {
	for pieces := o.advance(0); len(pieces) > 0; pieces = o.advance(len(pieces)) {
		data := make(net.Buffers, len(pieces))
		for i := range pieces {
			data[i] = pieces[i].data
		}
		// After any other error the client has gone. What it sent before that is still read.
		err := o.send(data)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			o.client.cutOff("it is a slow consumer, and has stopped reading")
		}
	}
}

func (o *outbox) send(data net.Buffers) error {
	if watcher := o.watcher.Load(); watcher != nil && *watcher != nil {
		(*watcher).BeginWrite()
		defer (*watcher).EndWrite()
	}
	_ = o.conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // the write fails too
	_, err := data.WriteTo(o.conn)
	return err
}

// advance drops the pieces that have been written, and returns the next ones to write. If there are none, the writer
// must end.
func (o *outbox) advance(written int) []piece {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.discarded {
		return nil
	}
	for _, done := range o.queue[:written] {
		o.count(-int64(len(done.data)) - pieceOverhead)
		if done.chunk != nil {
			chunks.Put(done.chunk)
		}
	}
	clear(o.queue[:written])
	o.queue = o.queue[written:]
	if len(o.queue) == 0 {
		o.queue = nil
		o.writing = false
		select {
		case o.emptied <- struct{}{}:
		default:
		}
		return nil
	}

	count := 0
	for size := 0; count < len(o.queue) && size < writeBytes; count++ {
		size += len(o.queue[count].data)
	}
	o.writeBegan = time.Now()
	return slices.Clip(o.queue[:count])
}

// lag returns how long the oldest piece has waited, and how long the present write has.
func (o *outbox) lag() (behind, stalled time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.queue) == 0 {
		return 0, 0
	}
	return time.Since(o.queue[0].at), time.Since(o.writeBegan)
}

// discard closes the connection and drops what is pending. It reports whether this was the first call.
func (o *outbox) discard() bool {
	o.mu.Lock()
	isFirst := !o.discarded
	o.discarded = true
	o.queue = nil
	o.count(-o.pending.Load())
	o.mu.Unlock()
	_ = errors.Join(o.tcp.Close(), o.pipe.Close()) // either may be closed already
	return isFirst
}
