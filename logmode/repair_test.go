package logmode

import (
	"slices"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/core/store"
)

func TestARepairSaysWhenItMayShowUncommittedMessages(t *testing.T) {
	t.Parallel()
	r := &rig{failer: t, dir: t.TempDir(), clock: clocktest.New()}
	r.startOn(store.Disk{}) // a check reads the real folder
	r.configure(`{}`)
	r.publish(keyed("a", "before"))
	removed, open, aborting := r.beginTransaction(), r.beginTransaction(), r.beginTransaction()
	r.appendIn(removed, 0, keyed("a", "removed"))
	r.endTransaction(removed, false)
	r.must(r.engine.RemoveAborted())
	r.interleave(open, spansPerKey+1)
	r.appendIn(aborting, 0, keyed("a", "aborting"))
	r.endTransaction(aborting, false)
	l := r.log()
	p := l.partitions[0]
	first, second, sound := p.claims[0], p.claims[1], p.staged
	r.locked(func(tx *store.Tx) { tx.Put(store.Key(l.ID, 7, 0x2f, 1), []byte("another's")) })
	r.locked(func(tx *store.Tx) { r.must(tx.RequireFormat(store.WideFormat)) })
	r.stop()

	committed := sound
	committed.claims = 0
	const exposed = "from offset 2 on, it may show messages that were never committed"
	for _, c := range []struct {
		name, key string
		value     []byte
		stable    int64
		says      string
	}{
		{name: "no damage", key: l.key(0x2e), stable: 2},
		{"a lost claim", first.key(), nil, second.first, exposed},
		{"a damaged claim", first.key(), []byte{0xff}, second.first, exposed},
		{"lost spans", first.spansKey(2 * spansPerKey), nil, 2, exposed},
		{"a lost later claim", second.key(), nil, 2, exposed},
		{"a lost extent", p.key(tableExtent), nil, 2, "may show messages"},
		{"a lost commit", p.key(tableExtent), committed.encode(), 2, "will be removed as aborted"},
	} {
		v, err := store.Examine(t.Context(), r.dir, nil)
		r.must(err)
		v.Set(c.key, c.value)
		losses, err := Mend(v)
		r.must(err)
		said := strings.Join(slices.Concat(v.Faults, v.Notes), "\n")
		if !strings.Contains(said, c.says) || c.says == "" && (said != "" || len(losses) > 0) {
			t.Errorf("%s: the check says %q and has lost %v", c.name, said, losses)
		}
		r.must(v.Try(func(s *store.Store, tx *store.Tx) error {
			e, err := Open(tx, s, r.engine.limits)
			if err != nil {
				return err
			}
			if repaired := e.byID[l.ID].partitions; len(repaired) != 1 || repaired[0].staged.stable() != c.stable {
				t.Errorf("%s: %d partitions, the first with %+v", c.name, len(repaired), repaired[0].staged)
			}
			return nil
		}))
		r.must(v.Close())
	}
}
