package server

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/tandem-mq/tandem/internal/pemfile"
)

// certificate is the server's TLS certificate. It is loaded again when its files change, so that a renewal needs no
// restart.
type certificate struct {
	// files are the certificate and the key.
	files  [2]string
	logger *slog.Logger

	mu       sync.Mutex
	modified [2]time.Time
	current  *tls.Certificate
}

// tlsConfig returns nil for a server without TLS.
func (c Config) tlsConfig() (*tls.Config, error) {
	if c.TLSCert == "" {
		return nil, nil
	}
	cert := &certificate{files: [2]string{c.TLSCert, c.TLSKey}, logger: c.Logger}
	if err := cert.refresh(); err != nil {
		return nil, fmt.Errorf("cannot load the TLS certificate from --tls-cert and --tls-key: %w", err)
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: cert.get}, nil
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refresh(); err != nil {
		c.logger.Warn("the TLS files have changed but cannot be loaded; the certificate from before stays in use",
			"error", err)
	}
	return c.current, nil
}

// refresh loads the files if either has changed. A failed load is not tried again until the next change.
func (c *certificate) refresh() error {
	var modified [2]time.Time
	for i, file := range c.files {
		if info, err := os.Stat(file); err == nil {
			modified[i] = info.ModTime()
		}
	}
	if modified == c.modified && c.current != nil {
		return nil
	}

	c.modified = modified
	pair, err := pemfile.KeyPair(c.files[0], c.files[1])
	if err == nil {
		c.current = &pair
	}
	return err
}
