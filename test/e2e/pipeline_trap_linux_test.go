package e2e

import (
	"context"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A kill at a random time mostly meets a server that is waiting. So a trap in the clients' connections picks the
// moment: it catches the next request of one kind, has the server killed, and lets no answer to that request through.

// sender is a kind of client.
type sender string

const (
	byProducer sender = "a producer"
	byWorker   sender = "a worker"
)

// quarry is a kind of request.
type quarry struct {
	from sender
	key  kmsg.Key
}

// quarries are taken in turn. The first leaves a transaction open with results and offsets, and the next two have a
// client repeat what the server has done.
var quarries = []quarry{
	{byWorker, kmsg.TxnOffsetCommit},
	{byProducer, kmsg.Produce},
	{byWorker, kmsg.EndTxn},
	{byWorker, kmsg.Produce},
	{byWorker, kmsg.AddPartitionsToTxn},
}

type trap struct{ armed atomic.Pointer[catch] }

// catch is one use of a trap. Its channels are closed in their order, except that the answer may never come.
type catch struct {
	quarry
	sent, answered, killed chan struct{}
	noteAnswer             func()
}

// spring kills the server during a request. In one turn through the quarries it waits until the answer has left the
// server, and in the next it kills while the server is still at work.
func (tr *trap) spring(t *testing.T, n int, random *rand.Rand, kill func()) {
	c := &catch{quarry: quarries[n%len(quarries)]}
	c.sent, c.answered, c.killed = make(chan struct{}), make(chan struct{}), make(chan struct{})
	c.noteAnswer = sync.OnceFunc(func() { close(c.answered) })
	defer close(c.killed)
	tr.armed.Store(c)
	select {
	case <-c.sent:
	case <-time.After(maxWait):
		t.Fatalf("%s sends no %s", c.from, c.key.Name())
	}

	patience := longestCall
	if n/len(quarries)%2 == 1 {
		patience = time.Duration(random.IntN(2000)) * time.Microsecond
	}
	moment := "has been answered"
	select {
	case <-c.answered:
	case <-time.After(patience):
		moment = "is under way"
	}
	kill()
	t.Logf("killed when the %s of %s %s", c.key.Name(), c.from, moment)
}

func (tr *trap) dialer(from sender) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &trappedConn{Conn: conn, trap: tr, from: from}, nil
	}
}

type trappedConn struct {
	net.Conn
	trap   *trap
	from   sender
	caught atomic.Pointer[catch]
}

// Write relies on franz-go, which writes each request in one call.
func (conn *trappedConn) Write(frame []byte) (int, error) {
	sent := quarry{conn.from, kmsg.Key(binary.BigEndian.Uint16(frame[4:]))}
	if c := conn.trap.armed.Load(); c != nil && c.quarry == sent && conn.trap.armed.CompareAndSwap(c, nil) {
		conn.caught.Store(c)
		defer close(c.sent)
	}
	return conn.Conn.Write(frame)
}

func (conn *trappedConn) Read(into []byte) (int, error) {
	n, err := conn.Conn.Read(into)
	c := conn.caught.Load()
	if c == nil {
		return n, err
	}
	if n > 0 {
		c.noteAnswer()
	}
	<-c.killed
	return 0, io.EOF
}
