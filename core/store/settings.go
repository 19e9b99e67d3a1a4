package store

import (
	"bytes"
	"encoding/json"

	"github.com/tandem-mq/tandem/core"
)

// A transaction has no rollback, so a value that is too large can only stop the store. Settings come from requests and
// may have any size. A catalog therefore takes them only as a Storable, which only Check can make.

// settingsBytes leaves room in a value for the rest of its definition.
const settingsBytes = core.ValueBytes - len(`{"id":18446744073709551615,"created":-9223372036854775808,"settings":}`)

// Storable is settings that fit in a catalog, and that the next start will read back as they are.
type Storable[S any] struct{ encoded json.RawMessage }

// Check refuses settings that cannot be stored. Call it before the transaction changes any key or any memory.
func (c *Catalog[S, R]) Check(settings S) (Storable[S], error) {
	encoded, err := json.Marshal(settings)
	if err != nil {
		return Storable[S]{}, err
	}
	if len(encoded) > settingsBytes {
		return Storable[S]{}, core.Errorf(core.TooLarge, "this %s would take %d bytes to store, and may take %d; "+
			"shorten its longest texts and lists (each &, < and > counts as six bytes)", c.noun, len(encoded), settingsBytes)
	}
	if !readsBack[S](encoded) {
		return Storable[S]{}, core.Errorf(core.Invalid, "a setting of this %s is not UTF-8; send it as UTF-8, in a URL too", c.noun)
	}
	return Storable[S]{encoded}, nil
}

// readsBack reports whether settings survive a round trip through JSON. They do not if the encoder has replaced bytes
// that are not UTF-8: the text comes back changed and longer, and may no longer load.
func readsBack[S any](encoded []byte) bool {
	if !bytes.Contains(encoded, []byte(`\ufffd`)) {
		return true
	}
	// The user's own text may hold those six characters.
	var decoded S
	if json.Unmarshal(encoded, &decoded) != nil {
		return false
	}
	again, err := json.Marshal(decoded)
	return err == nil && bytes.Equal(again, encoded)
}

// Put stores a new or changed definition, with the settings that Check returned for it.
func (c *Catalog[S, R]) Put(tx *Tx, definition Definition[S], settings Storable[S], resource R) {
	stored := Definition[json.RawMessage]{ID: definition.ID, Created: definition.Created, Settings: settings.encoded}
	value, err := json.Marshal(stored)
	tx.Must(err)
	tx.Put(c.key(definition.Name), value)
	c.byName.Set(definition.Name, resource)
}
