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
	"github.com/tandem-mq/tandem/gateway/load"
	"github.com/tandem-mq/tandem/gateway/monitor"
	"github.com/tandem-mq/tandem/internal/memory"
)

const (
	// farewellTimeout is how long an ending socket may take over its last answers.
	farewellTimeout = 3 * time.Second
	// A frame past the request limit gets an error; one this many times larger closes the socket.
	oversizeFactor = 4
	// spareBytes is the size of the frames that are read into memory that is used again.
	spareBytes = 8 << 10
	// closeReasonBytes is what a close frame has room for.
	closeReasonBytes = 123
)

// socket is one connection. Nothing is queued for a client: whoever has a frame for it blocks
// until the client reads. Its timeouts are about the network, so they run on the machine's clock.
type socket struct {
	door   *Door
	limits *core.Limits
	conn   *websocket.Conn
	ctx    context.Context
	cancel context.CancelCauseFunc
	// client is the socket as the memory budget knows it.
	client *memory.Client
	// heard is set by each frame, and cleared by the watch for silence.
	heard atomic.Bool
	// caller is nil until the socket has shown a token.
	caller atomic.Pointer[access.Caller]
	// authFailure is how the last "auth" has ended.
	authFailure atomic.Pointer[error]

	// intake guards the pipeline's input against its closing.
	intake   sync.Mutex
	closed   bool
	pipeline *gateway.Pipeline
	// unanswered keeps a client that sends without reading from filling the whole server's intake.
	unanswered *semaphore.Weighted

	// paced belongs to the read loop.
	paced pacedReader

	// writing guards overdue, which ends a write that takes too long.
	writing sync.Mutex
	overdue *time.Timer
	// idle fires once nothing has been written for idleAfter.
	idle      *time.Timer
	idleAfter time.Duration

	mu            sync.Mutex
	subscriptions map[api.Ref]*subscription
	pumps         sync.WaitGroup
}

func (d *Door) newSocket(ctx context.Context, conn *websocket.Conn) *socket {
	s := &socket{door: d, limits: d.gateway.Limits(), conn: conn, subscriptions: map[api.Ref]*subscription{}}
	// Closing waits for the write that it interrupts.
	ctx, s.client = d.gateway.Load.Memory.Connect(ctx, core.UnreadBytes, func() { go s.cutOff() })
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	s.pipeline = gateway.NewPipeline(s.ctx, core.SocketRequests, core.SocketCalls)
	s.unanswered = semaphore.NewWeighted(int64(max(core.SocketBytes, s.limits.RequestBytes)))
	return s
}

func (s *socket) run(caller *access.Caller, wire *http.ResponseController) {
	defer s.client.Close()
	if caller != nil {
		s.adopt(caller)
	}
	s.startKeepAlive(s.door.keepAlive)
	defer s.idle.Stop()
	go func() {
		defer s.cancel(nil)
		s.readLoop()
	}()
	s.watch()
	cutOff := time.AfterFunc(farewellTimeout, s.cutOff)
	defer cutOff.Stop()
	s.intake.Lock()
	s.closed = true
	s.intake.Unlock()
	s.pipeline.Close()
	s.pumps.Wait()
	status, cause := websocket.StatusGoingAway, context.Cause(s.ctx)
	if errors.Is(cause, core.Unauthorized) {
		status = websocket.StatusPolicyViolation
	}
	// Once Close has begun, cutOff does nothing, and the library waits without a timeout for the rest of a frame.
	_ = wire.SetReadDeadline(time.Now().Add(farewellTimeout))
	_ = s.conn.Close(status, core.Shorten(cause.Error(), closeReasonBytes)) // unless the client went first
}

// cutOff ends the read loop, and so everything else.
func (s *socket) cutOff() { _ = s.conn.CloseNow() }

// adopt ties the socket's life to that of its caller's token.
func (s *socket) adopt(caller *access.Caller) {
	s.caller.Store(caller)
	stop := context.AfterFunc(caller.Life(), func() { s.cancel(context.Cause(caller.Life())) })
	context.AfterFunc(s.ctx, func() { stop() })
}

// watch returns when the socket is to end. It ends one that shows no token, or is silent and answers no ping.
func (s *socket) watch() {
	timer := time.NewTimer(s.limits.StallTimeout())
	defer timer.Stop()
	for s.heard.Store(true); ; timer.Reset(s.limits.ClientTimeout) {
		select {
		case <-s.ctx.Done():
			return
		case <-timer.C:
		}
		if s.caller.Load() == nil {
			late := core.Errorf(core.Unauthorized, `no token was shown in time; begin with {"ref":0,"op":"auth","token":"..."}`)
			s.cancel(s.withoutCaller(late))
		} else if !s.heard.Swap(false) {
			s.ping()
		}
	}
}

// ping leaves a client that is slow over a frame to that write's timeout: the library gives a ping only 5 seconds to be sent.
func (s *socket) ping() {
	if !s.writing.TryLock() {
		return
	}
	s.writing.Unlock()
	expired := make(chan bool, 1)
	// Ending a write through the socket's context would close it before the last answers.
	go func() {
		patience, cancel := context.WithTimeout(context.Background(), s.limits.ClientTimeout)
		defer cancel()
		expired <- s.conn.Ping(patience) != nil && patience.Err() != nil
	}()
	select {
	case <-s.ctx.Done():
	case unanswered := <-expired:
		if unanswered && !s.heard.Load() {
			s.cancel(core.Errorf(core.Unavailable, "a ping went unanswered; keep reading from the socket"))
		}
	}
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
		if !s.take(reader) {
			return
		}
	}
}

// take reads and starts one request, and reports whether more can come. A request keeps none of its frame's memory.
func (s *socket) take(reader io.Reader) bool {
	spare := s.door.frames.Get().(*[spareBytes]byte)
	defer s.door.frames.Put(spare)
	f := &frame{socket: s, claim: s.door.gateway.Load.Requests.ClaimFor(s.door.gateway.Token(s.caller.Load()))}
	if f.read(spare[:], reader) != nil || s.unanswered.Acquire(s.ctx, f.weight) != nil {
		f.claim.Release()
		return false
	}
	s.intake.Lock()
	defer s.intake.Unlock()
	if s.closed {
		f.release()
	} else {
		s.handle(f)
	}
	return true
}

// lockWriting accounts for the messages that an answer keeps in memory while it waits behind another.
func (s *socket) lockWriting(answer any) {
	if s.writing.TryLock() {
		return
	}
	answers, bytes := s.door.gateway.Load.Answers, load.SizeOf(answer)
	answers.CountUnsent(bytes)
	s.writing.Lock()
	answers.CountUnsent(-bytes)
}

// send encodes only once it may write. answer is what encode will write.
func (s *socket) send(answer any, encode func(dst []byte) []byte) {
	s.lockWriting(answer)
	defer s.writing.Unlock()
	sending := s.door.gateway.Load.Answers.Reserve(s.client, load.JSONSize(answer), 0)
	defer sending.End()
	buffer := s.door.buffers.Get()
	defer s.door.buffers.Put(buffer)
	*buffer = encode(sending.Grow(*buffer))
	if err := s.write(sending, *buffer); err != nil {
		s.cutOff()
		return
	}
	s.idle.Reset(s.idleAfter)
}

func (s *socket) write(sending *load.Sending, data []byte) error {
	// A timer that is used again costs a fraction of a context with a deadline.
	if s.overdue == nil {
		s.overdue = time.AfterFunc(s.limits.ClientTimeout, s.cutOff)
	} else {
		s.overdue.Reset(s.limits.ClientTimeout)
	}
	defer s.overdue.Stop()
	s.client.BeginWrite()
	defer s.client.EndWrite()
	ctx := context.Background()
	if len(data) <= core.DeliveryBytes || sending == nil {
		return s.conn.Write(ctx, websocket.MessageText, data)
	}
	w, err := s.conn.Writer(ctx, websocket.MessageText)
	if err != nil {
		return err
	}
	return errors.Join(sending.Write(w, data), w.Close())
}

// reply answers the request that has that ref.
func (s *socket) reply(ref api.Ref, answer any, err error) {
	s.door.gateway.Counters.CountFailure(monitor.WebSocket, err)
	if err != nil {
		answer = nil
	}
	s.send(answer, func(dst []byte) []byte {
		if err == nil {
			var out []byte
			if out, err = api.AppendJSON(append(append(append(dst, `{"ref":`...), ref...), `,"result":`...), answer); err == nil {
				return append(out, '}')
			}
		}
		return appendFailure(dst, "ref", ref, err)
	})
}

// appendFailure writes {"ref":1,"error":{...}}, or the same with "sub".
func appendFailure(dst []byte, name string, ref api.Ref, err error) []byte {
	dst = append(append(append(append(dst, `{"`...), name...), `":`...), ref...)
	opening := len(dst)
	dst = api.AppendError(dst, err)
	dst[opening] = ','
	return dst
}
