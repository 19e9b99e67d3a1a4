package access

import (
	"reflect"

	"github.com/tandem-mq/tandem/core/api"
)

// Listing is one named token, as a leader tells its nodes of it.
type Listing struct {
	Name  string    `wire:"Name"`
	Hash  []byte    `wire:"Hash"`
	Slot  int       `wire:"Slot"`
	Allow api.Allow `wire:"Allow"`
}

// NewMirror returns the tokens that a cluster's node checks at its doors. It stores nothing, and is told
// of the named ones through Adopt. A secret that it does not know may belong to a token that it has not
// been told of, so it first calls doubt, which waits for a leader. If that fails, its error takes the place of a refusal.
func NewMirror(adminSecret string, doubt func() error) *Tokens {
	t := newTokens(adminSecret)
	t.doubt = doubt
	return t
}

// Roster lists the named tokens.
func (t *Tokens) Roster() (roster []Listing) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, c := range t.callers {
		if !c.IsAdmin() {
			roster = append(roster, Listing{Name: c.self.Name, Hash: c.digest[:], Slot: c.slot, Allow: c.self.Allow})
		}
	}
	return roster
}

// Adopt makes a mirror match a roster, and ends the callers that it changes. One goroutine at a time calls it.
func (t *Tokens) Adopt(roster []Listing) error {
	gone := map[Digest]Listing{}
	for _, known := range t.Roster() {
		gone[Digest(known.Hash)] = known
	}
	for _, listing := range roster {
		caller, err := newCaller(listing.Name, storedToken{TokenSettings: api.TokenSettings{Allow: listing.Allow}, Hash: listing.Hash, Slot: listing.Slot})
		if err != nil {
			return err
		}
		if !reflect.DeepEqual(gone[caller.digest], listing) {
			t.replace(caller.digest, caller)
		}
		delete(gone, caller.digest)
	}
	for digest := range gone {
		t.replace(digest, nil)
	}
	return nil
}
