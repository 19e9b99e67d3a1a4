package client

import (
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"github.com/tandem-mq/tandem/core"
)

// DefaultServer is where a server started without flags listens.
const DefaultServer = "http://127.0.0.1:4280"

// Client talks to one server, or to the nodes of one cluster. It is safe for concurrent use; make one and share it.
type Client struct {
	servers []string
	// nodes is nil if there is one address.
	nodes *nodes
	// failoverTimeout is set by WithPatience.
	failoverTimeout time.Duration
	transport       http.RoundTripper
	token           string
	tls             *tls.Config
}

// Option changes how [New] makes a client.
type Option func(*Client)

// WithTransport sends requests through transport in place of the client's own connection pool.
func WithTransport(transport http.RoundTripper) Option {
	return func(c *Client) { c.transport = transport }
}

// WithToken sends a token's secret with every request, as a bearer token.
func WithToken(secret string) Option { return func(c *Client) { c.token = secret } }

// WithTLS sets the TLS configuration for https addresses, such as which certificate authorities to trust. It has no
// effect together with [WithTransport].
func WithTLS(config *tls.Config) Option { return func(c *Client) { c.tls = config } }

// WithPatience sets the failover timeout of a client with several addresses: how long a single call, such as
// [Target.Publish], keeps retrying after its first failure. The default is 20 seconds, and 0 turns these retries off.
func WithPatience(patience time.Duration) Option {
	return func(c *Client) { c.failoverTimeout = patience }
}

// New returns a client for the server at a URL or a HOST:PORT. For a cluster, list its nodes with commas between
// them. New makes no connection; the first call does.
func New(server string, options ...Option) (*Client, error) {
	servers, err := parseAddresses(server)
	if err != nil {
		return nil, err
	}
	c := &Client{servers: servers, failoverTimeout: defaultFailoverTimeout}
	for _, option := range options {
		option(c)
	}
	if err := core.CheckSecret(c.token); err != nil {
		return nil, err
	}
	dialFor := dialTimeout
	if len(servers) > 1 {
		c.nodes = newNodes(c)
		dialFor = silenceTimeout
	}
	if c.transport == nil {
		c.transport = newTransport(c.tls, dialFor)
	}
	return c, nil
}

// send adds the token to a request and sends it. Every request goes through here.
func (c *Client) send(server string, request *http.Request) (*http.Response, error) {
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, transportError(server, err)
	}
	return response, nil
}

func newTransport(secure *tls.Config, dialFor time.Duration) *http.Transport {
	return &http.Transport{
		TLSClientConfig:     secure,
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: dialFor}).DialContext,
		TLSHandshakeTimeout: dialTimeout,
		MaxIdleConnsPerHost: idleConnections,
		IdleConnTimeout:     idleTimeout,
		WriteBufferSize:     writeBufferBytes,
		DisableCompression:  true,
	}
}

// Server returns the server's URL. For a cluster, it is that of the node in use.
func (c *Client) Server() string {
	if c.nodes == nil {
		return c.servers[0]
	}
	return c.nodes.inUse()
}

// Close closes the idle connections. Close producers and end loops first.
func (c *Client) Close() {
	if pool, ok := c.transport.(interface{ CloseIdleConnections() }); ok {
		pool.CloseIdleConnections()
	}
}
