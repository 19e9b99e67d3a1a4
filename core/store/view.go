package store

import (
	"errors"
	"strings"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"
	"github.com/tidwall/btree"
)

// overlay holds key changes that Badger does not have yet.
type overlay = btree.Map[string, change]

// change is a key's newest value, or nil for its deletion.
type change struct {
	value []byte
	// fresh means that no older layer has the key, so deleting it needs no tombstone.
	fresh bool
}

// Small nodes, because each entry copies those on the paths that it changes.
const overlayDegree = 8

func newOverlay() *overlay { return btree.NewMap[string, change](overlayDegree) }

// generation is Badger as of one checkpoint. All readers share its
// transaction: opening a new one would wait for a checkpoint's sync.
type generation struct {
	txn       *badger.Txn
	snapshots atomic.Int64
	// dead lists the segments that no later generation needs.
	dead []uint64
}

// view is the whole key space, newest layer first.
type view struct {
	top *overlay
	// frozen is being checkpointed; it is empty otherwise.
	frozen *overlay
	base   *generation
	// index is that of the first entry that a durable view does not show.
	index uint64
}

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

func valueOf(item *badger.Item) ([]byte, error) {
	value, err := item.ValueCopy(nil)
	if value == nil {
		value = []byte{}
	}
	return value, err
}

// scan merges the layers over the keys that have the prefix and are not before from.
func (v *view) scan(prefix, from string, visit func(key string, value []byte) bool) error {
	from = max(from, prefix)
	top, frozen := seekOverlay(v.top, prefix, from), seekOverlay(v.frozen, prefix, from)
	// Without Prefix, Badger walks on through the deleted keys of whatever follows.
	base := v.base.txn.NewIterator(badger.IteratorOptions{Prefix: []byte(prefix)})
	defer base.Close()
	base.Seek([]byte(from))
	for {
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

func (c *overlayCursor) pass(key string) {
	if c.valid && c.Key() == key {
		c.valid = c.Next() && strings.HasPrefix(c.Key(), c.prefix)
	}
}
