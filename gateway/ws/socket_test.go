package ws

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/coder/websocket"

	"github.com/tandem-mq/tandem/core"
)

func TestAClientThatIsSlowOverAFrameIsNotTakenForSilent(t *testing.T) {
	accepted := make(chan *websocket.Conn, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _ := websocket.Accept(w, r, nil)
		accepted <- conn
	}))
	defer server.Close()
	client, _, err := websocket.Dial(t.Context(), server.URL, nil) //nolint:bodyclose // the library closes it
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = client.CloseNow() }()
	s := &socket{limits: new(core.DefaultLimits()), conn: <-accepted}
	s.ctx, s.cancel = context.WithCancelCause(t.Context())

	s.writing.Lock()
	go func() { _ = s.write(nil, make([]byte, 32<<20)) }()
	if _, _, err := client.Reader(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.ping()
	if s.ctx.Err() != nil {
		t.Errorf("the socket was ended long before its write's timeout: %v", context.Cause(s.ctx))
	}
}
