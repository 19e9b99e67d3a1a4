package logmode

import (
	"slices"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

func tombstoneOfA() core.Message {
	return core.Message{Key: []byte("a"), Kind: core.Tombstone}
}

func (r *rig) wantFetched(partition int, wantGap bool, want ...int64) {
	r.Helper()
	all, endsInGap := r.fetchToEnd(partition, r.describe().Stats.Partitions[partition].Earliest)
	var got []int64
	for _, delivery := range all {
		got = append(got, delivery.Offset)
	}
	if !slices.Equal(got, want) || endsInGap != wantGap {
		r.Fatalf("a fetch gets the offsets %v and a gap: %v; want %v and %v", got, endsInGap, want, wantGap)
	}
}

func TestAFetchDoesNotGetADeletedValueBack(t *testing.T) {
	r := newRig(t, `{"partitions":2,"compact":true,"tombstone_age":"0s"}`)
	r.must(r.store.RequireFormat(store.WideFormat))
	r.appendIn(0, 0, keyed("a", "deleted"))
	r.clock.Advance(time.Second)
	r.appendIn(0, 1, tombstoneOfA(), keyed("b", "stays"))
	r.must(r.engine.Compact())
	r.wantFetched(0, true)
	r.wantFetched(1, false, 1)
}

func TestAStoreOfTheFirstFormatKeepsNoTombstone(t *testing.T) {
	r := newRig(t, `{"compact":true,"tombstone_age":"0s"}`)
	r.publish(tombstoneOfA())
	r.must(r.engine.Compact())
	if kept := r.keysIn(tableKept); kept > 0 || r.store.Format() != store.FormatVersion {
		t.Fatalf("%d tombstones are kept in format %d", kept, r.store.Format())
	}
	r.wantFetched(0, true)
}

func TestAKeptTombstoneIsDeletedByItsTime(t *testing.T) {
	for name, deleteOld := range map[string]func(*rig) error{
		"max_age": func(r *rig) error { return r.engine.Retain() },
		"truncation": func(r *rig) error {
			_, err := r.truncate(api.AtTime(r.clock.Wall().Add(-time.Hour)), nil)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, `{"compact":true,"keys_per_partition":true,"tombstone_age":"0s","max_age":"1h"}`)
			r.publish(tombstoneOfA())
			r.must(r.engine.Compact())
			r.restart()
			r.clock.Advance(59 * time.Minute)
			r.must(deleteOld(r))
			r.wantFetched(0, false, 0)

			r.clock.Advance(2 * time.Minute)
			r.must(deleteOld(r))
			r.wantFetched(0, false)
			if kept := r.keysIn(tableKept); kept > 0 {
				t.Error("the tombstone is still stored")
			}
		})
	}
}
