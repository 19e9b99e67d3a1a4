package logmode

import (
	"github.com/tandem-mq/tandem/core/store"
)

// refHolders lets the store repack the batches that logs hold. It implements store.Holders.
type refHolders struct{ engine *Engine }

var refKeyBytes = len(store.Key(0, 0, tableRefs, 0))

// Owns goes by the length too, since a queue has a table of the same number.
func (refHolders) Owns(key string) bool {
	return store.KeyTable(key) == tableRefs && len(key) == refKeyBytes
}

func (refHolders) Records(_ string, value []byte, visit func(first, count int)) error {
	r, err := decodeRef(value)
	for _, each := range r.runs {
		visit(each.record, each.count)
	}
	return err
}

// Lock is the only one to hold the locks of several logs, so their order does not matter.
func (h refHolders) Lock(keys []string) (unlock func(), err error) {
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
		l.reshaping.Lock()
	}
	return func() {
		for l := range logs {
			l.reshaping.Unlock()
		}
	}, nil
}

// Repoint leaves the ref's bytes as they are, so that it changes neither the log's stats nor what retention takes.
func (h refHolders) Repoint(tx *store.Tx, key string, move *store.Move) {
	l := h.engine.byID[store.KeyResource(key)]
	if l == nil {
		return
	}
	p := l.partitions[store.KeyPartition(key)]
	if int64(store.KeyNumber(key, 0)) < p.staged.earliest {
		return // the sweeper owns it
	}
	r, err := decodeRef(tx.Get(key))
	if err != nil || r.batch != move.From {
		return
	}
	for i, each := range r.runs {
		var kept bool
		r.runs[i].record, kept = move.Record(each.record, each.count)
		if !kept {
			return
		}
	}
	r.batch = move.To
	tx.Put(key, r.encode())
	tx.Release(move.From)
	tx.Retain(move.To)
	p.staged.rewrites++
	p.touch(tx)
}
