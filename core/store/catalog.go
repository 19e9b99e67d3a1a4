package store

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/tidwall/btree"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
	"github.com/tandem-mq/tandem/internal/remedy"
)

// Definition is the stored record of a named resource.
type Definition[S any] struct {
	Name string     `json:"-"`
	ID   ResourceID `json:"id"`
	// Created is in Unix nanoseconds.
	Created  int64 `json:"created"`
	Settings S     `json:"settings"`
}

// Catalog holds the named resources of one kind. It stores each one's definition, with settings of type S, and keeps
// its in-memory form R. Use it under the write lock.
type Catalog[S, R any] struct {
	noun   string
	byName btree.Map[string, R]
}

// NewCatalog returns an empty catalog for a kind of resource, such as "log". The noun is part of the stored keys.
func NewCatalog[S, R any](noun string) *Catalog[S, R] { return &Catalog[S, R]{noun: noun} }

// catalogKey is the key of a resource's definition.
func catalogKey(noun, name string) string {
	return Key(schema.ShardResource, 0, schema.TableCatalog) + noun + "/" + name
}

func (c *Catalog[S, R]) key(name string) string { return catalogKey(c.noun, name) }

// LoadError names the resource that could not be loaded.
type LoadError struct {
	Noun, Name string
	Err        error
}

// Error returns the resource's kind and name, followed by the cause.
func (e *LoadError) Error() string { return fmt.Sprintf("%s %q: %v", e.Noun, e.Name, e.Err) }

// Unwrap returns the cause.
func (e *LoadError) Unwrap() error { return e.Err }

// Load reads the stored definitions, and calls build to build each one's in-memory form.
func (c *Catalog[S, R]) Load(tx *Tx, build func(Definition[S]) (R, error)) error {
	var definitions []Definition[S]
	var err error
	prefix := c.key("")
	tx.Scan(prefix, "", func(key string, value []byte) bool {
		definition := Definition[S]{Name: key[len(prefix):]}
		err = json.Unmarshal(value, &definition)
		definitions = append(definitions, definition)
		return err == nil
	})
	if err != nil {
		return &LoadError{c.noun, definitions[len(definitions)-1].Name, Damagef("its settings are damaged: %w", err)}
	}

	for _, definition := range definitions {
		resource, err := build(definition)
		if err != nil {
			return &LoadError{c.noun, definition.Name, err}
		}
		c.byName.Set(definition.Name, resource)
	}
	return nil
}

// Define returns the definition of a new resource.
func (c *Catalog[S, R]) Define(tx *Tx, name string, settings S) Definition[S] {
	return Definition[S]{Name: name, ID: tx.NewID(), Created: tx.Now(), Settings: settings}
}

// Save stores a new or changed definition.
//
// Deprecated: Save stops the store if the settings are too large. Use [Catalog.Check] and [Catalog.Put].
func (c *Catalog[S, R]) Save(tx *Tx, definition Definition[S], resource R) {
	value, err := json.Marshal(definition)
	tx.Must(err)
	tx.Put(c.key(definition.Name), value)
	c.byName.Set(definition.Name, resource)
}

// Remove deletes a definition and drops all of the resource's keys.
func (c *Catalog[S, R]) Remove(tx *Tx, definition Definition[S]) {
	tx.Delete(c.key(definition.Name))
	tx.DropResource(definition.ID)
	c.byName.Delete(definition.Name)
}

// RemoveKeyless is Remove for a resource that has no keys, and so leaves the sweeper nothing to do.
func (c *Catalog[S, R]) RemoveKeyless(tx *Tx, definition Definition[S]) {
	tx.Delete(c.key(definition.Name))
	c.byName.Delete(definition.Name)
}

// Len is the number of resources.
func (c *Catalog[S, R]) Len() int { return c.byName.Len() }

// Get returns a resource if there is one.
func (c *Catalog[S, R]) Get(name string) (R, bool) { return c.byName.Get(name) }

// Find returns a resource, or an error that says how to create it.
func (c *Catalog[S, R]) Find(name string) (R, error) {
	resource, ok := c.byName.Get(name)
	if !ok {
		return resource, core.Errorf(core.NotFound, "there is no %s %q; create it", c.noun, name).
			Suggest(remedy.Create{Noun: c.noun, Name: name})
	}
	return resource, nil
}

// Ascend visits the resources from a name on, in order. The catalog must not change meanwhile.
func (c *Catalog[S, R]) Ascend(from string, visit func(string, R) bool) { c.byName.Ascend(from, visit) }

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
			"shorten its longest texts and lists (each &, < and > counts as six bytes)",
			c.noun, len(encoded), settingsBytes)
	}
	if !readsBack[S](encoded) {
		return Storable[S]{}, core.Errorf(core.Invalid, "a setting of this %s is not UTF-8; "+
			"send it as UTF-8, in a URL too", c.noun)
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
