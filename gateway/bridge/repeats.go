package bridge

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// A message that is a duplicate when its transaction is prepared is not checked
// any further. So it must still be one at the commit, though its target may have
// forgotten the id by then. The transaction keeps its own copy of such ids.

func (h *heldTransaction) repeats() dedupTarget {
	return dedupTarget{id: h.ID, window: api.Duration(core.MaxDuration)}
}

// findRepeats returns the first result of each duplicate among the checked steps, by its key.
func findRepeats(tx *store.Tx, steps []*step) (map[string][]byte, error) {
	repeats, size := map[string][]byte{}, 0
	for _, s := range steps {
		if s.publish == nil {
			continue
		}
		for _, m := range s.publish.screen.messages {
			if !m.repeats || repeats[m.key] != nil {
				continue
			}
			if _, first := s.publish.screen.target.recall(tx, m.key); first != nil {
				repeats[m.key], size = first, size+len(first)
			}
			if size > core.DerivedBytes {
				return nil, core.Errorf(core.TooLarge, "the duplicates in this transaction went to too many places to keep; split it")
			}
		}
	}
	return repeats, nil
}

// keepRepeats stores the transaction's copy of what findRepeats returned.
func (b *Bridge) keepRepeats(tx *store.Tx, h *heldTransaction, repeats map[string][]byte) {
	kept := h.repeats()
	for key, first := range repeats {
		b.remember(tx, kept, kept.prefix()+key, first)
	}
	b.sweeps.remove(kept.id) // they go with the transaction, not with time
}

// restoreRepeats reminds the targets of the kept ids that they have forgotten.
func (b *Bridge) restoreRepeats(tx *store.Tx, h *heldTransaction, steps []*step) {
	kept := h.repeats()
	for op, s := range steps {
		if !slices.Contains(h.Settings.Screened, op) {
			continue
		}
		// The shortest window lasts for this turn, should the target have stopped deduplicating.
		s.Publication.leastWindow = 1
		target, err := b.dedupTargetOf(s.Publication.To)
		tx.Must(err)
		target.window = max(target.window, s.Publication.leastWindow)
		for _, m := range screenIDs(tx, target, s.Publication, &drafts{}).messages {
			if m.key == "" || m.repeats || target.knows(tx, m.key) {
				continue
			}
			if _, first := kept.recall(tx, kept.prefix()+m.key); first != nil {
				b.remember(tx, target, m.key, first)
			}
		}
	}
}
