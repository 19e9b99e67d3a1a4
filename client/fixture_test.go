package client_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/server"
	"github.com/tandem-mq/tandem/server/servertest"
)

// testTimeout bounds a wait, and is reached only if a test fails.
const testTimeout = 30 * time.Second

// fixture is a real server with an empty log and an empty queue.
type fixture struct {
	*testing.T
	ctx    context.Context
	server *servertest.Server
	client *client.Client
	log    *client.Log
	queue  *client.Queue
}

func start(t *testing.T, options ...func(*server.Config)) *fixture {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	f := &fixture{T: t, ctx: ctx, server: servertest.Start(t, options...)}
	f.client = f.connect(f.server.HTTPURL())
	f.log, f.queue = f.client.Log("orders"), f.client.Queue("jobs")
	must(f.log.Put(ctx, client.LogSettings{}))
	must(f.queue.Put(ctx, client.QueueSettings{}))
	return f
}

func (f *fixture) connect(address string) *client.Client {
	c := must(client.New(address))
	f.Cleanup(c.Close)
	return c
}

// through returns a client whose requests pass a proxy. intercept may forward each one, or not.
func (f *fixture) through(intercept func(w http.ResponseWriter, r *http.Request, forward http.Handler)) *client.Client {
	forward := httputil.NewSingleHostReverseProxy(must(url.Parse(f.server.HTTPURL())))
	forward.Transport = &http.Transport{DisableKeepAlives: true}
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) {
		w.WriteHeader(http.StatusBadGateway)
	}
	handle := func(w http.ResponseWriter, r *http.Request) { intercept(w, r, forward) }
	proxy := httptest.NewServer(http.HandlerFunc(handle))
	f.Cleanup(proxy.Close)
	return f.connect(proxy.URL)
}

// loseAnswer lets the server act, then cuts the connection.
func loseAnswer(r *http.Request, forward http.Handler) {
	forward.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// losingFirst returns a client that gets no answer to its first call whose path ends in that word.
func (f *fixture) losingFirst(word string) *client.Client {
	var lost atomic.Bool
	f.Cleanup(func() {
		if !lost.Load() {
			f.Errorf("there was no call to %s", word)
		}
	})
	return f.through(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if path.Base(r.URL.Path) == word && !lost.Swap(true) {
			loseAnswer(r, forward)
		}
		forward.ServeHTTP(w, r)
	})
}

// watching returns a client, and a function that waits for a call whose path ends in that word and which began after it
// was called.
func (f *fixture) watching(word string) (*client.Client, func()) {
	called := make(chan struct{})
	proxied := f.through(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		forward.ServeHTTP(w, r)
		if path.Base(r.URL.Path) == word {
			signal(called)
		}
	})
	return proxied, func() {
		// One may be under way, and the third shows that the loop has read the second's answer.
		for range 3 {
			await(f, called)
		}
	}
}

func refuse(w http.ResponseWriter, r *http.Request, kind client.ErrorKind) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.WriteHeader(kind.Code())
	_, _ = io.WriteString(w, `{"error":{"kind":"`+string(kind)+`","description":"not now"}}`)
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func text(body string) *client.Message { return &client.Message{Kind: client.Text, Body: []byte(body)} }

func numbers(from, to int) (all []string) {
	for i := from; i < to; i++ {
		all = append(all, strconv.Itoa(i))
	}
	return all
}

func bodies(messages *client.Messages) (all []string) {
	for delivery := range messages.All {
		all = append(all, string(delivery.Body))
	}
	return all
}

func (f *fixture) publish(target client.Target, all ...string) {
	var batch client.Batch
	for _, body := range all {
		batch.Add(text(body))
	}
	must(target.PublishBatch(f.ctx, &batch))
}

// stored returns the bodies in the log.
func (f *fixture) stored() (all []string) {
	must(f.log.Follow(f.ctx, client.FollowOptions{Drain: true}, func(_ context.Context, page *client.Page) error {
		all = append(all, bodies(&page.Messages)...)
		return nil
	}))
	return all
}

func (f *fixture) wantSame(got, want []string) {
	f.Helper()
	if !slices.Equal(got, want) {
		f.Fatalf("got %d bodies %.12q, want %d %.12q",
			len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
}

func (f *fixture) wantKind(err, kind error) {
	f.Helper()
	if !errors.Is(err, kind) {
		f.Fatalf("got error %v, want %v", err, kind)
	}
}

func (f *fixture) wantQueue(ready, leased, delayed int64) {
	f.Helper()
	if s := must(f.queue.Get(f.ctx)).Stats; s.Ready != ready || s.Leased != leased || s.Delayed != delayed {
		f.Fatalf("the queue has %+v, want %d ready, %d leased, %d delayed", s, ready, leased, delayed)
	}
}

func await[T any](f *fixture, events <-chan T) (event T) {
	f.Helper()
	select {
	case event = <-events:
	case <-f.ctx.Done():
		f.Fatal("nothing happened in time")
	}
	return event
}

// signal never blocks, so a late event cannot hang a proxy or a loop.
func signal(events chan<- struct{}) {
	select {
	case events <- struct{}{}:
	default:
	}
}

func background(run func() error) <-chan error {
	ended := make(chan error, 1)
	go func() { ended <- run() }()
	return ended
}
