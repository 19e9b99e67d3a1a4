package client

import (
	"context"
	"iter"
	"net/http"

	"github.com/tandem-mq/tandem/core/api"
)

// Token is a handle on a named token. Only the admin may use it. The Put that creates the token returns its Secret.
type Token = Resource[TokenSettings, TokenInfo]

// Token returns a handle on the named token. It makes no request.
func (c *Client) Token(name string) Token {
	return Token{endpoint{client: c, collection: "tokens", name: name}, func(info *TokenInfo) *api.Identity { return &info.Identity }}
}

// Tokens yields every named token in the order of names. An error ends the sequence.
func (c *Client) Tokens(ctx context.Context) iter.Seq2[*TokenInfo, error] {
	return list[TokenInfo](ctx, c.Token("").at)
}

// Self says who the server takes this client for, and what it may do.
func (c *Client) Self(ctx context.Context) (*Self, error) { return fetch[Self](ctx, c, "/v1/token") }

// Node describes the server: its version, health, disk and connections.
func (c *Client) Node(ctx context.Context) (*Node, error) { return fetch[Node](ctx, c, "/v1/node") }

func fetch[Answer any](ctx context.Context, c *Client, path string) (*Answer, error) {
	answer := new(Answer)
	if _, err := c.do(ctx, call{method: http.MethodGet, path: path, answer: answer}); err != nil {
		return nil, err
	}
	return answer, nil
}
