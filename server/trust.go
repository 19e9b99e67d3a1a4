package server

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/tandem-mq/tandem/internal/pemfile"
)

// trustInterval is how often a node reads its file of trusted certificates. It also reads it whenever it dials a
// peer.
const trustInterval = 5 * time.Second

// trust holds the certificates that a node checks its peers against. It adds whatever appears in its file, and
// forgets nothing while the node runs, so a node whose certificate was renewed can still dial those that have an old
// one.
type trust struct {
	file string
	// ips are the hosts of the peers that are given by IP address.
	ips    []string
	logger *slog.Logger

	mu    sync.Mutex
	roots *x509.CertPool
	// lastError is the last error that was logged, so that it is not logged again.
	lastError string
}

func (c *Cluster) loadTrust(config Config) (*trust, error) {
	t := &trust{file: c.CA, logger: config.Logger, roots: x509.NewCertPool()}
	flag := "--cluster-ca"
	if c.CA == "" {
		t.file = config.TLSCert
		flag = "--tls-cert"
		if system, err := x509.SystemCertPool(); err == nil {
			t.roots = system
		}
	}

	for _, peer := range c.Peers {
		host, _, _ := net.SplitHostPort(peer) // the addresses have been checked
		if net.ParseIP(host) != nil {
			t.ips = append(t.ips, host)
		}
	}

	if err := pemfile.AddCertificates(t.roots, t.file); err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return t, nil
}

// refresh reads the file again. The caller holds mu.
func (t *trust) refresh() {
	err := pemfile.AddCertificates(t.roots, t.file)
	if err == nil {
		t.lastError = ""
	} else if err.Error() != t.lastError {
		t.lastError = err.Error()
		t.logger.Warn("the certificates that peers are checked against cannot be loaded; "+
			"those from before stay in use", "error", err)
	}
}

// watch reads the file at intervals until stop is called. Reading it only at each handshake would not do: a route
// lasts for months, and a certificate that came and went in between may be the one that a peer still has.
func (t *trust) watch(interval time.Duration) (stop func()) {
	stopped := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		for {
			select {
			case <-stopped:
				return
			case <-time.After(interval):
			}
			t.mu.Lock()
			t.refresh()
			t.mu.Unlock()
		}
	})
	return func() {
		close(stopped)
		watching.Wait()
	}
}

// routeConfig returns the TLS configuration for routes, the connections between nodes, where a node is both client
// and server. Only the dialled end shows a certificate; the dialling end proves itself with the cluster's secret.
func (t *trust) routeConfig(secure *tls.Config) *tls.Config {
	routes := secure.Clone()
	routes.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return secure, nil }
	// The built-in check cannot change its roots, so verify takes its place. Reloading the NATS server's
	// options would change them, but also drops the tokens' accounts and has every client admitted anew.
	routes.InsecureSkipVerify = true
	routes.VerifyConnection = t.verify
	return routes
}

// verify checks the certificate of a peer that this node has dialled.
func (t *trust) verify(state tls.ConnectionState) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refresh()

	leaf := state.PeerCertificates[0]
	intermediates := x509.NewCertPool()
	for _, cert := range state.PeerCertificates[1:] {
		intermediates.AddCert(cert)
	}
	if _, err := leaf.Verify(x509.VerifyOptions{Roots: t.roots, Intermediates: intermediates}); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
	}

	if state.ServerName != "" {
		return leaf.VerifyHostname(state.ServerName)
	}
	// A handshake does not tell which IP address was dialled. All peers have the same rights, so any one's will do.
	if !slices.ContainsFunc(t.ips, func(ip string) bool { return leaf.VerifyHostname(ip) == nil }) {
		return errors.New("the certificate of a peer that was dialled by IP address names no IP address in --peers; " +
			"have it issued for that one")
	}
	return nil
}
