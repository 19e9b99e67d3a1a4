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

// addSecret adds the flags --NAME and --NAME-file. It returns a function that reads the secret from either of them or
// from the environment, and gives "" if there is none.
func addSecret(cmd *cobra.Command, name, usage string) func() (string, error) {
	var secret, file string
	variable := "TANDEM_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
	noun := strings.ReplaceAll(name, "-", " ")
	addText(cmd.Flags(), &secret, name, usage+"; also "+variable+", which other users cannot see")
	addText(cmd.Flags(), &file, name+"-file", "read the "+noun+" from this `file`; also "+variable+"_FILE")
	return func() (string, error) {
		// Either flag overrides both environment variables.
		if secret == "" && file == "" {
			secret = os.Getenv(variable)
			file = os.Getenv(variable + "_FILE")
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
	err = cmp.Or(err, core.CheckSecret(secret))
	if err != nil {
		return "", fmt.Errorf("%s %s: %w", flag, path, err)
	}
	if secret == "" {
		return "", fmt.Errorf("%s %s is empty; put the %s in it", flag, path, noun)
	}
	return secret, nil
}

// addCredentials adds the flags for a token and for TLS. It returns a function that makes a client with them.
func addCredentials(cmd *cobra.Command) func(address string) (*client.Client, error) {
	token := addSecret(cmd, "token", "the `secret` to show the server")
	authority := cmd.Flags().String("tls-ca", "",
		"trust the certificates in this PEM `file`, in place of the system's; also TANDEM_TLS_CA")
	return func(address string) (*client.Client, error) {
		secret, err := token()
		err = cmp.Or(err, applyEnv(cmd.Flag("tls-ca")))
		if err != nil {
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
