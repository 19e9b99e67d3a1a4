package ws

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/coder/websocket"
)

func TestAnIdleSocketIsPingedAgainAndAgainWhetherOrNotItAnswers(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			t.Error(err)
			return
		}
		s := &socket{conn: conn, ctx: conn.CloseRead(t.Context())}
		s.startKeepAlive(5 * time.Millisecond)
	}))
	defer server.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	pings := 0
	ignore := func(context.Context, []byte) (answer bool) {
		pings++
		if pings == 3 {
			cancel()
		}
		return false
	}
	options := &websocket.DialOptions{OnPingReceived: ignore}
	client, _, err := websocket.Dial(ctx, server.URL, options) //nolint:bodyclose // the library closes it
	if err != nil {
		t.Fatal(err)
	}
	_, _, err = client.Read(ctx)
	if pings < 3 {
		t.Errorf("%d pings came, and then: %v", pings, err)
	}
}
