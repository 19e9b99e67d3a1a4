package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tandem-mq/tandem/client"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/pemfile"
)

// addSecret adds a flag and its -file form. The function that it returns gives the secret, or "".
func addSecret(cmd *cobra.Command, name, usage string) func() (string, error) {
	var secret, file string
	variable, noun := "TANDEM_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_")), strings.ReplaceAll(name, "-", " ")
	addText(cmd.Flags(), &secret, name, usage+"; also "+variable+", which other users cannot see")
	addText(cmd.Flags(), &file, name+"-file", "read the "+noun+" from this `file`; also "+variable+"_FILE")
	return func() (string, error) {
		// A flag of either kind wins over the environment's other kind.
		if secret == "" && file == "" {
			secret, file = os.Getenv(variable), os.Getenv(variable+"_FILE")
		}
		if file == "" {
			return secret, nil
		}
		if secret != "" {
			return "", fmt.Errorf("a %s is given both directly and as the file %s; keep one", noun, file)
		}
		return readSecret("--"+name+"-file", noun, file)
	}
}

func readSecret(flag, noun, path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, 4*core.SecretBytes))
	secret := strings.TrimSpace(string(core.ToUTF8(text)))
	if err = cmp.Or(err, core.CheckSecret(secret)); err != nil {
		return "", fmt.Errorf("%s %s: %w", flag, path, err)
	}
	if secret == "" {
		return "", fmt.Errorf("%s %s is empty; put the %s in it", flag, path, noun)
	}
	return secret, nil
}

// addCredentials adds what a client needs for a server with a token or TLS. The function that it returns connects.
func addCredentials(cmd *cobra.Command) func(address string) (*client.Client, error) {
	token := addSecret(cmd, "token", "the `secret` to show the server")
	authority := cmd.Flags().String("tls-ca", "", "trust the certificates in this PEM `file`, in place of the system's; also TANDEM_TLS_CA")
	return func(address string) (*client.Client, error) {
		secret, err := token()
		if err = cmp.Or(err, fromEnvironment(cmd.Flag("tls-ca"))); err != nil {
			return nil, err
		}
		options := []client.Option{client.WithToken(secret)}
		if *authority != "" {
			roots := x509.NewCertPool()
			if err := pemfile.AddCertificates(roots, *authority); err != nil {
				return nil, fmt.Errorf("--tls-ca: %w", err)
			}
			options = append(options, client.WithTLS(&tls.Config{RootCAs: roots}))
		}
		return client.New(address, options...)
	}
}
