package access

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

func TestAFreedSlotIsReusedLastWhoeverLeads(t *testing.T) {
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	s, err := store.Open(store.Options{Dir: t.TempDir()})
	must(s, err)
	defer s.Close()
	const terms, changes, rest = 8, 150, core.TokenSlots - core.Tokens - 1
	random := rand.New(rand.NewPCG(1, 0))
	given := 0
	held := map[int]bool{}
	freedAt := map[int]int{}
	for term := range terms {
		tokens, err := Open(s, "the admin's secret")
		must(tokens, err)
		must(nil, tokens.UseSlots(s))
		change := func(tx *store.Tx, name string, revoke bool) error {
			if old, ok := tokens.catalog.Get(name); ok {
				held[old.Settings.Slot] = false
				freedAt[old.Settings.Slot] = given
				if revoke {
					_, _ = tokens.Delete(tx, &api.Target{Name: name})
				}
			}
			edit := &api.TokenEdit{Edit: api.Edit{Target: api.Target{Name: name}, Given: []string{"allow"}}}
			edit.Allow.View = []string{"#"}
			if _, err := tokens.Put(tx, edit); err != nil {
				return err
			}
			made, _ := tokens.catalog.Get(name)
			slot := made.caller.Slot()
			at, used := freedAt[slot]
			if slot < 1 || slot > core.TokenSlots || held[slot] || used && given-at < rest {
				return fmt.Errorf("term %d gives slot %d, which is held (%v) or was freed %d changes ago",
					term, slot, held[slot], given-at)
			}
			held[slot] = true
			given++
			return nil
		}
		must(nil, s.Do(func(tx *store.Tx) (err error) {
			for err == nil && given < core.Tokens {
				err = change(tx, fmt.Sprint("t", given), false)
			}
			for i := 0; err == nil && i < changes; i++ {
				err = change(tx, fmt.Sprint("t", random.IntN(core.Tokens)), i%2 == 0)
			}
			return err
		}))
	}
}
