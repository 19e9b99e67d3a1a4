package clients

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/server"
	"github.com/tandem-mq/tandem/server/servertest"
)

// endpoint is what a client is told of the server. Token and CAFile are both set, or neither.
type endpoint struct {
	Address string `json:"address"`
	Token   string `json:"token,omitempty"`
	CAFile  string `json:"caFile,omitempty"`
}

// rig is a server for one test.
type rig struct {
	endpoint
	t *testing.T
	// ctx ends long after any test should have, so that one that hangs says where.
	ctx    context.Context
	server *servertest.Server
	// trust is nil without TLS.
	trust *tls.Config
}

// start starts a server. A secure one needs a token and TLS.
func start(t *testing.T, isSecure bool) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	r := &rig{t: t, ctx: ctx}
	if isSecure {
		r.Token = "the-secret-of-the-admin"
		r.writeCertificate()
	}
	r.server = servertest.Start(t, func(config *server.Config) {
		config.Kafka = "127.0.0.1:0"
		config.Token = r.Token
		config.TLSCert, config.TLSKey = r.CAFile, r.CAFile
	})
	r.Address = r.server.KafkaAddress()
	return r
}

// writeCertificate makes a self-signed one, with its key in the same file.
func (r *rig) writeCertificate() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	r.must(err)
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "Tandem"},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	r.must(err)
	keyBytes, err := x509.MarshalPKCS8PrivateKey(key)
	r.must(err)
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	text = append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyBytes})...)
	r.CAFile = filepath.Join(r.t.TempDir(), "server.pem")
	r.must(os.WriteFile(r.CAFile, text, 0o600))
	r.trust = &tls.Config{RootCAs: x509.NewCertPool()}
	r.trust.RootCAs.AppendCertsFromPEM(text)
}

// rest makes a call that must succeed, and decodes its response.
func (r *rig) rest(method, path string, body, response any) {
	r.t.Helper()
	var content io.Reader
	if body != nil {
		content = bytes.NewReader(r.encode(body))
	}
	request, err := http.NewRequestWithContext(r.ctx, method, r.server.HTTPURL()+path, content)
	r.must(err)
	request.Header.Set("Content-Type", "application/json")
	if r.Token != "" {
		request.Header.Set("Authorization", "Bearer "+r.Token)
	}
	transport := &http.Transport{TLSClientConfig: r.trust, DisableKeepAlives: true}
	answer, err := transport.RoundTrip(request)
	r.must(err)
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	r.must(err)
	if answer.StatusCode >= http.StatusMultipleChoices {
		r.t.Fatalf("%s %s: %s: %s", method, path, answer.Status, text)
	}
	r.must(json.Unmarshal(text, response))
}

// run runs a program that must succeed, and returns its output. Its warnings go to the test's log.
func (r *rig) run(input []byte, program string, args ...string) []byte {
	r.t.Helper()
	cmd := exec.CommandContext(r.ctx, program, args...)
	// The user's own settings, such as kcat.conf, must not reach the client.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.t.TempDir()}
	cmd.Stdin = bytes.NewReader(input)
	cmd.Stderr = r.t.Output()
	output, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return output
}

func (r *rig) encode(value any) []byte {
	r.t.Helper()
	text, err := json.Marshal(value)
	r.must(err)
	return text
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// require ends the test unless a command, which tries a client, succeeds.
func require(t *testing.T, cure, program string, args ...string) {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	if err == nil {
		return
	}
	end := t.Skipf
	if os.Getenv("TANDEM_TEST_CLIENTS") == "required" {
		end = t.Fatalf
	}
	end("the client is missing; %s: %v\n%s", cure, err, output)
}
