package access

import (
	"reflect"

	"github.com/tandem-mq/tandem/core/api"
)

// Listing is one named token, in the form in which a leader sends it to the other nodes.
type Listing struct {
	Name  string    `wire:"Name"`
	Hash  []byte    `wire:"Hash"`
	Slot  int       `wire:"Slot"`
	Allow api.Allow `wire:"Allow"`
}

// NewMirror returns a cluster node's copy of the tokens. It stores nothing, and learns the named tokens through Adopt.
//
// A secret that it does not know may belong to a token that it has not heard of yet. So before it refuses one, it calls
// awaitCurrent, which waits for a leader, and then looks again. If awaitCurrent fails, that error is returned instead.
func NewMirror(adminSecret string, awaitCurrent func() error) *Tokens {
	t := newTokens(adminSecret)
	t.awaitCurrent = awaitCurrent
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

// Adopt makes a mirror match the leader's list of tokens, and ends the callers of those that have changed or gone.
// Only one goroutine at a time may call it.
func (t *Tokens) Adopt(roster []Listing) error {
	stale := map[Digest]Listing{}
	for _, known := range t.Roster() {
		stale[Digest(known.Hash)] = known
	}

	for _, listing := range roster {
		settings := api.TokenSettings{Allow: listing.Allow}
		stored := storedToken{TokenSettings: settings, Hash: listing.Hash, Slot: listing.Slot}
		caller, err := newCaller(listing.Name, stored)
		if err != nil {
			return err
		}
		if !reflect.DeepEqual(stale[caller.digest], listing) {
			t.replace(caller.digest, caller)
		}
		delete(stale, caller.digest)
	}
	for digest := range stale {
		t.replace(digest, nil)
	}
	return nil
}
