package kafkatest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/server"
)

const saslAdminSecret = "the-secret-of-the-admin"

func withSASLAdmin(config *server.Config) { config.Token = saslAdminSecret }

// logIn returns the code with which a password is answered.
func (w *wire) logIn(password string) int16 {
	w.r.t.Helper()
	wireAsk[*kmsg.SASLHandshakeResponse](w, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
	message := &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("\x00anybody\x00" + password)}
	return wireAsk[*kmsg.SASLAuthenticateResponse](w, message).ErrorCode
}

func TestBothMechanismsTakeTheTokenAndAnOpenServerTakesAnything(t *testing.T) {
	t.Parallel()
	guarded, open := start(t, withSASLAdmin), start(t)
	for _, secret := range []string{saslAdminSecret, "wrong"} {
		for _, mechanism := range []sasl.Mechanism{
			plain.Auth{User: "anybody", Pass: secret}.AsMechanism(),
			oauth.Auth{Token: secret, Extensions: map[string]string{"tenant": "any"}}.AsMechanism(),
		} {
			open.must(open.kafka(kgo.SASL(mechanism)).Ping(open.ctx))
			err := guarded.kafka(kgo.SASL(mechanism)).Ping(guarded.ctx)
			isRefused := err != nil && strings.Contains(err.Error(), "the token is wrong")
			if secret == saslAdminSecret && err != nil || secret != saslAdminSecret && !isRefused {
				t.Errorf("%s with %q: %v", mechanism.Name(), secret, err)
			}
		}
	}
}

func TestAGuardedServerServesNothingBeforeALogin(t *testing.T) {
	t.Parallel()
	var log serverLog
	r := start(t, withSASLAdmin, log.attach, withWireLimits(func(l *core.Limits) { l.ClientTimeout = 2 * time.Second }))
	silent := r.dialWire()
	for _, listed := range wireAsk[*kmsg.ApiVersionsResponse](silent, &kmsg.ApiVersionsRequest{}).ApiKeys {
		if name := kmsg.NameForKey(listed.ApiKey); name != "ApiVersions" && !strings.HasPrefix(name, "SASL") {
			w := r.dialWire()
			w.sendBytes(append([]byte{0, 0, 1, 0}, seedFrames(listed)[0]...))
			w.expectClosed()
		}
	}
	log.expect(r, "this server needs a token")
	if lines := strings.Count(log.String(), "this server needs a token"); lines > 12 {
		t.Errorf("the log has %d lines about it", lines)
	}

	large := r.dialWire()
	large.sendBytes(withFrameLength(wireFrame(&kmsg.SASLAuthenticateRequest{}, 0), 5000))
	large.expectClosed()

	// What follows a wrong password in the same packet is not served, even if it is the right one.
	guessing := r.dialWire()
	handshake := &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}
	guessing.send(
		handshake, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00\x00wrong")},
		handshake, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00\x00" + saslAdminSecret)},
	)
	wireResponse[*kmsg.SASLHandshakeResponse](guessing)
	got := wireResponse[*kmsg.SASLAuthenticateResponse](guessing)
	if got.ErrorCode != kerr.SaslAuthenticationFailed.Code {
		t.Errorf("a wrong password: %+v", got)
	}
	guessing.expectClosed()

	scram := wireAsk[*kmsg.SASLHandshakeResponse](r.dialWire(), &kmsg.SASLHandshakeRequest{Mechanism: "SCRAM-SHA-256"})
	if scram.ErrorCode != kerr.UnsupportedSaslMechanism.Code || len(scram.SupportedMechanisms) != 2 {
		t.Errorf("SCRAM: %+v", scram)
	}
	early := wireAsk[*kmsg.SASLAuthenticateResponse](r.dialWire(), &kmsg.SASLAuthenticateRequest{})
	if early.ErrorCode != kerr.IllegalSaslState.Code {
		t.Errorf("without a handshake: %+v", early)
	}
	silent.expectClosed()
}

func TestTheFirstHandshakeIsFollowedByABareMessage(t *testing.T) {
	t.Parallel()
	r := start(t, withSASLAdmin)
	logIn := func(password string) *wire {
		w := r.dialWire()
		wireAsk[*kmsg.SASLHandshakeResponse](w, &kmsg.SASLHandshakeRequest{Version: 0, Mechanism: "PLAIN"})
		w.sendBytes(kbin.AppendBytes(nil, []byte("\x00anybody\x00"+password)))
		return w
	}
	logIn("wrong").expectClosed()

	w := logIn(saslAdminSecret)
	if answer := w.readFrame(); len(answer) != 0 {
		t.Fatalf("got %q", answer)
	}
	wireAsk[*kmsg.MetadataResponse](w, &kmsg.MetadataRequest{Version: 1})
}

func TestAConnectionKeepsToItsTokenAndEndsWhenThatIsRevoked(t *testing.T) {
	t.Parallel()
	r := start(t, withSASLAdmin)
	token := r.native().Token("reader")
	created, err := token.Put(r.ctx, client.TokenSettings{Allow: api.Allow{Consume: []string{"orders"}}})
	r.must(err)
	admin, waiting, idle, rising := r.dialWire(), r.dialWire(), r.dialWire(), r.dialWire()
	codes := []int16{
		admin.logIn(saslAdminSecret), idle.logIn(created.Secret), rising.logIn(created.Secret),
		waiting.logIn(created.Secret), waiting.logIn(created.Secret),
	}
	if slices.ContainsFunc(codes, func(code int16) bool { return code != 0 }) {
		t.Fatalf("the logins got %v", codes)
	}
	if code := rising.logIn(saslAdminSecret); code != kerr.SaslAuthenticationFailed.Code {
		t.Errorf("a second login with another token got %d", code)
	}
	rising.expectClosed()

	wireAsk[*kmsg.CreateTopicsResponse](admin, wireCreate("orders"))
	denied := wireAsk[*kmsg.ProduceResponse](waiting, wireProduce("orders", nil)).Topics[0].Partitions[0]
	if denied.ErrorCode != kerr.TopicAuthorizationFailed.Code {
		t.Errorf("a reader's Produce got %+v", denied)
	}
	waiting.send(wireFetch("orders", 0))
	r.awaitGauge("waiting_calls", 1)
	r.must(token.Delete(r.ctx))
	wireResponse[*kmsg.FetchResponse](waiting)
	waiting.expectClosed()
	idle.expectClosed()
	wireAsk[*kmsg.ApiVersionsResponse](admin, &kmsg.ApiVersionsRequest{})
}

// writeLocalhostCertificate makes a new self-signed one with its key in one file, and returns how to trust it.
func writeLocalhostCertificate(t *testing.T, file string, modified time.Time) *tls.Config {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), DNSNames: []string{"localhost"}}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyBytes, keyErr := x509.MarshalPKCS8PrivateKey(key)
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	text = append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyBytes})...)
	err = errors.Join(err, certErr, keyErr, os.WriteFile(file, text, 0o600), os.Chtimes(file, modified, modified))
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(text)
	return &tls.Config{RootCAs: roots}
}

func TestKafkaSpeaksTLSUnderTheNameThatWasAskedForAndFollowsARenewal(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "localhost.pem")
	first := writeLocalhostCertificate(t, file, time.Unix(1, 0))
	var log serverLog
	r := start(t, withSASLAdmin, log.attach, func(config *server.Config) { config.TLSCert, config.TLSKey = file, file })
	produce := func(trust *tls.Config) {
		cl := r.kafka(
			kgo.SeedBrokers(strings.Replace(r.KafkaAddress(), "127.0.0.1", "localhost", 1)), kgo.DialTLSConfig(trust),
			kgo.SASL(plain.Auth{User: "anybody", Pass: saslAdminSecret}.AsMechanism()), kgo.AllowAutoTopicCreation(),
		)
		r.must(cl.ProduceSync(r.ctx, &kgo.Record{Topic: "orders", Value: make([]byte, 100<<10)}).FirstErr())
	}
	produce(first)
	produce(writeLocalhostCertificate(t, file, time.Unix(2, 0)))

	w := r.dialWire()
	w.send(&kmsg.ApiVersionsRequest{})
	w.expectClosed()
	log.expect(r, "the client does not use TLS")
}
