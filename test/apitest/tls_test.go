package apitest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/nats-io/nats.go"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/server"
)

// writeCertificate makes a new self-signed one, and returns how to trust it.
func writeCertificate(t *testing.T, certFile, keyFile string, modified time.Time) *tls.Config {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyBytes, keyErr := x509.MarshalPKCS8PrivateKey(key)
	certText, roots := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), x509.NewCertPool()
	if err = errors.Join(
		err,
		certErr,
		keyErr,
		os.WriteFile(certFile, certText, 0o600),
		os.Chtimes(certFile, modified, modified),
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyBytes}), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	roots.AppendCertsFromPEM(certText)
	return &tls.Config{RootCAs: roots}
}

func TestEveryProtocolSpeaksTLSAndFollowsARenewal(t *testing.T) {
	t.Parallel()
	certFile, keyFile := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	first := writeCertificate(t, certFile, keyFile, time.Unix(1, 0))
	w := start(t, withToken, func(config *server.Config) { config.TLSCert, config.TLSKey = certFile, keyFile })
	whoAmI := func(address string, trust *tls.Config) error {
		c, err := client.New(address, client.WithToken(adminSecret), client.WithTLS(trust))
		w.must(err)
		defer c.Close()
		_, err = c.Self(t.Context())
		return err
	}
	everyProtocol := func(trust *tls.Config) {
		w.must(whoAmI(w.server.HTTPURL(), trust))
		w.request(w.nats(nats.Token(adminSecret), nats.Secure(trust)), "tandem.tokens.self", "", nil).ok()
		//nolint:bodyclose // the library closes it
		conn, _, err := websocket.Dial(t.Context(), w.server.HTTPURL()+"/v1/ws",
			&websocket.DialOptions{HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: trust}}})
		w.must(err)
		w.must(conn.Close(websocket.StatusNormalClosure, ""))
	}
	everyProtocol(first)
	if err := whoAmI(strings.Replace(w.server.HTTPURL(), "https", "http", 1), nil); err == nil {
		t.Error("plain HTTP is served")
	}
	said := w.isCutOff(w.wire(w.server.NATSURL(), "CONNECT {\"auth_token\":\""+adminSecret+"\"}\r\nPING\r\n"))
	if strings.Contains(said, "PONG") {
		t.Error("plain NATS is served")
	}

	w.must(os.WriteFile(certFile, []byte("half a renewal"), 0o600))
	everyProtocol(first)
	everyProtocol(writeCertificate(t, certFile, keyFile, time.Unix(2, 0)))
	err := whoAmI(w.server.HTTPURL(), first)
	if !errors.Is(err, client.Invalid) || !strings.Contains(err.Error(), "not trusted") {
		t.Errorf("trusting only the old certificate: %v", err)
	}
}
