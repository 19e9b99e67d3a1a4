package access

import (
	"crypto/rand"
	"crypto/sha256"
	"sync"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// secretPrefix lets people and secret scanners recognize a leaked secret.
const secretPrefix = "tdm_"

// Digest is the SHA-256 of a secret. It needs no salt or stretching, since a stored secret is 128 random bits.
type Digest = [sha256.Size]byte

type storedToken struct {
	api.TokenSettings
	Hash []byte `json:"sha256"`
	// Slot is the token's NATS account in a cluster.
	Slot int `json:"slot,omitempty"`
}

type token struct {
	store.Definition[storedToken]
	caller *Caller
}

// Tokens holds the admin's token and the named ones. The catalog is guarded by the write lock.
type Tokens struct {
	admin   *Caller
	catalog *store.Catalog[storedToken, *token]

	// mu guards callers, which follows the catalog as its changes reach the disk. It is keyed by digest, so that the
	// time that a lookup takes reveals nothing about a secret.
	mu      sync.RWMutex
	callers map[Digest]*Caller

	// slots is nil until UseSlots is called. It is guarded by the write lock.
	slots *accountSlots
	// awaitCurrent is set in a mirror; see [NewMirror].
	awaitCurrent func() error
}

func newTokens(adminSecret string) *Tokens {
	t := &Tokens{admin: newAdmin(adminSecret == ""), catalog: store.NewCatalog[storedToken, *token]("token")}
	t.callers = map[Digest]*Caller{sha256.Sum256([]byte(adminSecret)): t.admin}
	return t
}

// Open loads the named tokens. With an empty adminSecret every caller is the admin.
func Open(s *store.Store, adminSecret string) (*Tokens, error) {
	t := newTokens(adminSecret)
	return t, s.Load(func(tx *store.Tx) error {
		return t.catalog.Load(tx, func(definition store.Definition[storedToken]) (*token, error) {
			caller, err := newCaller(definition.Name, definition.Settings)
			if err == nil {
				t.callers[caller.digest] = caller
			}
			return &token{definition, caller}, err
		})
	})
}

// IsOpen reports whether the server runs without a token, so that every caller is the admin.
func (t *Tokens) IsOpen() bool { return t.admin.self.Open }

// Admin is the caller of the server's own token.
func (t *Tokens) Admin() *Caller { return t.admin }

// Authenticate finds who a secret stands for.
func (t *Tokens) Authenticate(secret string) (*Caller, error) {
	if t.IsOpen() {
		return t.admin, nil
	}
	if secret == "" {
		return nil, core.Errorf(core.Unauthorized,
			`this server needs a token; send it as "Authorization: Bearer TOKEN", `+
				`in a WebSocket's first frame {"ref":0,"op":"auth","token":"TOKEN"}, or with --token`)
	}

	digest := sha256.Sum256([]byte(secret))
	caller, err := t.ByDigest(digest)
	if err == nil || t.awaitCurrent == nil {
		return caller, err
	}
	if err := t.awaitCurrent(); err != nil {
		return nil, err
	}
	return t.ByDigest(digest)
}

// ByDigest finds who a secret's digest stands for.
func (t *Tokens) ByDigest(digest Digest) (*Caller, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if caller := t.callers[digest]; caller != nil {
		return caller, nil
	}
	return nil, core.Errorf(core.Unauthorized,
		"the token is wrong or has been revoked; check it, or ask the admin for another")
}

// Put creates a token, or changes what it allows.
func (t *Tokens) Put(tx *store.Tx, edit *api.TokenEdit) (*api.Token, error) {
	old, err := t.catalog.Find(edit.Name)
	switch {
	case t.IsOpen():
		// Whoever reached an open server could otherwise plant a token for later.
		return nil, core.Errorf(core.Conflict,
			"this server lets everybody in, so a token would limit nobody; start it with --token first")
	case edit.Name == AdminName:
		return nil, core.Errorf(core.Invalid, "%q is the name of the server's own token; choose another", AdminName)
	case err != nil && edit.Patch:
		return nil, err
	case err != nil && t.catalog.Len() >= core.Tokens:
		return nil, core.Errorf(core.Conflict,
			"there are %d tokens, which is the limit; revoke those that are not used", core.Tokens)
	case err == nil && len(edit.Given) == 0:
		return new(old.describe()), nil
	}

	updated := &token{}
	secret := ""
	if old != nil {
		updated.Definition = old.Definition
	} else {
		secret = secretPrefix + rand.Text()
		hash := sha256.Sum256([]byte(secret))
		updated.Settings.Hash = hash[:]
	}
	settings := storedToken{
		TokenSettings: api.Apply(&edit.Edit, edit.TokenSettings, updated.Settings.TokenSettings),
		Hash:          updated.Settings.Hash,
		Slot:          t.slots.next(),
	}
	updated.caller, err = newCaller(edit.Name, settings)
	if err != nil {
		return nil, err
	}
	settings.Allow = updated.caller.self.Allow
	storable, err := t.catalog.Check(settings)
	if err != nil {
		return nil, err
	}
	if err := tx.RequireWideIf(core.IsEscapedName(edit.Name) || updated.caller.hasLongPattern()); err != nil {
		return nil, err
	}

	t.slots.reassign(tx, settings.Slot, updated.Settings.Slot)
	if old == nil {
		updated.Definition = t.catalog.Define(tx, edit.Name, settings)
	}
	updated.Settings = settings
	t.catalog.Put(tx, updated.Definition, storable, updated)
	tx.OnDurable(func() { t.replace(updated.caller.digest, updated.caller) })

	described := updated.describe()
	described.New = old == nil
	described.Secret = secret
	return &described, nil
}

// replace maps a digest to a new caller, or to none if that is nil, and ends the previous one.
func (t *Tokens) replace(digest Digest, caller *Caller) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if old := t.callers[digest]; old != nil && caller == nil {
		old.end(core.Errorf(core.Unauthorized, "token %q has been revoked; ask the admin for another", old.self.Name))
	} else if old != nil {
		old.end(core.Errorf(core.Unavailable, "what token %q allows has changed; connect or call again", old.self.Name))
	}
	delete(t.callers, digest)
	if caller != nil {
		t.callers[digest] = caller
	}
}

// Delete revokes a token, which ends its connections and waiting calls.
func (t *Tokens) Delete(tx *store.Tx, target *api.Target) (*api.Deleted, error) {
	old, err := t.catalog.Find(target.Name)
	if err != nil {
		return nil, err
	}
	t.catalog.Remove(tx, old.Definition)
	t.slots.reassign(tx, 0, old.Settings.Slot)
	tx.OnDurable(func() { t.replace(old.caller.digest, nil) })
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
	identity := api.Identity{Name: t.Name, Created: core.Time(t.Created)}
	return api.Token{Identity: identity, TokenSettings: t.Settings.TokenSettings}
}
