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
	// A client loses its connection if it takes no writeBytes within writeTimeout.
	writeBytes   = 256 << 10
	writeTimeout = 10 * time.Second
	// pieceOverhead is about what a queued piece costs beside its bytes.
	pieceOverhead = 64
)

// outbox holds what the NATS server has sent a client, until the client has taken it.
type outbox struct {
	buffers *buffers
	client  *Client
	// conn is tcp, or the TLS connection over it.
	conn, tcp, pipe net.Conn
	source          wireReader
	// taken is what has been read from the source and not yet counted as traffic.
	taken int
	// pending is this outbox's part of the total. It changes under mu.
	pending atomic.Int64
	watcher atomic.Pointer[Watcher]
	// emptied wakes awaitRoom.
	emptied chan struct{}

	mu    sync.Mutex
	queue []piece
	// writing is set while a goroutine empties the queue, and lastMoved is when it began its present write.
	writing   bool
	lastMoved time.Time
	discarded bool
	writer    sync.WaitGroup
}

type piece struct {
	data []byte
	at   time.Time
	// chunk is set if data is borrowed.
	chunk *[chunkBytes]byte
}

// run takes all that the server sends, and closes the connection behind the last of it.
func (o *outbox) run() {
	o.passOpening()
	for r := &o.source; len(r.unread) > 0 || r.fill() == nil; r.unread = nil {
		next := piece{data: r.unread}
		if len(r.unread) == chunkBytes {
			next.chunk, r.chunk = r.chunk, nil
		} else {
			next.data = bytes.Clone(r.unread)
		}
		o.noteTraffic(len(next.data))
		o.add(next)
		o.awaitRoom()
	}
	_ = o.pipe.Close() // closing a pipe cannot fail
	o.writer.Wait()
	_ = o.conn.Close() // nobody is left to tell
}

// awaitRoom leaves the rest with the NATS server while the buffers are full, until the client has taken what is here.
func (o *outbox) awaitRoom() {
	for b := o.buffers; b.pending.Load() > b.limit && o.pending.Load() > 0; {
		b.cutOffLagging()
		select {
		case <-o.emptied:
		case <-time.After(reviewInterval):
		}
	}
}

// passOpening takes the first few lines one by one. A second INFO follows the first PONG, and clients keep it in place of the first.
func (o *outbox) passOpening() {
	const openingLines = 4 // +OK, PING, PONG and INFO
	for range openingLines {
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
	o.taken += bytes
	if o.taken >= chunkBytes {
		o.buffers.traffic.Add(int64(o.taken))
		o.buffers.busy.Store(o.client)
		o.taken = 0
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
		o.writing, o.lastMoved = true, next.at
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
		if errors.Is(o.send(data), os.ErrDeadlineExceeded) {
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

// advance drops that many pieces, which have been written, and returns the next ones. If there are none, the writer must end.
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
		o.queue, o.writing = nil, false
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
	o.lastMoved = time.Now()
	return slices.Clip(o.queue[:count])
}

// lag returns how long the oldest piece has waited, and how long the present write has.
func (o *outbox) lag() (behind, stalled time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.queue) == 0 {
		return 0, 0
	}
	return time.Since(o.queue[0].at), time.Since(o.lastMoved)
}

// discard closes the connection and gives up what is pending. It reports whether it was the first to.
func (o *outbox) discard() bool {
	o.mu.Lock()
	isFirst := !o.discarded
	o.discarded, o.queue = true, nil
	o.count(-o.pending.Load())
	o.mu.Unlock()
	_ = errors.Join(o.tcp.Close(), o.pipe.Close()) // either may be closed already
	return isFirst
}
