// Package pemfile loads certificates and keys from PEM files, and says what to do about a file that it cannot load.
package pemfile

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tandem-mq/tandem/core"
)

const (
	certificateType = "CERTIFICATE"
	// keyType is also the end of the types that name an algorithm.
	keyType = "PRIVATE KEY"
)

type file struct {
	path string
	text []byte
}

func read(path string) (file, error) {
	data, err := os.ReadFile(path)
	// Files that were joined into a chain may each have brought a byte-order mark.
	text := bytes.ReplaceAll(core.ToUTF8(data), []byte("\uFEFF"), nil)
	return file{path, text}, err
}

// AddCertificates adds a file's certificates to a pool. A file without any is an error.
func AddCertificates(pool *x509.CertPool, path string) error {
	f, err := read(path)
	if err != nil {
		return err
	}
	if pool.AppendCertsFromPEM(f.text) {
		return nil
	}
	return f.checkCertificate()
}

// KeyPair loads a certificate chain and its key.
func KeyPair(certPath, keyPath string) (tls.Certificate, error) {
	cert, err := read(certPath)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := read(keyPath)
	if err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair(cert.text, key.text)
	if err != nil {
		return tls.Certificate{}, explainPair(cert, key, err)
	}
	return pair, nil
}

// blocks returns the file's PEM blocks whose type ends in suffix.
func (f file) blocks(suffix string) (found []*pem.Block) {
	for block, rest := pem.Decode(f.text); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, suffix) {
			found = append(found, block)
		}
	}
	return found
}

// explainPair replaces the error of tls.X509KeyPair, which says neither which file is wrong nor what to do.
func explainPair(cert, key file, cause error) error {
	chain := cert.blocks(certificateType)
	keys := key.blocks(keyType)
	if len(chain) == 0 && len(cert.blocks(keyType)) > 0 && len(key.blocks(certificateType)) > 0 {
		return fmt.Errorf("%s has the key and %s the certificate; swap them", cert.path, key.path)
	}
	if err := cert.checkCertificate(); err != nil {
		return err
	}

	fitsKey := func(block *pem.Block) bool {
		_, err := tls.X509KeyPair(pem.EncodeToMemory(block), key.text)
		return err == nil
	}
	switch {
	case len(keys) == 0:
		return key.errMissing(keyType, "pkey")
	case keys[0].Type == "ENCRYPTED "+keyType || strings.Contains(keys[0].Headers["Proc-Type"], "ENCRYPTED"):
		return fmt.Errorf("the key in %s is encrypted; "+
			"remove its passphrase with: openssl pkey -in FILE -out new.pem", key.path)
	case keys[0].Type == "OPENSSH "+keyType:
		return fmt.Errorf("%s has an OpenSSH key; give the key that the certificate was made with, "+
			"or convert a copy of this one with: ssh-keygen -p -N '' -m PKCS8 -f FILE", key.path)
	case slices.ContainsFunc(chain, fitsKey):
		return fmt.Errorf("the chain in %s is out of order; put the server's own certificate first", cert.path)
	case strings.Contains(cause.Error(), "does not match"):
		return fmt.Errorf("the key in %s belongs to another certificate than the one in %s; "+
			"give the two that were made together", key.path, cert.path)
	}
	return fmt.Errorf("the key in %s is damaged, or of a kind that TLS cannot use here (%w); "+
		"give an RSA, Ed25519 or NIST ECDSA key", key.path, cause)
}

// checkCertificate returns why the file's first certificate cannot be used, or nil.
func (f file) checkCertificate() error {
	chain := f.blocks(certificateType)
	if len(chain) == 0 || chain[0].Type != certificateType {
		return f.errMissing(certificateType, "x509")
	}
	if _, err := x509.ParseCertificate(chain[0].Bytes); err != nil {
		return fmt.Errorf("the certificate in %s cannot be read (%w); "+
			"copy it again, or have it issued anew", f.path, err)
	}
	return nil
}

// errMissing returns an error that says what the file has instead of a block of the wanted type.
// command is the OpenSSL subcommand that converts that type.
func (f file) errMissing(wanted, command string) error {
	var found string
	others := f.blocks("")
	switch {
	case len(bytes.TrimSpace(f.text)) == 0:
		found = "it is empty; put the PEM text in it"
	case bytes.Count(f.text, []byte("-----BEGIN")) > len(others):
		found = "its PEM text is cut off, indented or has lost its line breaks; copy it again, whole and as it was made"
	case len(others) > 0:
		found = fmt.Sprintf("it has a %s; give a PEM file with a line BEGIN %s", core.Quote(others[0].Type), wanted)
	case !utf8.Valid(f.text):
		found = fmt.Sprintf("it is binary; convert DER with: openssl %s -inform DER -in FILE -out new.pem, "+
			"and PKCS #12 (.p12, .pfx) with: openssl pkcs12 -nodes -in FILE -out new.pem", command)
	default:
		found = "it is not PEM; give a PEM file, with a line BEGIN " + wanted
	}
	return fmt.Errorf("%s has no %s: %s", f.path, strings.ToLower(wanted), found)
}
