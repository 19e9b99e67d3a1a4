package logmode

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

func TestASubscriptionHandsOverWithoutCommittingWhatItWasNeverTold(t *testing.T) {
	r := newRig(t, `{"partitions":2,"compact":true,"tombstone_age":"0s"}`)
	subscription, err := r.engine.Join(&api.PollRequest{MemberRequest: asMember("a")}, true)
	r.must(err)
	defer subscription.Close()
	r.publish(core.Message{Key: []byte("k"), Kind: core.Tombstone, Partition: new(1)})
	r.must(r.engine.Compact())
	empty, err := subscription.Read(context.Background(), 0)
	r.must(err)
	if empty.Len() > 0 {
		t.Fatal("the tombstone is still there")
	}
	_, err = r.pollOnce(api.PollRequest{MemberRequest: asMember("b")})
	r.must(err)

	// With the context ended, a read that waits for a commit fails.
	ended, end := context.WithCancel(t.Context())
	end()
	answer, err := subscription.Read(ended, 0)
	if err != nil || !slices.Equal(answer.Partitions, []int{0}) {
		t.Fatalf("got %+v and %v; want partition 1 handed over", answer, err)
	}
}

func TestMorePartitionsThanOneReadMergesAllGetTheirTurn(t *testing.T) {
	const partitions = 2*core.MergedPartitions + 3
	r := newRig(t, fmt.Sprintf(`{"partitions":%d}`, partitions))
	r.publish(slices.Repeat([]core.Message{{}}, 25*partitions)...)
	seen := map[int]bool{}
	request := api.PollRequest{MemberRequest: asMember("a"), Max: 25 * core.MergedPartitions}
	for range 3 {
		answer, err := r.pollOnce(request)
		r.must(err)
		for d := range answer.All {
			seen[d.Partition] = true
		}
		// The partitions that have had their turn never run dry.
		r.publish(slices.Repeat([]core.Message{{Partition: new(0)}}, 25)...)
		request.Commit = answer.Next
	}
	all, err := r.read(api.ReadRequest{Max: 999})
	r.must(err)
	if len(seen) != partitions || len(all) != 25*(partitions+3) {
		t.Errorf("polls saw %d of %d partitions, and reads %d messages", len(seen), partitions, len(all))
	}
}

func TestAGroupsMembersAreBounded(t *testing.T) {
	r := newRig(t, "")
	_, err := r.pollOnce(api.PollRequest{MemberRequest: asMember("a")})
	r.must(err)
	l := r.log()
	r.must(l.update(func(*store.Tx) {
		g, _ := l.groups.Get("g")
		for len(g.members) < core.GroupMembers {
			name := fmt.Sprint(len(g.members))
			g.members[name] = &member{name: name, polling: 1}
		}
	}))
	_, refused := r.pollOnce(api.PollRequest{MemberRequest: asMember("b")})
	_, err = r.pollOnce(api.PollRequest{MemberRequest: asMember("a")})
	if err != nil || !errors.Is(refused, core.Busy) {
		t.Errorf("a member got %v, and one more %v", err, refused)
	}
}
