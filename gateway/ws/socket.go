package ws

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/sync/semaphore"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
	"github.com/tandem-mq/tandem/gateway/access"
	"github.com/tandem-mq/tandem/internal/memory"
)

const (
	// closeTimeout is how long a socket that is ending may take to send its last answers.
	closeTimeout = 3 * time.Second
	// A frame past the request limit gets an error; one this many times larger closes the socket.
	oversizeFactor = 4
	// smallFrameBytes is the size up to which a frame is read into a pooled buffer.
	smallFrameBytes = 8 << 10
	// closeReasonBytes is what a close frame has room for.
	closeReasonBytes = 123
)

// socket is one connection. One goroutine reads its frames and starts their requests; the answers and deliveries are
// written by other goroutines, one at a time. No frames are queued for a client: whoever has one blocks until the
// client reads. The timeouts are about the network, so they use the machine's clock and not the server's.
type socket struct {
	protocol *Door
	limits   *core.Limits
	conn     *websocket.Conn
	ctx      context.Context
	cancel   context.CancelCauseFunc
	// client is the socket as the memory budget knows it.
	client *memory.Client
	// heard is set by each frame that arrives, and cleared by awaitEnd.
	heard atomic.Bool
	// caller is nil until the socket has shown a token.
	caller atomic.Pointer[access.Caller]
	// authFailure holds the error of the last "auth", which is nil if that succeeded.
	authFailure atomic.Pointer[error]

	// accepting guards closed, and keeps the pipeline from being closed while a request is added to it.
	accepting sync.Mutex
	closed    bool
	pipeline  *gateway.Pipeline
	// unanswered bounds the bytes of this socket's unanswered requests, so that a client that sends without reading
	// cannot use up the server's memory for requests.
	unanswered *semaphore.Weighted

	// frameReader belongs to the read loop.
	frameReader stallReader

	// writing is held for each write. It guards writeTimer, which ends a write that takes too long.
	writing    sync.Mutex
	writeTimer *time.Timer
	// idle fires once nothing has been written for idleAfter.
	idle      *time.Timer
	idleAfter time.Duration

	mu            sync.Mutex
	subscriptions map[api.Ref]*subscription
	// pumps has a goroutine for each subscription.
	pumps sync.WaitGroup
}

func (p *Door) newSocket(ctx context.Context, conn *websocket.Conn) *socket {
	s := &socket{protocol: p, limits: p.gateway.Limits(), conn: conn, subscriptions: map[api.Ref]*subscription{}}
	// Closing waits for the write that it interrupts, so it gets a goroutine of its own.
	ctx, s.client = p.gateway.Load.Memory.Connect(ctx, core.UnreadBytes, func() { go s.cutOff() })
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	s.pipeline = gateway.NewPipeline(s.ctx, core.SocketRequests, core.SocketCalls)
	s.unanswered = semaphore.NewWeighted(int64(max(core.SocketBytes, s.limits.RequestBytes)))
	return s
}

// run serves the socket until it ends, sends the last answers, and closes it.
func (s *socket) run(caller *access.Caller, control *http.ResponseController) {
	defer s.client.Close()
	if caller != nil {
		s.setCaller(caller)
	}

	s.startKeepAlive(s.protocol.keepAlive)
	defer s.idle.Stop()
	go func() {
		defer s.cancel(nil)
		s.readLoop()
	}()
	s.awaitEnd()

	cutOff := time.AfterFunc(closeTimeout, s.cutOff)
	defer cutOff.Stop()
	s.accepting.Lock()
	s.closed = true
	s.accepting.Unlock()
	s.pipeline.Close()
	s.pumps.Wait()

	status := websocket.StatusGoingAway
	cause := context.Cause(s.ctx)
	if errors.Is(cause, core.Unauthorized) {
		status = websocket.StatusPolicyViolation
	}
	// Once Close has begun, cutOff does nothing, and the library waits without a timeout for the rest of a frame.
	_ = control.SetReadDeadline(time.Now().Add(closeTimeout))
	_ = s.conn.Close(status, core.Shorten(cause.Error(), closeReasonBytes)) // unless the client went first
}

// cutOff closes the connection at once. That ends the read loop, and with it everything else.
func (s *socket) cutOff() { _ = s.conn.CloseNow() }

// setCaller authenticates the socket, and has it end if the caller's token is revoked.
func (s *socket) setCaller(caller *access.Caller) {
	s.caller.Store(caller)
	stop := context.AfterFunc(caller.Life(), func() { s.cancel(context.Cause(caller.Life())) })
	context.AfterFunc(s.ctx, func() { stop() })
}

func (s *socket) readLoop() {
	s.conn.SetReadLimit(oversizeFactor * int64(max(s.limits.RequestBytes, core.GreetingBytes)))
	for {
		// Ending a read through its context would close the socket before the last answers.
		_, reader, err := s.conn.Reader(context.Background())
		if err != nil {
			return
		}
		s.heard.Store(true)
		more := s.readRequest(reader)
		if !more {
			return
		}
	}
}

// readRequest reads and starts one request, and reports whether more can come. The frame's buffer is reused at once,
// so a decoded request must not point into it.
func (s *socket) readRequest(reader io.Reader) bool {
	buffer := s.protocol.frames.Get().(*[smallFrameBytes]byte)
	defer s.protocol.frames.Put(buffer)
	g := s.protocol.gateway
	token := g.Token(s.caller.Load())
	f := &frame{socket: s, claim: g.Load.Requests.ClaimFor(token)}
	err := f.read(buffer[:], reader)
	if err == nil {
		err = s.unanswered.Acquire(s.ctx, f.weight)
	}
	if err != nil {
		f.claim.Release()
		return false
	}
	s.accepting.Lock()
	defer s.accepting.Unlock()
	if s.closed {
		f.release()
	} else {
		s.handle(f)
	}
	return true
}
