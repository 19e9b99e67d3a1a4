package store

import (
	"encoding/json"
	"fmt"

	"github.com/tidwall/btree"

	"github.com/tandem-mq/tandem/core"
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
	return Key(shardResource, 0, tableCatalog) + noun + "/" + name
}

func (c *Catalog[S, R]) key(name string) string { return catalogKey(c.noun, name) }

// LoadError names the resource that could not be loaded.
type LoadError struct {
	Noun, Name string
	Err        error
}

func (e *LoadError) Error() string { return fmt.Sprintf("%s %q: %v", e.Noun, e.Name, e.Err) }

func (e *LoadError) Unwrap() error { return e.Err }

// Load reads the stored definitions, and calls revive to build each one's in-memory form.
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
		return resource, core.Errorf(core.NotFound, "there is no %[1]s %[2]q; create it with PUT /v1/%[1]ss/%[2]s or `tandem %[1]s create %[2]s`", c.noun, name)
	}
	return resource, nil
}

// Ascend visits the resources from a name on, in order. The catalog must not change meanwhile.
func (c *Catalog[S, R]) Ascend(from string, visit func(string, R) bool) { c.byName.Ascend(from, visit) }
