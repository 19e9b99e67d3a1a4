package logmode

import (
	"github.com/tandem-mq/tandem/core/store"
)

// batchHolders implements store.Holders. It lets the store move the live records of a sparse batch into a new one, by
// finding and updating the index entries that refer to them.
type batchHolders struct{ engine *Engine }

var indexKeyBytes = len(store.Key(0, 0, tableIndex, 0))

// Owns checks the key's length too, since queues have a table with the same number.
func (batchHolders) Owns(key string) bool {
	return store.KeyTable(key) == tableIndex && len(key) == indexKeyBytes
}

func (batchHolders) Records(_ string, value []byte, visit func(first, count int)) error {
	entry, err := decodeIndexEntry(value)
	for _, each := range entry.runs {
		visit(each.record, each.count)
	}
	return err
}

// Lock takes the rewriteMu of each log that the keys belong to. Nothing else holds that lock for several logs at once,
// so the order does not matter.
func (h batchHolders) Lock(keys []string) (unlock func(), err error) {
	logs := map[*Log]struct{}{}
	_, err = h.engine.store.Inspect(func(*store.Tx) error {
		for _, key := range keys {
			if l := h.engine.byID[store.KeyResource(key)]; l != nil {
				logs[l] = struct{}{}
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for l := range logs {
		l.rewriteMu.Lock()
	}
	return func() {
		for l := range logs {
			l.rewriteMu.Unlock()
		}
	}, nil
}

// Repoint makes an index entry refer to the new batch. It leaves the entry's bytes as they are, so that repacking
// changes neither the log's stats nor what retention deletes.
func (h batchHolders) Repoint(tx *store.Tx, key string, move *store.Move) {
	l := h.engine.byID[store.KeyResource(key)]
	if l == nil {
		return
	}
	p := l.partitions[store.KeyPartition(key)]
	if int64(store.KeyNumber(key, 0)) < p.staged.earliest {
		return // it has been truncated away, and the store's sweep will release its batch
	}
	entry, err := decodeIndexEntry(tx.Get(key))
	if err != nil || entry.batch != move.From {
		return
	}
	for i, each := range entry.runs {
		var kept bool
		entry.runs[i].record, kept = move.Record(each.record, each.count)
		if !kept {
			return
		}
	}
	entry.batch = move.To
	tx.Put(key, entry.encode())
	tx.Release(move.From)
	tx.Retain(move.To)
	p.staged.rewrites++
	p.touch(tx)
}
