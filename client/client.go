package client

import (
	"crypto/tls"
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
	token     string
	tls       *tls.Config
}

// Option changes how [New] makes a client.
type Option func(*Client)

// WithTransport sends requests through transport in place of the client's own connection pool.
func WithTransport(transport http.RoundTripper) Option {
	return func(c *Client) { c.transport = transport }
}

// WithToken shows the server a token's secret with every request.
func WithToken(secret string) Option { return func(c *Client) { c.token = secret } }

// WithTLS sets how the client's own connection pool checks an https server, such as which authorities it trusts.
func WithTLS(config *tls.Config) Option { return func(c *Client) { c.tls = config } }

// New returns a client of the server at a URL or a HOST:PORT. It connects at its first call.
func New(server string, options ...Option) (*Client, error) {
	address := server
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	if strings.ContainsAny(address, "@?#") {
		// Such parts tend to hold a secret, so the address is not repeated.
		return nil, core.Errorf(Invalid, "a server's HTTP address has no user, query or fragment; write it as %s, and give a token on its own", DefaultServer)
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" {
		return nil, core.Errorf(Invalid, "%s is not a server's HTTP address; write it as %s", core.Quote(server), DefaultServer)
	}
	c := &Client{server: strings.TrimRight(parsed.String(), "/")}
	for _, option := range options {
		option(c)
	}
	if err := core.CheckSecret(c.token); err != nil {
		return nil, err
	}
	if c.transport == nil {
		c.transport = newTransport(c.tls)
	}
	return c, nil
}

// send is the way out for every request.
func (c *Client) send(request *http.Request) (*http.Response, error) {
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, c.unreachable(err)
	}
	return response, nil
}

func newTransport(secure *tls.Config) *http.Transport {
	return &http.Transport{
		TLSClientConfig:     secure,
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
