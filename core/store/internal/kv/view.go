// Package kv is the store's ordered key space: Badger on disk (state.go), under in-memory overlays that hold the
// changes since the last checkpoint (view.go). Start with [View]. The package takes no locks; its callers do.
package kv

import (
	"errors"
	"strings"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"
	"github.com/tidwall/btree"

	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// Overlay holds, in memory, the key changes that Badger does not have yet.
type Overlay = btree.Map[string, Change]

// Change is a key's newest value, or nil for its deletion.
type Change struct {
	Value []byte
	// fresh means that no older layer has the key, so deleting it needs no tombstone.
	fresh bool
}

// overlayDegree keeps the tree's nodes small, because the first change to a node after each snapshot copies it.
const overlayDegree = 8

// NewOverlay returns an empty overlay.
func NewOverlay() *Overlay { return btree.NewMap[string, Change](overlayDegree) }

// Generation is Badger as of one checkpoint. All readers share its
// transaction: opening a new one would wait for a checkpoint's sync.
type Generation struct {
	txn *badger.Txn
	// Snapshots counts the open snapshots that read this generation.
	Snapshots atomic.Int64
	// Dead lists the segments that no later generation needs.
	Dead []uint64
}

// Discard ends the generation's read transaction. No view may use it afterwards.
func (g *Generation) Discard() { g.txn.Discard() }

// View is the whole key space: two overlays on top of Badger. A key's value is that of the first layer that has it.
type View struct {
	// Top takes new changes.
	Top *Overlay
	// Frozen is the overlay that a checkpoint is writing to Badger. It is empty between checkpoints.
	Frozen *Overlay
	Base   *Generation
	// Index is the index of the first journal entry that a durable view does not show.
	Index uint64
}

// Set changes a key in the top overlay, and returns by how many bytes that has grown. A nil value deletes the key.
// isNew promises that the key does not exist yet.
func (v *View) Set(key string, value []byte, isNew bool) (growth int) {
	// An item takes 48 bytes, and the tree's nodes are about half full.
	const itemOverhead = 112
	old, had := v.Top.Get(key)
	if had {
		growth -= len(key) + cap(old.Value) + itemOverhead
		isNew = old.fresh
	}
	if value == nil && isNew {
		v.Top.Delete(key)
		return growth
	}
	v.Top.Set(key, Change{Value: value, fresh: isNew})
	return growth + len(key) + cap(value) + itemOverhead
}

// Get returns a key's value, or nil if the key does not exist.
func (v *View) Get(key string) ([]byte, error) {
	if c, ok := v.Top.Get(key); ok {
		return c.Value, nil
	}
	if c, ok := v.Frozen.Get(key); ok {
		return c.Value, nil
	}
	item, err := v.Base.txn.Get([]byte(key))
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return valueOf(item)
}

// valueOf copies a value out of Badger. An empty value is not nil, because nil means that the key is absent.
func valueOf(item *badger.Item) ([]byte, error) {
	value, err := item.ValueCopy(nil)
	if value == nil {
		value = []byte{}
	}
	return value, err
}

// Scan visits in order the keys that have the prefix and are not before from, until visit returns false.
func (v *View) Scan(prefix, from string, visit func(key string, value []byte) bool) error {
	from = max(from, prefix)
	top := seekOverlay(v.Top, prefix, from)
	frozen := seekOverlay(v.Frozen, prefix, from)
	// Without Prefix, Badger walks on through the deleted keys of whatever follows.
	base := v.Base.txn.NewIterator(badger.IteratorOptions{Prefix: []byte(prefix)})
	defer base.Close()
	base.Seek([]byte(from))
	for {
		// Find the smallest key in any layer. If several have it, the newest layer wins.
		key := ""
		found := base.Valid()
		if found {
			key = string(base.Item().Key())
		}
		baseKey := key
		var newest *overlayCursor
		for _, layer := range [...]*overlayCursor{&frozen, &top} {
			if layer.valid && (!found || layer.Key() <= key) {
				key = layer.Key()
				found = true
				newest = layer
			}
		}
		if !found {
			return nil
		}

		var value []byte
		if newest != nil {
			value = newest.Value().Value
		} else {
			var err error
			value, err = valueOf(base.Item())
			if err != nil {
				return err
			}
		}
		if value != nil && !visit(key, value) {
			return nil
		}

		top.pass(key)
		frozen.pass(key)
		if key == baseKey {
			base.Next()
		}
	}
}

// overlayCursor iterates over the keys of an overlay that have a prefix.
type overlayCursor struct {
	btree.MapIter[string, Change]
	prefix string
	valid  bool
}

func seekOverlay(o *Overlay, prefix, from string) overlayCursor {
	c := overlayCursor{MapIter: o.Iter(), prefix: prefix}
	c.valid = c.Seek(from) && strings.HasPrefix(c.Key(), prefix)
	return c
}

// pass advances the cursor if it is at key.
func (c *overlayCursor) pass(key string) {
	if c.valid && c.Key() == key {
		c.valid = c.Next() && strings.HasPrefix(c.Key(), c.prefix)
	}
}

// Locate returns a batch's location. For a batch that does not exist it returns the zero location.
func (v *View) Locate(id schema.BatchID) (schema.Location, error) {
	value, err := v.Get(schema.BatchKey(id))
	if value == nil || err != nil {
		return schema.Location{}, err
	}
	return schema.DecodeLocation(id, value)
}

// ChunkBytes is about how many bytes of keys and values [View.Chunks] reads at a time.
const ChunkBytes = 256 << 10

// Pair is a key with its value.
type Pair struct {
	Key   string
	Value []byte
}

// Chunks is Scan for a visitor that may be slow. It reads a chunk of keys and closes Badger's iterator before it calls
// visit, because an open iterator keeps Badger from deleting files.
func (v *View) Chunks(prefix, from string, visit func([]Pair) error) error {
	for {
		var pairs []Pair
		bytes := 0
		err := v.Scan(prefix, from, func(key string, value []byte) bool {
			pairs = append(pairs, Pair{key, value})
			bytes += len(key) + len(value)
			return bytes < ChunkBytes
		})
		if err == nil && len(pairs) > 0 {
			err = visit(pairs)
		}
		if err != nil || bytes < ChunkBytes {
			return err
		}
		from = schema.After(pairs[len(pairs)-1].Key)
	}
}

// Each is Chunks with one call of visit for each key.
func (v *View) Each(prefix, from string, visit func(key string, value []byte) error) error {
	return v.Chunks(prefix, from, func(pairs []Pair) error {
		for _, p := range pairs {
			if err := visit(p.Key, p.Value); err != nil {
				return err
			}
		}
		return nil
	})
}
