package server

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// issue makes a certificate for a host, which may sign others too. Without an issuer it signs itself.
func issue(t *testing.T, host string, issuer *tls.Certificate, lasts time.Duration) *tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: host},
		NotAfter:              time.Now().Add(lasts),
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	raw, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	leaf, _ := x509.ParseCertificate(raw)
	return &tls.Certificate{Certificate: append([][]byte{raw}, issuer.Certificate...), Leaf: leaf, PrivateKey: key}
}

// trustFixture is a node whose --cluster-ca a test rewrites.
type trustFixture struct {
	*trust
	t   *testing.T
	log strings.Builder
}

func newTrustFixture(t *testing.T, authority *tls.Certificate) *trustFixture {
	n := &trustFixture{t: t, trust: &trust{file: filepath.Join(t.TempDir(), "ca.pem")}}
	n.renew(authority)
	cluster := &Cluster{CA: n.file, Peers: []string{"n1:6222", "10.0.0.2:6222"}}
	var err error
	n.trust, err = cluster.loadTrust(Config{Logger: slog.New(slog.NewTextHandler(&n.log, nil))})
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func (n *trustFixture) renew(authority *tls.Certificate) {
	encoded := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Leaf.Raw})
	if err := os.WriteFile(n.file, encoded, 0o600); err != nil {
		n.t.Fatal(err)
	}
}

// dial shakes hands with a peer on loopback that shows a certificate, as if that were at host.
func (n *trustFixture) dial(host string, shown *tls.Certificate) error {
	config := n.routeConfig(&tls.Config{Certificates: []tls.Certificate{*shown}})
	peer, err := tls.Listen("tcp", "127.0.0.1:0", config)
	if err != nil {
		n.t.Fatal(err)
	}
	defer peer.Close()
	go func() {
		if conn, err := peer.Accept(); err == nil {
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	}()
	dialling := config.Clone()
	dialling.ServerName = host
	conn, err := tls.Dial("tcp", peer.Addr().String(), dialling)
	if err != nil {
		return err
	}
	return conn.Close()
}

func TestAPeerMustShowAGoodCertificateForItsHost(t *testing.T) {
	authority := issue(t, "authority", nil, time.Hour)
	n := newTrustFixture(t, authority)
	for name, test := range map[string]struct {
		host  string
		shown *tls.Certificate
		good  bool
	}{
		"by name":             {"n1", issue(t, "n1", authority, time.Hour), true},
		"by address":          {"10.0.0.2", issue(t, "10.0.0.2", authority, time.Hour), true},
		"through a chain":     {"n1", issue(t, "n1", issue(t, "between", authority, time.Hour), time.Hour), true},
		"for another name":    {"n1", issue(t, "n9", authority, time.Hour), false},
		"for another address": {"10.0.0.2", issue(t, "10.0.0.9", authority, time.Hour), false},
		"for a peer's name":   {"10.0.0.2", issue(t, "n1", authority, time.Hour), false},
		"for a peer's IP":     {"n1", issue(t, "10.0.0.2", authority, time.Hour), false},
		"expired":             {"n1", issue(t, "n1", authority, -time.Hour), false},
		"of a stranger":       {"n1", issue(t, "n1", nil, time.Hour), false},
	} {
		if err := n.dial(test.host, test.shown); (err == nil) != test.good {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestARenewedAuthorityIsTrustedBesideThoseBefore(t *testing.T) {
	first := issue(t, "ca", nil, time.Hour)
	second := issue(t, "ca", nil, time.Hour)
	third := issue(t, "ca", nil, time.Hour)
	n := newTrustFixture(t, first)
	// No peer is dialled while the second is in the file.
	n.renew(second)
	stop := n.watch(time.Millisecond)
	deadline := time.Now().Add(time.Minute)
	for seen := false; !seen && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		n.mu.Lock()
		_, err := second.Leaf.Verify(x509.VerifyOptions{Roots: n.roots})
		n.mu.Unlock()
		seen = err == nil
	}
	stop()
	n.renew(third)
	for i, authority := range []*tls.Certificate{first, second, third} {
		if err := n.dial("n1", issue(t, "n1", authority, time.Hour)); err != nil {
			t.Errorf("authority %d: %v", i+1, err)
		}
	}
	if err := os.WriteFile(n.file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		err := n.dial("n1", issue(t, "n1", third, time.Hour))
		if err != nil || strings.Count(n.log.String(), "it is empty") != 1 {
			t.Errorf("with half a renewal: %v; the log says %s", err, &n.log)
		}
	}
}
