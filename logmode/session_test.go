package logmode

import (
	"fmt"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

const manyGroups, manyPartitions = 40, 1024

// withManyGroups has each group polled by one member.
func withManyGroups(t *testing.T, partitions int) *rig {
	t.Parallel()
	r := newRig(t, fmt.Sprintf(`{"partitions":%d}`, partitions))
	for i := range manyGroups {
		request := api.PollRequest{MemberRequest: asMember("m")}
		request.Group = fmt.Sprint("g", i)
		_, err := r.pollOnce(request)
		r.must(err)
	}
	return r
}

func TestGrowingALogLeavesEachGroupsRebalanceToItsNextUse(t *testing.T) {
	r := withManyGroups(t, 1)
	before := r.keysIn(tableGroupState)
	r.configure(fmt.Sprintf(`{"partitions":%d}`, manyPartitions))
	r.publish(keyed("a", "1"), keyed("b", "2"))
	if counts, _ := r.log().Counts(); counts.Backlog != 2*manyGroups {
		t.Errorf("the groups lag by %d, want %d", counts.Backlog, 2*manyGroups)
	}
	r.restart()
	if written := r.keysIn(tableGroupState) - before; written != 0 {
		t.Errorf("growth and a start wrote %d keys of groups", written)
	}
	_, err := underLock(r, r.engine.ListGroups, &api.PartsRequest{Target: api.Target{Name: logName}})
	r.must(err)
	if written := r.keysIn(tableGroupState) - before; written > groupWork+manyPartitions {
		t.Errorf("a list wrote %d keys of groups", written)
	}
	var last api.Group
	l := r.log()
	r.must(r.store.Do(func(*store.Tx) error {
		_, g, _ := l.groups.Max()
		last = g.describe()
		return nil
	}))
	if len(last.Partitions) != manyPartitions || last.Lag != 2 {
		t.Errorf("the last group is listed with %d partitions and a lag of %d", len(last.Partitions), last.Lag)
	}
	request := asMember("m")
	request.Group = last.Name
	membership, err := underLock(r, r.engine.Heartbeat, &request)
	r.must(err)
	if len(membership.Partitions) != manyPartitions {
		t.Errorf("its member owns %d partitions", len(membership.Partitions))
	}
}

func TestSessionsThatEndTogetherAreExpiredOverSeveralTicks(t *testing.T) {
	r := withManyGroups(t, manyPartitions)
	r.clock.Advance(time.Duration(api.DefaultSession))
	l, members := r.log(), manyGroups
	for due := time.Duration(0); due <= r.clock.Uptime(); {
		before := members
		r.must(r.store.Do(func(tx *store.Tx) error {
			due = r.engine.Tick(tx)
			members = l.Members()
			return nil
		}))
		if expired := before - members; expired == 0 || expired*manyPartitions > groupWork+manyPartitions {
			t.Fatalf("one turn expired %d groups", expired)
		}
	}
	if members != 0 {
		t.Errorf("%d members are left", members)
	}
}
