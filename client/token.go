package client

import (
	"context"
	"iter"

	"github.com/tandem-mq/tandem/core/api"
)

// Token is a handle on a named access token. Its methods need the admin's token. Only the Put that creates the token
// returns its Secret, so keep that.
type Token = Resource[TokenSettings, TokenInfo]

// Token returns a handle on the named token. It makes no request.
func (c *Client) Token(name string) Token {
	identity := func(info *TokenInfo) *api.Identity { return &info.Identity }
	return Token{endpoint{client: c, collection: "tokens", name: name}, identity}
}

// Tokens yields every named token in the order of names. An error ends the sequence.
func (c *Client) Tokens(ctx context.Context) iter.Seq2[*TokenInfo, error] {
	return list[TokenInfo](ctx, c.Token("").at)
}

// Self returns the name and the permissions of the token that this client uses.
func (c *Client) Self(ctx context.Context) (*Self, error) { return getPath[Self](ctx, c, "/v1/token") }
