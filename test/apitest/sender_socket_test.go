package apitest

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"
)

// unreadFrames is how many frames a test may leave unread before its socket stops reading.
const unreadFrames = 4096

// socket is a WebSocket whose frames a test reads one by one.
type socket struct {
	*world
	conn   *websocket.Conn
	frames chan string
	// ended is why frames was closed.
	ended error
}

// connect opens a WebSocket that nothing reads from.
func (w *world) connect(header http.Header) (*websocket.Conn, error) {
	//nolint:bodyclose // the library closes it
	conn, _, err := websocket.Dial(w.Context(), w.server.HTTPURL()+"/v1/ws",
		&websocket.DialOptions{HTTPClient: w.httpClient(), HTTPHeader: header})
	if err == nil {
		conn.SetReadLimit(-1)
		w.hangUps = append(w.hangUps, func() { _ = conn.CloseNow() })
	}
	return conn, err
}

func (w *world) socket() *socket {
	w.Helper()
	conn, err := w.connect(nil)
	w.must(err)
	s := &socket{world: w, conn: conn, frames: make(chan string, unreadFrames)}
	go func() {
		defer close(s.frames)
		for s.ended == nil {
			var frame []byte
			_, frame, s.ended = conn.Read(context.Background())
			if s.ended == nil {
				select {
				case s.frames <- string(frame):
				case <-w.Context().Done():
					return
				}
			}
		}
	}()
	return s
}

func (s *socket) send(frame string) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), maxWait)
	defer cancel()
	s.must(s.conn.Write(ctx, websocket.MessageText, []byte(frame)))
}

// nextOrEnd returns the next whole frame, unless the socket has ended.
func (s *socket) nextOrEnd() (reply, bool) {
	s.Helper()
	select {
	case frame, open := <-s.frames:
		return reply{t: s.T, json: frame}, open
	case <-time.After(maxWait):
		s.Fatal("gave up waiting for a frame")
		return reply{}, false
	}
}

func (s *socket) next() reply {
	s.Helper()
	frame, open := s.nextOrEnd()
	if !open {
		s.Fatalf("the socket has ended: %v", s.ended)
	}
	return frame
}

// ask sends a frame and returns the next one.
func (s *socket) ask(frame string) reply {
	s.Helper()
	s.send(frame)
	return s.next()
}

func (w *world) socketSender(secret string) sender {
	s, answers, sent := w.socket(), map[string]reply{}, 0
	if secret != "" {
		s.ask(with(`{"ref":0,"op":"auth"}`, "token", quoted(secret)))
	}
	return func(op, name, body string) func() reply {
		w.Helper()
		if strings.HasSuffix(op, ".publish") {
			body = with("", "message", body)
		}
		if name != "" {
			body = with(body, "name", quoted(name))
		}
		sent++
		ref := fmt.Sprint(sent)
		s.send(with(with(body, "op", quoted(op)), "ref", ref))
		return func() reply {
			w.Helper()
			for answers[ref].t == nil {
				frame := s.next()
				answers[frame.at("ref").Raw] = frame
			}
			answer := answers[ref]
			delete(answers, ref)
			if !answer.failed() {
				answer.json = answer.at("result").Raw
			}
			return answer
		}
	}
}
