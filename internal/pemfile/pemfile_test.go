package pemfile

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func encode(kind string, data []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}))
}

func binaryOf(text string) string {
	block, _ := pem.Decode([]byte(text))
	return string(block.Bytes)
}

func newPair(t *testing.T) (cert, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	certBytes, certErr := x509.CreateCertificate(
		rand.Reader,
		&x509.Certificate{},
		&x509.Certificate{},
		private.Public(),
		private,
	)
	keyBytes, keyErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(err, certErr, keyErr); err != nil {
		t.Fatal(err)
	}
	return encode("CERTIFICATE", certBytes), encode("PRIVATE KEY", keyBytes)
}

func save(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFilesAreReadAsEditorsSaveThem(t *testing.T) {
	cert, key := newPair(t)
	issuer, _ := newPair(t)
	both := x509.NewCertPool()
	both.AppendCertsFromPEM([]byte(cert + issuer))
	for name, resave := range map[string]func(...string) string{
		"as made":            func(parts ...string) string { return strings.Join(parts, "") },
		"with a mark":        func(parts ...string) string { return "\uFEFF" + strings.Join(parts, "") },
		"joined, each a one": func(parts ...string) string { return "\uFEFF" + strings.Join(parts, "\uFEFF") },
		"by PowerShell": func(parts ...string) string {
			lines := strings.ReplaceAll(strings.Join(parts, ""), "\n", "\r\n")
			text, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(lines)
			return text
		},
	} {
		chain := save(t, "cert.pem", resave(cert, issuer))
		if pair, err := KeyPair(chain, save(t, "key.pem", resave(key))); err != nil || len(pair.Certificate) != 2 {
			t.Errorf("%s: a chain of %d, %v", name, len(pair.Certificate), err)
		}
		pool := x509.NewCertPool()
		if err := AddCertificates(pool, chain); err != nil || !pool.Equal(both) {
			t.Errorf("%s: the pool lacks a certificate: %v", name, err)
		}
	}
}

func TestAFileThatCannotBeLoadedIsNamedWithTheCause(t *testing.T) {
	cert, key := newPair(t)
	otherCert, otherKey := newPair(t)
	legacy := strings.Replace(
		encode("RSA PRIVATE KEY", []byte("x")),
		"-\n",
		"-\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n",
		1,
	)
	for _, test := range []struct{ cert, key, want string }{
		{key, cert, "key.pem the certificate; swap them"},
		{cert, otherKey, "key.pem belongs to another certificate"},
		{otherCert + cert, key, "cert.pem is out of order"},
		{cert, encode("ENCRYPTED PRIVATE KEY", []byte("x")), "key.pem is encrypted"},
		{cert, legacy, "key.pem is encrypted"},
		{cert, encode("OPENSSH PRIVATE KEY", []byte("x")), "key.pem has an OpenSSH key"},
		{cert, encode("PRIVATE KEY", []byte("x")), "key.pem is damaged"},
		{cert, encode("PUBLIC KEY", []byte("x")), `key.pem has no private key: it has a "PUBLIC KEY"`},
		{cert, cert, `key.pem has no private key: it has a "CERTIFICATE"`},
		{cert, binaryOf(key), "key.pem has no private key: it is binary; convert DER with: openssl pkey"},
		{cert, "\n", "key.pem has no private key: it is empty"},
		{cert, key[:len(key)/2], "key.pem has no private key: its PEM text is cut off"},
		{cert, strings.ReplaceAll(key, "\n", `\n`), "lost its line breaks"},
		{cert, "PuTTY-User-Key-File-3: ssh-rsa", "key.pem has no private key: it is not PEM"},
		{"", key, "cert.pem has no certificate: it is empty"},
		{binaryOf(cert), key, "cert.pem has no certificate: it is binary; convert DER with: openssl x509"},
		{encode("CERTIFICATE REQUEST", []byte("x")), key, `cert.pem has no certificate: it has a "CERTIFICATE REQUEST"`},
		{encode("TRUSTED CERTIFICATE", []byte(binaryOf(cert))), key, `cert.pem has no certificate: it has a "TRUSTED CERTIFICATE"`},
		{encode("CERTIFICATE", []byte("x")), key, "cert.pem cannot be read"},
	} {
		certPath := save(t, "cert.pem", test.cert)
		_, err := KeyPair(certPath, save(t, "key.pem", test.key))
		if err == nil || !strings.Contains(err.Error(), test.want) ||
			strings.Contains(err.Error(), strings.Split(key, "\n")[1]) {
			t.Errorf("want %q, got %v", test.want, err)
		}
		if !strings.HasPrefix(test.want, "cert.pem") || strings.HasSuffix(test.want, "order") {
			continue
		}
		err = AddCertificates(x509.NewCertPool(), certPath)
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("as an authority: want %q, got %v", test.want, err)
		}
	}
}
