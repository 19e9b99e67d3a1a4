package client

import (
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/tandem-mq/tandem/core"
)

// DefaultServer is where a server started without flags listens.
const DefaultServer = "http://127.0.0.1:4280"

// Client talks to one server. It is safe for concurrent use; make one and share it.
type Client struct {
	server    string
	transport http.RoundTripper
}

// Option changes how [New] makes a client.
type Option func(*Client)

// WithTransport sends requests through transport in place of the client's own connection pool.
func WithTransport(transport http.RoundTripper) Option {
	return func(c *Client) { c.transport = transport }
}

// New returns a client of the server at a URL or a HOST:PORT. It connects at its first call.
func New(server string, options ...Option) (*Client, error) {
	address := server
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" ||
		parsed.User != nil || strings.ContainsAny(address, "?#") {
		return nil, core.Errorf(Invalid, "%s is not a server's HTTP address; write it as %s", core.Quote(server), DefaultServer)
	}
	c := &Client{server: strings.TrimRight(parsed.String(), "/"), transport: newTransport()}
	for _, option := range options {
		option(c)
	}
	return c, nil
}

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSHandshakeTimeout: dialTimeout,
		MaxIdleConnsPerHost: idleConnections,
		IdleConnTimeout:     idleTimeout,
		WriteBufferSize:     writeBufferBytes,
		DisableCompression:  true,
	}
}

// Server is the server's URL.
func (c *Client) Server() string { return c.server }

// Close closes the idle connections. Close producers and end loops first.
func (c *Client) Close() {
	if pool, ok := c.transport.(interface{ CloseIdleConnections() }); ok {
		pool.CloseIdleConnections()
	}
}
