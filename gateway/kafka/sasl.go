package kafka

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tandem-mq/tandem/core"
)

// The SASL mechanisms. SCRAM cannot be one, since only a token's digest is stored.
const (
	saslPlain = "PLAIN"
	saslOAuth = "OAUTHBEARER"
)

var errNoLogin = core.Errorf(core.Unauthorized, "this server needs a token; set the client's security.protocol to "+
	"SASL_PLAINTEXT or SASL_SSL, its sasl.mechanism to PLAIN, and its password to the token")

// login is where a connection stands in SASL. The answerer changes it, and the session's caller, only while the reader
// waits for that request to be answered.
type login struct {
	// deadline is when the client must have shaken hands and authenticated.
	deadline time.Time
	// mechanism is set from a handshake until the message that follows it.
	mechanism string
	// isBare is set if that message will come without a header, as it does after version 0 of the handshake.
	isBare bool
	// unwatch, if set, stops the connection from ending with its caller's token.
	unwatch func() bool
}

func (l *login) stopWatching() {
	if l.unwatch != nil {
		l.unwatch()
	}
}

func isLogin(key int16) bool {
	return kmsg.Key(key) == kmsg.SASLHandshake || kmsg.Key(key) == kmsg.SASLAuthenticate
}

func (s *session) saslHandshake(_ context.Context, request *kmsg.SASLHandshakeRequest) (kmsg.Response, error) {
	response := request.ResponseKind().(*kmsg.SASLHandshakeResponse)
	response.SupportedMechanisms = []string{saslPlain, saslOAuth}
	switch {
	case s.login.mechanism != "":
		response.ErrorCode = kerr.IllegalSaslState.Code
		s.fail(errNotKafka("one SaslHandshake follows another"))
	case !slices.Contains(response.SupportedMechanisms, request.Mechanism):
		response.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		s.fail(core.Errorf(core.Unauthorized, "the SASL mechanism %s is not served; "+
			"use PLAIN with the token as the password, or OAUTHBEARER", core.Quote(request.Mechanism)))
	default:
		s.login.mechanism = request.Mechanism
		s.login.isBare = request.Version == 0
	}
	return response, nil
}

func (s *session) saslAuthenticate(_ context.Context, request *kmsg.SASLAuthenticateRequest) (kmsg.Response, error) {
	mechanism, isBare := s.login.mechanism, s.login.isBare
	s.login.mechanism, s.login.isBare = "", false

	response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
	code := kerr.IllegalSaslState
	err := errNotKafka("SaslAuthenticate comes without a SaslHandshake")
	if mechanism != "" {
		code = kerr.SaslAuthenticationFailed
		err = s.authenticate(secretOf(mechanism, string(request.SASLAuthBytes)))
	}
	if err == nil {
		return response, nil
	}
	// A node without a leader cannot tell whether a token is wrong. Clients give up for good when they are refused,
	// but try again when the connection is closed.
	if isBare || errors.Is(err, core.Unavailable) {
		return nil, err
	}
	response.ErrorCode = code.Code
	response.ErrorMessage = messageOf(core.AsError(err))
	s.fail(err)
	return response, nil
}

// authenticate makes the connection that of a secret's token. A client may do that again, but not to become another:
// what it has begun on the connection was allowed to the first.
func (s *session) authenticate(secret string) error {
	tokens := s.gateway.Tokens
	if secret == "" && !tokens.IsOpen() {
		return core.Errorf(core.Unauthorized,
			"the SASL message has no token; send it as PLAIN's password, or as OAUTHBEARER's token")
	}
	caller, err := tokens.Authenticate(secret)
	if err != nil {
		return err
	}
	if s.caller != nil && s.caller.Self().Name != caller.Self().Name {
		return core.Errorf(core.Unauthorized,
			"this connection belongs to token %q; open another for a different token", s.caller.Self().Name)
	}
	s.setCaller(caller)
	return nil
}

// secretOf returns the token in a client's SASL message, or "" if it is malformed. User names are ignored.
func secretOf(mechanism, message string) string {
	if mechanism == saslPlain {
		// RFC 4616: whom to act as, the user and the password.
		if parts := strings.SplitN(message, "\x00", 3); len(parts) == 3 {
			return parts[2]
		}
		return ""
	}
	// RFC 7628: a header and then pairs, of which one is like HTTP's Authorization.
	for pair := range strings.SplitSeq(message, "\x01") {
		credentials, isAuth := strings.CutPrefix(pair, "auth=")
		scheme, secret, _ := strings.Cut(credentials, " ")
		if isAuth && strings.EqualFold(scheme, "Bearer") {
			return strings.TrimLeft(secret, " ")
		}
	}
	return ""
}
