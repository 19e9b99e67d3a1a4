package access

import (
	"crypto/rand"
	"crypto/sha256"
	"sync"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// secretPrefix lets people and scanners tell a leaked secret for what it is.
const secretPrefix = "tdm_"

// digest needs no salt and no stretching, since a secret that is stored is 128 random bits.
type digest = [sha256.Size]byte

type storedToken struct {
	api.TokenSettings
	Hash []byte `json:"sha256"`
}

type token struct {
	store.Definition[storedToken]
	caller *Caller
}

// Tokens is the admin's token and the named ones. The catalog is guarded by the writer's turn.
type Tokens struct {
	admin   *Caller
	catalog *store.Catalog[storedToken, *token]

	// callers follows the catalog as its changes reach the disk. Looking up by digest tells a timer nothing about a secret.
	mu      sync.RWMutex
	callers map[digest]*Caller
}

// Open loads the named tokens. With an empty adminSecret every caller is the admin.
func Open(s *store.Store, adminSecret string) (*Tokens, error) {
	t := &Tokens{admin: newAdmin(adminSecret == ""), catalog: store.NewCatalog[storedToken, *token]("token")}
	t.callers = map[digest]*Caller{sha256.Sum256([]byte(adminSecret)): t.admin}
	return t, s.Load(func(tx *store.Tx) error {
		return t.catalog.Load(tx, func(definition store.Definition[storedToken]) (*token, error) {
			caller, err := newCaller(definition.Name, definition.Settings.Allow)
			if err == nil && len(definition.Settings.Hash) != sha256.Size {
				err = core.Errorf(core.Damaged, "its hash is cut short")
			}
			if err == nil {
				t.callers[digest(definition.Settings.Hash)] = caller
			}
			return &token{definition, caller}, err
		})
	})
}

// IsOpen reports that the server has no token.
func (t *Tokens) IsOpen() bool { return t.admin.self.Open }

// Admin is the caller of the server's own token.
func (t *Tokens) Admin() *Caller { return t.admin }

// Authenticate finds who a secret stands for.
func (t *Tokens) Authenticate(secret string) (*Caller, error) {
	if t.IsOpen() {
		return t.admin, nil
	}
	if secret == "" {
		return nil, core.Errorf(core.Unauthorized, `this server needs a token; send it as "Authorization: Bearer TOKEN", in a WebSocket's first frame {"ref":0,"op":"auth","token":"TOKEN"}, or with --token`)
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	if caller := t.callers[sha256.Sum256([]byte(secret))]; caller != nil {
		return caller, nil
	}
	return nil, core.Errorf(core.Unauthorized, "the token is wrong or has been revoked; check it, or ask the admin for another")
}

// Put creates a token, or changes what it allows.
func (t *Tokens) Put(tx *store.Tx, edit *api.TokenEdit) (*api.Token, error) {
	old, err := t.catalog.Find(edit.Name)
	switch {
	case t.IsOpen():
		// Whoever reached an open server could otherwise plant a token for later.
		return nil, core.Errorf(core.Conflict, "this server lets everybody in, so a token would limit nobody; start it with --token first")
	case edit.Name == AdminName:
		return nil, core.Errorf(core.Invalid, "%q is the name of the server's own token; choose another", AdminName)
	case err != nil && edit.Patch:
		return nil, err
	case err != nil && t.catalog.Len() >= core.Tokens:
		return nil, core.Errorf(core.Conflict, "there are %d tokens, which is the limit; revoke those that are not used", core.Tokens)
	case err == nil && len(edit.Given) == 0:
		return new(old.describe()), nil
	}
	made, secret := &token{}, ""
	if old != nil {
		made.Definition = old.Definition
	}
	if made.caller, err = newCaller(edit.Name, api.Apply(&edit.Edit, edit.TokenSettings, made.Settings.TokenSettings).Allow); err != nil {
		return nil, err
	}
	if old == nil {
		secret = secretPrefix + rand.Text()
		hash := sha256.Sum256([]byte(secret))
		made.Definition = t.catalog.Define(tx, edit.Name, storedToken{Hash: hash[:]})
	}
	made.Settings.Allow = made.caller.self.Allow
	t.catalog.Save(tx, made.Definition, made)
	t.replace(tx, made.Settings.Hash, made.caller, core.Errorf(core.Unavailable, "what token %q allows has changed; connect or call again", edit.Name))
	described := made.describe()
	described.New, described.Secret = old == nil, secret
	return &described, nil
}

// replace has a secret stand for another caller, or for none, and ends the one before.
func (t *Tokens) replace(tx *store.Tx, hash []byte, caller *Caller, cause error) {
	tx.OnDurable(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if old := t.callers[digest(hash)]; old != nil {
			old.end(cause)
		}
		if delete(t.callers, digest(hash)); caller != nil {
			t.callers[digest(hash)] = caller
		}
	})
}

// Delete revokes a token, which ends its connections and waiting calls.
func (t *Tokens) Delete(tx *store.Tx, target *api.Target) (*api.Deleted, error) {
	old, err := t.catalog.Find(target.Name)
	if err != nil {
		return nil, err
	}
	t.catalog.Remove(tx, old.Definition)
	t.replace(tx, old.Settings.Hash, nil, core.Errorf(core.Unauthorized, "token %q has been revoked; ask the admin for another", old.Name))
	return &api.Deleted{Deleted: old.Name}, nil
}

// Get describes a token.
func (t *Tokens) Get(_ *store.Tx, target *api.Target) (*api.Token, error) {
	found, err := t.catalog.Find(target.Name)
	if err != nil {
		return nil, err
	}
	return new(found.describe()), nil
}

// List describes one page of tokens.
func (t *Tokens) List(_ *store.Tx, request *api.ListRequest) (*api.List[api.Token], error) {
	return api.Page(request, t.catalog, (*token).describe), nil
}

func (t *token) describe() api.Token {
	return api.Token{Identity: api.Identity{Name: t.Name, Created: core.Time(t.Created)}, TokenSettings: t.Settings.TokenSettings}
}
