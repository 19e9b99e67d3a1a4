package access

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// accountSlots assigns tokens to slots. A cluster has a fixed set of numbered NATS accounts, and a token's slot is the
// number of the one that its clients use.
//
// The slot that has been free the longest is assigned first, since a node that lags may still have clients in one that
// was just freed. That order is stored, so that it survives a change of leader. A nil accountSlots assigns none.
type accountSlots struct {
	catalog *store.Catalog[[]int, struct{}]
	// freed is stored. Its Settings are the slots that tokens have given up, oldest first.
	freed store.Definition[[]int]
	// unused are those that no token is known to have had.
	unused []int
}

// UseSlots assigns a slot to each token that lacks one, and from then on to each token that is created or changed.
func (t *Tokens) UseSlots(s *store.Store) error {
	return s.Do(func(tx *store.Tx) error {
		var unassigned []*token
		taken := map[int]bool{}
		t.catalog.Ascend("", func(_ string, each *token) bool {
			taken[each.Settings.Slot] = true
			if each.Settings.Slot == 0 {
				unassigned = append(unassigned, each)
			}
			return true
		})

		t.slots = loadSlots(tx, taken)
		for _, each := range unassigned {
			each.Settings.Slot = t.slots.next()
			each.caller.slot = each.Settings.Slot
			t.slots.reassign(tx, each.Settings.Slot, 0)
			storable, err := t.catalog.Check(each.Settings)
			tx.Must(err) // core.TokenPatterns keeps a token to a third of what fits
			t.catalog.Put(tx, each.Definition, storable, each)
		}
		return nil
	})
}

// loadSlots reads the stored order. Where that disagrees with the slots that tokens have, as it may after a salvage or
// after running outside a cluster, the tokens win.
func loadSlots(tx *store.Tx, taken map[int]bool) *accountSlots {
	s := &accountSlots{catalog: store.NewCatalog[[]int, struct{}]("slots")}
	// An order that cannot be read must not keep this node from leading.
	_ = s.catalog.Load(tx, func(stored store.Definition[[]int]) (struct{}, error) {
		s.freed = stored
		return struct{}{}, nil
	})
	s.freed.Settings = slices.DeleteFunc(s.freed.Settings, func(slot int) bool { return taken[slot] })
	for slot := 1; slot <= core.TokenSlots; slot++ {
		if !taken[slot] && !slices.Contains(s.freed.Settings, slot) {
			s.unused = append(s.unused, slot)
		}
	}
	return s
}

// next returns the slot to assign next. There always is one, since there are more slots than tokens.
func (s *accountSlots) next() int {
	switch {
	case s == nil:
		return 0
	case len(s.unused) > 0:
		return s.unused[0]
	}
	return s.freed.Settings[0]
}

// reassign records that a token takes one slot and gives up another. Either may be 0, for none.
func (s *accountSlots) reassign(tx *store.Tx, taken, released int) {
	if s == nil {
		return
	}
	isTaken := func(slot int) bool { return slot == taken }
	s.unused = slices.DeleteFunc(s.unused, isTaken)
	s.freed.Settings = slices.DeleteFunc(s.freed.Settings, isTaken)
	if released == 0 {
		return // nothing needs storing, since loadSlots drops the slots that are taken
	}
	if s.freed.ID == 0 {
		s.freed = s.catalog.Define(tx, "freed", s.freed.Settings)
	}
	s.freed.Settings = append(s.freed.Settings, released)
	storable, err := s.catalog.Check(s.freed.Settings)
	tx.Must(err) // at most core.TokenSlots small numbers
	s.catalog.Put(tx, s.freed, storable, struct{}{})
}
