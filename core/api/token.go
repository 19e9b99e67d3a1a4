package api

import "github.com/tandem-mq/tandem/core"

// Allow lists, for each action, the patterns of the names that a token may take it on. Any action includes viewing.
type Allow struct {
	View    []string `json:"view" wire:"View"`
	Publish []string `json:"publish" wire:"Publish"`
	Consume []string `json:"consume" wire:"Consume"`
	Manage  []string `json:"manage" wire:"Manage"`
}

// AllowAll allows every action on every name.
func AllowAll() Allow {
	all := []string{core.AnyWords}
	return Allow{View: all, Publish: all, Consume: all, Manage: all}
}

// TokenSettings configure a named token.
type TokenSettings struct {
	Allow Allow `json:"allow" wire:"Allow"`
}

// TokenEdit creates a token, or changes what it allows and keeps its secret.
type TokenEdit struct {
	Edit          `wire:"Edit"`
	Secret        Ignored `json:"secret,omitzero" wire:"Secret"`
	TokenSettings `wire:"TokenSettings"`
}

// Token describes a named token.
type Token struct {
	Identity      `wire:"Identity"`
	TokenSettings `wire:"TokenSettings"`
	// Secret is set only in the answer that creates the token. The server keeps just its hash.
	Secret string `json:"secret,omitempty" wire:"Secret"`
}

// Self tells a caller who it is.
type Self struct {
	Name string `json:"name" wire:"Name"`
	// Admin may do everything, and alone may manage tokens and take backups.
	Admin bool `json:"admin" wire:"Admin"`
	// Open reports that the server has no token, so that every caller is the admin.
	Open  bool  `json:"open" wire:"Open"`
	Allow Allow `json:"allow" wire:"Allow"`
}
