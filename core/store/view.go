package store

import (
	"errors"
	"strings"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"
	"github.com/tidwall/btree"
)

// overlay holds, in memory, the key changes that Badger does not have yet.
type overlay = btree.Map[string, change]

// change is a key's newest value, or nil for its deletion.
type change struct {
	value []byte
	// fresh means that no older layer has the key, so deleting it needs no tombstone.
	fresh bool
}

// overlayDegree keeps the tree's nodes small, because the first change to a node after each snapshot copies it.
const overlayDegree = 8

// newOverlay returns an empty overlay.
func newOverlay() *overlay { return btree.NewMap[string, change](overlayDegree) }

// generation is Badger as of one checkpoint. All readers share its
// transaction: opening a new one would wait for a checkpoint's sync.
type generation struct {
	txn *badger.Txn
	// snapshots counts the open snapshots that read this generation.
	snapshots atomic.Int64
	// dead lists the segments that no later generation needs.
	dead []uint64
}

// view is the whole key space: two overlays on top of Badger. A key's value is that of the first layer that has it.
type view struct {
	// top takes new changes.
	top *overlay
	// frozen is the overlay that a checkpoint is writing to Badger. It is empty between checkpoints.
	frozen *overlay
	base   *generation
	// index is the index of the first journal entry that a durable view does not show.
	index uint64
}

// Set changes a key in the top overlay, and returns by how many bytes that has grown. A nil value deletes the key.
// isNew promises that the key does not exist yet.
func (v *view) Set(key string, value []byte, isNew bool) (growth int) {
	// An item takes 48 bytes, and the tree's nodes are about half full.
	const itemOverhead = 112
	old, had := v.top.Get(key)
	if had {
		growth -= len(key) + cap(old.value) + itemOverhead
		isNew = old.fresh
	}
	if value == nil && isNew {
		v.top.Delete(key)
		return growth
	}
	v.top.Set(key, change{value: value, fresh: isNew})
	return growth + len(key) + cap(value) + itemOverhead
}

// get returns a key's value, or nil if the key does not exist.
func (v *view) get(key string) ([]byte, error) {
	if c, ok := v.top.Get(key); ok {
		return c.value, nil
	}
	if c, ok := v.frozen.Get(key); ok {
		return c.value, nil
	}
	item, err := v.base.txn.Get([]byte(key))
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

// scan visits in order the keys that have the prefix and are not before from, until visit returns false.
func (v *view) scan(prefix, from string, visit func(key string, value []byte) bool) error {
	from = max(from, prefix)
	top, frozen := seekOverlay(v.top, prefix, from), seekOverlay(v.frozen, prefix, from)
	// Without Prefix, Badger walks on through the deleted keys of whatever follows.
	base := v.base.txn.NewIterator(badger.IteratorOptions{Prefix: []byte(prefix)})
	defer base.Close()
	base.Seek([]byte(from))
	for {
		// Find the smallest key in any layer. If several have it, the newest layer wins.
		key, found := "", base.Valid()
		if found {
			key = string(base.Item().Key())
		}
		baseKey := key
		var newest *overlayCursor
		for _, layer := range [...]*overlayCursor{&frozen, &top} {
			if layer.valid && (!found || layer.Key() <= key) {
				key, found, newest = layer.Key(), true, layer
			}
		}
		if !found {
			return nil
		}

		var value []byte
		if newest != nil {
			value = newest.Value().value
		} else {
			var err error
			if value, err = valueOf(base.Item()); err != nil {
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
	btree.MapIter[string, change]
	prefix string
	valid  bool
}

func seekOverlay(o *overlay, prefix, from string) overlayCursor {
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
