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

// keepRepeats copies the first results of the checked steps' duplicates.
func (b *Bridge) keepRepeats(tx *store.Tx, h *heldTransaction, steps []*step) {
	kept := h.repeats()
	for _, op := range h.Settings.Screened {
		screen := &steps[op].publish.screen
		for _, m := range screen.messages {
			if !m.repeats {
				continue
			}
			if _, first := screen.target.recall(tx, m.key); first != nil {
				b.remember(tx, kept, kept.prefix()+m.key, first)
			}
		}
	}
	delete(b.oldestID, kept.id) // they go with the transaction, not with time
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
		for _, m := range screenIDs(tx, target, s.Publication, nil).messages {
			if m.key == "" || m.repeats {
				continue
			}
			if _, first := kept.recall(tx, kept.prefix()+m.key); first != nil {
				b.remember(tx, target, m.key, first)
			}
		}
	}
}
