package bridge

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// A message that is a duplicate when its transaction is prepared is not checked any further. So it must still be one
// at the commit, though the id may have expired at its target by then. The transaction keeps its own copy of such ids.

// keptIDs is the part of the dedup store in which the transaction keeps those ids.
func (txn *preparedTransaction) keptIDs() dedupTarget {
	return dedupTarget{id: txn.ID, window: api.Duration(core.MaxDuration)}
}

// findDuplicates returns the first result of each duplicate among the checked steps, by its key.
func findDuplicates(tx *store.Tx, steps []*step) (map[string][]byte, error) {
	duplicates := map[string][]byte{}
	size := 0
	for _, s := range steps {
		if s.publish == nil {
			continue
		}
		for _, m := range s.publish.dedup.messages {
			if !m.duplicate || duplicates[m.key] != nil {
				continue
			}
			if _, first := s.publish.dedup.target.loadResult(tx, m.key); first != nil {
				duplicates[m.key] = first
				size += len(first)
			}
			if size > core.DerivedBytes {
				return nil, core.Errorf(core.TooLarge,
					"the duplicates in this transaction went to too many places to keep; split it")
			}
		}
	}
	return duplicates, nil
}

// keepDuplicates stores the transaction's copy of what findDuplicates returned.
func (b *Bridge) keepDuplicates(tx *store.Tx, txn *preparedTransaction, duplicates map[string][]byte) {
	kept := txn.keptIDs()
	for key, first := range duplicates {
		b.storeResult(tx, kept, kept.prefix()+key, first)
	}
	b.sweeps.remove(kept.id) // they are deleted with the transaction, and never expire
}

// restoreDuplicates writes the kept ids back to the targets at which they have expired since the prepare.
func (b *Bridge) restoreDuplicates(tx *store.Tx, txn *preparedTransaction, steps []*step) {
	kept := txn.keptIDs()
	for op, s := range steps {
		if !slices.Contains(txn.Settings.DedupChecked, op) {
			continue
		}
		// If the target has stopped deduplicating, the shortest window is enough: time stands still under the lock.
		s.Publication.minWindow = 1
		target, err := b.dedupTargetOf(s.Publication.To)
		tx.Must(err)
		target.window = max(target.window, s.Publication.minWindow)
		for _, m := range checkIDs(tx, target, s.Publication, &drafts{}).messages {
			if m.key == "" || m.duplicate || target.hasID(tx, m.key) {
				continue
			}
			if _, first := kept.loadResult(tx, kept.prefix()+m.key); first != nil {
				b.storeResult(tx, target, m.key, first)
			}
		}
	}
}
