package access

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// slots gives out the slot that has been free for longest, since a node that lags may still have clients in one
// that was just freed. The order is stored, so that it holds from leader to leader. A nil slots gives none.
type slots struct {
	catalog *store.Catalog[[]int, struct{}]
	// freed has as its settings the slots that tokens have given up, oldest first.
	freed store.Definition[[]int]
	// unused are those that no token is known to have had.
	unused []int
}

// UseSlots gives one to each token that lacks it, and to each that is made or changed from now on.
func (t *Tokens) UseSlots(s *store.Store) error {
	return s.Do(func(tx *store.Tx) error {
		var lacking []*token
		taken := map[int]bool{}
		t.catalog.Ascend("", func(_ string, each *token) bool {
			taken[each.Settings.Slot] = true
			if each.Settings.Slot == 0 {
				lacking = append(lacking, each)
			}
			return true
		})
		t.slots = loadSlots(tx, taken)
		for _, each := range lacking {
			each.Settings.Slot = t.slots.next()
			each.caller.slot = each.Settings.Slot
			t.slots.exchange(tx, each.Settings.Slot, 0)
			storable, err := t.catalog.Check(each.Settings)
			tx.Must(err) // core.TokenPatterns keeps a token to a third of what fits
			t.catalog.Put(tx, each.Definition, storable, each)
		}
		return nil
	})
}

// loadSlots goes by the tokens where the stored order differs, as it may after a salvage or a time as a lone server.
func loadSlots(tx *store.Tx, taken map[int]bool) *slots {
	s := &slots{catalog: store.NewCatalog[[]int, struct{}]("slots")}
	// An order that cannot be read is no reason not to lead.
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

// next always finds one, since there are more slots than tokens.
func (s *slots) next() int {
	switch {
	case s == nil:
		return 0
	case len(s.unused) > 0:
		return s.unused[0]
	}
	return s.freed.Settings[0]
}

// exchange notes that a token takes one slot and gives up another. Either may be 0.
func (s *slots) exchange(tx *store.Tx, taken, given int) {
	if s == nil {
		return
	}
	isTaken := func(slot int) bool { return slot == taken }
	s.unused, s.freed.Settings = slices.DeleteFunc(s.unused, isTaken), slices.DeleteFunc(s.freed.Settings, isTaken)
	if given == 0 {
		return // loadSlots drops a taken one
	}
	if s.freed.ID == 0 {
		s.freed = s.catalog.Define(tx, "freed", s.freed.Settings)
	}
	s.freed.Settings = append(s.freed.Settings, given)
	storable, err := s.catalog.Check(s.freed.Settings)
	tx.Must(err) // at most core.TokenSlots small numbers
	s.catalog.Put(tx, s.freed, storable, struct{}{})
}
