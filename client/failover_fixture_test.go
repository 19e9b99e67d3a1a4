package client_test

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tandem-mq/tandem/client"
)

// fault is how a node treats a request, in place of answering it.
type fault func(r *http.Request, forward func() (*http.Response, error)) (*http.Response, error)

// network is three names, a, b and c, for one real server. It runs on a test's own clock, so waiting costs no time.
type network struct {
	*fixture
	mu     sync.Mutex
	leader string
	faults map[string]fault
	// served names the node of each call that reached the server, apart from the client's own probes.
	served []string
}

func onNetwork(t *testing.T, test func(n *network, c *client.Client), options ...client.Option) {
	outer := start(t)
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		n := &network{fixture: &fixture{T: t, ctx: ctx, server: outer.server}, leader: "a", faults: map[string]fault{}}
		n.client = must(client.New("a,b,c", append(options, client.WithTransport(n))...))
		n.log, n.queue = n.client.Log("orders"), n.client.Queue("jobs")
		// The clock stops with the test, so the last probes must end first.
		defer time.Sleep(time.Minute)
		defer cancel()
		test(n, n.client)
	})
}

// set names the leader, and gives some nodes a fault. A nil fault makes them healthy again.
func (n *network) set(leader string, with fault, nodes ...string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.leader = leader
	for _, name := range nodes {
		n.faults[name] = with
	}
}

func (n *network) RoundTrip(r *http.Request) (*http.Response, error) {
	n.mu.Lock()
	with := n.faults[r.URL.Host]
	n.mu.Unlock()
	if with != nil {
		return with(r, func() (*http.Response, error) { return n.forward(r) })
	}
	return n.forward(r)
}

func isProbe(r *http.Request) bool { return r.URL.Path == "/healthz" || r.URL.Path == "/v1/cluster" }

func (n *network) forward(r *http.Request) (*http.Response, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if isProbe(r) {
		answer := httptest.NewRecorder()
		check(json.NewEncoder(answer).Encode(client.Cluster{Node: r.URL.Host, Leader: n.leader}))
		return answer.Result(), nil
	}
	n.served = append(n.served, r.URL.Host)
	r = r.Clone(r.Context())
	r.URL.Host, r.Host = strings.TrimPrefix(n.server.HTTPURL(), "http://"), ""
	return (&http.Transport{DisableKeepAlives: true}).RoundTrip(r)
}

// wantServed checks which nodes served the calls since it was last used.
func (n *network) wantServed(want ...string) {
	n.Helper()
	n.mu.Lock()
	got := n.served
	n.served = nil
	n.mu.Unlock()
	n.wantSame(got, want)
}

func dead(*http.Request, func() (*http.Response, error)) (*http.Response, error) {
	return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
}

func frozen(r *http.Request, _ func() (*http.Response, error)) (*http.Response, error) {
	<-r.Context().Done()
	return nil, context.Cause(r.Context())
}

func leaderless(r *http.Request, forward func() (*http.Response, error)) (*http.Response, error) {
	if isProbe(r) {
		return forward()
	}
	answer := httptest.NewRecorder()
	refuse(answer, &http.Request{Body: http.NoBody}, client.Unavailable)
	return answer.Result(), nil
}

// slow is a healthy node that takes a minute over each call.
func slow(r *http.Request, forward func() (*http.Response, error)) (*http.Response, error) {
	if !isProbe(r) {
		select {
		case <-time.After(time.Minute):
		case <-r.Context().Done():
			return nil, context.Cause(r.Context())
		}
	}
	return forward()
}

// losing lets the server act on a call whose path ends in that word, and then breaks the connection.
func losing(word string) fault {
	return func(r *http.Request, forward func() (*http.Response, error)) (*http.Response, error) {
		response, err := forward()
		if err != nil || path.Base(r.URL.Path) != word {
			return response, err
		}
		check(response.Body.Close())
		return nil, io.ErrUnexpectedEOF
	}
}
