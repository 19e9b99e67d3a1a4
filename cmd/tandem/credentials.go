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
)

// addToken adds --token and --token-file. The function that it returns gives the secret, or "".
func addToken(cmd *cobra.Command, usage string) func() (string, error) {
	var secret, file string
	addText(cmd.Flags(), &secret, "token", usage+"; also TANDEM_TOKEN, which other users cannot see")
	addText(cmd.Flags(), &file, "token-file", "read the token from this `file`; also TANDEM_TOKEN_FILE")
	return func() (string, error) {
		// A flag of either kind wins over the environment's other kind.
		if secret == "" && file == "" {
			secret, file = os.Getenv("TANDEM_TOKEN"), os.Getenv("TANDEM_TOKEN_FILE")
		}
		if file == "" {
			return secret, nil
		}
		if secret != "" {
			return "", fmt.Errorf("a token is given both directly and as the file %s; keep one", file)
		}
		return readSecret(file)
	}
}

func readSecret(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("--token-file: %w", err)
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, 4*core.SecretBytes))
	secret := strings.TrimSpace(string(core.ToUTF8(text)))
	if err = cmp.Or(err, core.CheckSecret(secret)); err != nil {
		return "", fmt.Errorf("--token-file %s: %w", path, err)
	}
	if secret == "" {
		return "", fmt.Errorf("--token-file %s is empty; put the token in it", path)
	}
	return secret, nil
}

// addCredentials adds what a client needs for a server with a token or TLS. The function that it returns connects.
func addCredentials(cmd *cobra.Command) func(address string) (*client.Client, error) {
	token := addToken(cmd, "the `secret` to show the server")
	authority := cmd.Flags().String("tls-ca", "", "trust the certificates in this PEM `file`, in place of the system's; also TANDEM_TLS_CA")
	return func(address string) (*client.Client, error) {
		secret, err := token()
		if err = cmp.Or(err, fromEnvironment(cmd.Flag("tls-ca"))); err != nil {
			return nil, err
		}
		options := []client.Option{client.WithToken(secret)}
		if *authority != "" {
			pem, err := os.ReadFile(*authority)
			if err != nil {
				return nil, fmt.Errorf("--tls-ca: %w", err)
			}
			roots := x509.NewCertPool()
			if !roots.AppendCertsFromPEM(pem) {
				return nil, fmt.Errorf("--tls-ca: %s has no certificate; give a PEM file, with a line BEGIN CERTIFICATE", *authority)
			}
			options = append(options, client.WithTLS(&tls.Config{RootCAs: roots}))
		}
		return client.New(address, options...)
	}
}
