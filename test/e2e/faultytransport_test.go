package e2e

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tandem-mq/tandem/client"
)

// faultyTransport carries calls to wherever the servers now listen. Until it is
// calm, it drops some answers, and kills some callers as their answer arrives.
type faultyTransport struct {
	t               *testing.T
	pool            http.Transport
	urls            atomic.Pointer[[]string]
	calm            atomic.Bool
	dropped, deaths atomic.Int64
}

func newFaultyTransport(t *testing.T) *faultyTransport {
	const callers = 8
	line := &faultyTransport{t: t, pool: http.Transport{MaxIdleConnsPerHost: callers}}
	t.Cleanup(line.pool.CloseIdleConnections)
	return line
}

// connect takes no URL while there is no server, whose port may be another's by then.
func (l *faultyTransport) connect(urls ...string) { l.urls.Store(&urls) }

// client is for one goroutine.
func (l *faultyTransport) client(random *rand.Rand, kill func()) *client.Client {
	tandem, err := client.New("tandem.invalid", client.WithTransport(&faultyCaller{l, random, kill, random.Uint()}))
	if err != nil {
		l.t.Error(err)
	}
	return tandem
}

type faultyCaller struct {
	line   *faultyTransport
	random *rand.Rand
	kill   func()
	// choice picks the server, and moves on after each call that fails.
	choice uint
}

func (c *faultyCaller) RoundTrip(request *http.Request) (*http.Response, error) {
	const faultsInAHundred, killsInAHundred = 10, 4
	urls := *c.line.urls.Load()
	if len(urls) == 0 {
		return nil, errors.New("the server is down")
	}
	request = request.Clone(request.Context())
	request.URL.Host = strings.TrimPrefix(urls[c.choice%uint(len(urls))], "http://")
	request.Host = request.URL.Host
	response, err := c.line.pool.RoundTrip(request)
	if err != nil || response.StatusCode >= http.StatusInternalServerError {
		c.choice++
	}
	luck := c.random.IntN(100)
	if err != nil || luck >= faultsInAHundred || c.line.calm.Load() {
		return response, err
	}
	if luck < killsInAHundred {
		c.kill()
	}
	c.line.dropped.Add(1)
	return nil, errors.Join(errors.New("the answer was dropped"), response.Body.Close())
}
