package client

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// ConnectionError is the error of a call that got no answer. For errors.Is, its kind is [Unavailable] if no
// connection was made, and otherwise [OutcomeUnknown], because the server may have received the request.
type ConnectionError struct {
	// Server is the URL that was called. If no node of a cluster answered, it lists them all, with commas.
	Server string
	// Err is the cause.
	Err error
}

// Error names the server and the cause.
func (e *ConnectionError) Error() string {
	return fmt.Sprintf("no answer from %s: %v", e.Server, e.Err)
}

// Unwrap returns the error's kind and its cause.
func (e *ConnectionError) Unwrap() []error {
	_, unsent := errors.AsType[unsentError](e.Err)
	if failed, ok := errors.AsType[*net.OpError](e.Err); unsent || ok && failed.Op == "dial" {
		return []error{Unavailable, e.Err}
	}
	return []error{OutcomeUnknown, e.Err}
}

// unsentError marks the error of a call that was never sent, because no node could be found for it.
type unsentError struct{ error }

func (e unsentError) Unwrap() error { return e.error }

// transportError wraps an error from the HTTP transport. TLS misconfiguration is Invalid, so that it is not retried.
func transportError(server string, err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return core.Errorf(Invalid,
			"the certificate of %s is not trusted (%v); name its authority with --tls-ca or WithTLS", server, err)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return core.Errorf(Invalid, "%s does not speak TLS; write its address with http://", server)
	}
	return &ConnectionError{Server: server, Err: err}
}

// errorFromAnswer decodes an error response. If it came from a proxy, the kind is derived from the HTTP status.
func errorFromAnswer(server string, status int, body []byte) error {
	var failure api.Failure
	err := json.Unmarshal(body, &failure)
	if err == nil && failure.Error != nil && failure.Error.Kind != "" {
		return failure.Error
	}
	kind := Internal
	switch status {
	case http.StatusRequestEntityTooLarge:
		kind = TooLarge
	case http.StatusTooManyRequests:
		kind = Busy
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		kind = OutcomeUnknown
	}
	return unexpectedAnswer(server, kind, status, body)
}

func unexpectedAnswer(server string, kind ErrorKind, status int, body []byte) error {
	return core.Errorf(kind,
		"%s gave an answer that is not Tandem's (status %d, %s); check the address and any proxy in between",
		server, status, core.Quote(body))
}

// transient reports whether the same call may succeed later.
func transient(err error) bool { return isAny(err, Busy, Unavailable, OutcomeUnknown) }

// isNodeFailure reports whether the same call may succeed on another node.
func isNodeFailure(err error) bool { return isAny(err, Unavailable, OutcomeUnknown) }

func isAny(err error, kinds ...ErrorKind) bool {
	return slices.ContainsFunc(kinds, func(kind ErrorKind) bool { return errors.Is(err, kind) })
}
