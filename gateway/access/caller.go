// Package access authenticates and authorizes. [Tokens] maps a secret to a [Caller], and the caller says which actions
// it may take on which names. Start at [Tokens.Authenticate] and [Caller.Check].
//
// Named tokens are kept in the store, as digests of their secrets. In a cluster only the leader reads the store, and
// each node authenticates against a copy in memory (mirror.go).
package access

import (
	"context"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

// Action is the kind of access that an operation needs.
type Action string

// The first four are given to tokens, for patterns of names. Administer cannot be given.
const (
	View       Action = "view"
	Publish    Action = "publish"
	Consume    Action = "consume"
	Manage     Action = "manage"
	Administer Action = "admin"
)

// AdminName is what the server's own token is called.
const AdminName = "admin"

// Caller is whoever presented one secret. Its permissions never change: when a token is edited, its caller is ended
// and replaced.
type Caller struct {
	self api.Self
	// grants has the patterns for each action. Any action implies View, so every pattern is listed there too.
	grants map[Action][]core.Pattern
	// life is cancelled by end; see [Caller.Life].
	life   context.Context
	end    context.CancelCauseFunc
	digest Digest
	slot   int
}

func newAdmin(open bool) *Caller {
	self := api.Self{Name: AdminName, Admin: true, Open: open, Allow: api.AllowAll()}
	return &Caller{self: self, life: context.Background()}
}

func newCaller(name string, stored storedToken) (*Caller, error) {
	if len(stored.Hash) != len(Digest{}) {
		return nil, core.Errorf(core.Damaged, "its hash is cut short")
	}

	c := &Caller{grants: map[Action][]core.Pattern{}, digest: Digest(stored.Hash), slot: stored.Slot}
	allow := stored.Allow
	lists := []struct {
		action Action
		texts  *[]string
	}{{View, &allow.View}, {Publish, &allow.Publish}, {Consume, &allow.Consume}, {Manage, &allow.Manage}}
	for _, list := range lists {
		*list.texts = append([]string{}, *list.texts...) // a copy that is never nil, so that JSON shows []
		for _, text := range *list.texts {
			pattern, err := core.ParsePattern(text)
			if text == "" {
				err = core.Errorf(core.Invalid, `the empty pattern matches no name; write "#" for all of them`)
			}
			if err != nil {
				return nil, core.AsError(err).In("allow.%s", list.action)
			}
			c.grants[View] = append(c.grants[View], pattern)
			if list.action != View {
				c.grants[list.action] = append(c.grants[list.action], pattern)
			}
		}
	}

	if count := len(c.grants[View]); count == 0 || count > core.TokenPatterns {
		return nil, core.Errorf(core.Invalid, `allow: a token needs from 1 to %d patterns, `+
			`as in "allow":{"publish":["orders.#"],"consume":["jobs"]}`, core.TokenPatterns)
	}
	c.self = api.Self{Name: name, Allow: allow}
	c.life, c.end = context.WithCancelCause(context.Background())
	return c, nil
}

func (c *Caller) hasLongPattern() bool {
	return slices.ContainsFunc(c.grants[View], func(p core.Pattern) bool { return core.IsLongPattern(p.String()) })
}

// Self describes the caller.
func (c *Caller) Self() api.Self { return c.self }

// Digest returns the digest of a named token's secret.
func (c *Caller) Digest() Digest { return c.digest }

// Slot returns the number of a named token's NATS account in a cluster.
func (c *Caller) Slot() int { return c.slot }

// IsAdmin reports whether the caller may do everything.
func (c *Caller) IsAdmin() bool { return c.self.Admin }

// Life returns a context that ends when the caller's token is revoked or changed. Its cause is the error to report.
func (c *Caller) Life() context.Context { return c.life }

// Bind returns a context that also ends with the caller's life.
func (c *Caller) Bind(ctx context.Context) (bound context.Context, release func()) {
	if c.IsAdmin() {
		return ctx, func() {}
	}
	bound, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(c.life, func() { cancel(context.Cause(c.life)) })
	return bound, func() {
		stop()
		cancel(nil)
	}
}

// May reports whether the action is allowed on a name, or on all that a pattern can ever match.
func (c *Caller) May(action Action, name string) bool {
	if c.IsAdmin() {
		return true
	}
	if !core.HasWildcard(name) {
		// A queue that follows a log has that log's messages, so the log's permissions alone apply to it.
		name, _, _, _ = core.SplitFollowerName(name)
		return slices.ContainsFunc(c.grants[action], func(grant core.Pattern) bool { return grant.Match(name) })
	}
	asked, err := core.ParsePattern(name)
	if err != nil {
		return false
	}
	return slices.ContainsFunc(c.grants[action], func(grant core.Pattern) bool { return grant.Covers(asked) })
}

// MayAny reports whether the action is allowed on anything at all.
func (c *Caller) MayAny(action Action) bool { return c.IsAdmin() || len(c.grants[action]) > 0 }

// Check is May with the reason for a refusal.
func (c *Caller) Check(action Action, name string) error {
	switch {
	case c.May(action, name):
		return nil
	case action == Administer:
		return core.Errorf(core.Forbidden,
			"token %q may not do this; use the admin's token, the one given to --token", c.self.Name)
	case !core.HasWildcard(name):
		return core.Errorf(core.Forbidden,
			"token %q lacks the action %q for %s; ask the admin to allow it", c.self.Name, action, core.Quote(name))
	}
	if _, err := core.ParsePattern(name); err != nil {
		return err
	}
	return core.Errorf(core.Forbidden, "token %q lacks the action %q for some names that %s matches; "+
		"narrow the pattern to one of the token's own, or ask the admin to allow it",
		c.self.Name, action, core.Quote(name))
}
