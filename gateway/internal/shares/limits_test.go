package shares_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/clocktest"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/bridge"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// limitRig has the log "jobs", of one partition.
type limitRig struct {
	*bridge.Bridge
	t      *testing.T
	log    uint64
	epochs map[string]int32
}

func newLimitRig(t *testing.T) *limitRig {
	t.Parallel()
	r := &limitRig{t: t, epochs: map[string]int32{}}
	s, err := store.Open(store.Options{Dir: t.TempDir(), Clock: clocktest.New()})
	r.must(err)
	r.Bridge, err = bridge.Open(s, core.DefaultLimits())
	r.must(err)
	t.Cleanup(func() {
		r.Close()
		r.must(s.Close())
	})
	r.must(s.Do(func(tx *store.Tx) error {
		edit := &api.LogEdit{}
		r.must(api.Bind([]byte(`{"name":"jobs"}`), edit, r.Limits))
		_, err := r.Logs.Put(tx, edit)
		if log, err := r.Logs.Find("jobs"); err == nil {
			r.log = uint64(log.ID)
		}
		return err
	}))
	return r
}

func (r *limitRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// fill returns how many calls of add succeed before one is refused for that reason.
func (r *limitRig) fill(why reason.Reason, add func(id string) error) (count int) {
	r.t.Helper()
	for ; count < 100_000; count++ {
		if err := add(strconv.Itoa(count)); err != nil {
			if reason.Of(core.AsError(err)) != why {
				r.t.Fatal(err)
			}
			break
		}
	}
	return count
}

func (r *limitRig) heartbeat(group, member string, epoch int32, logs ...string) error {
	request := &protoapi.ShareHeartbeatRequest{Group: group, Member: member, Epoch: epoch, Subscribes: true, Logs: logs}
	_, err := r.Store.Update(func(tx *store.Tx) error {
		_, err := r.Shares.Heartbeat(tx, admin{}, request)
		return err
	})
	return err
}

// fetch takes up to most messages for a member of the group "g", and returns how many it has got.
func (r *limitRig) fetch(member string, most int, acks ...protoapi.ShareAcks) (int, error) {
	request := &protoapi.ShareFetchRequest{Connection: member}
	request.Session = protoapi.ShareSession{Group: "g", Member: member, Epoch: r.epochs[member]}
	request.Max = most
	request.Acks = acks
	request.Added = []protoapi.SharePartitions{{Log: r.log, Partitions: []int{0}}}
	finish, err := r.Shares.Fetch(admin{}, request)
	r.must(err)
	answer, err := finish(r.t.Context())
	if err != nil {
		return 0, err
	}
	r.epochs[member]++
	return answer.Len(), nil
}

func (r *limitRig) disconnect(member string) {
	r.must(r.Store.Do(func(tx *store.Tx) error {
		_, err := r.Shares.Disconnect(tx, &protoapi.ShareDisconnectRequest{Connection: member})
		return err
	}))
}

func (r *limitRig) wantTaken(member string, want int, acks ...protoapi.ShareAcks) {
	r.t.Helper()
	total := 0
	for count := -1; count != 0; acks = nil {
		var err error
		count, err = r.fetch(member, 7000, acks...)
		r.must(err)
		total += count
	}
	if total != want {
		r.t.Fatalf("%s got %d messages, want %d", member, total, want)
	}
}

func TestALogHasRoomForSoManyGroups(t *testing.T) {
	r := newLimitRig(t)
	join := func(group string) error { return r.heartbeat(group, "m", protoapi.ShareBegin, "jobs") }
	if count := r.fill(reason.GroupFull, join); count != core.LogFollowers {
		t.Fatalf("%d groups have joined", count)
	}
	r.must(r.heartbeat("0", "m", protoapi.ShareEnd))
	r.must(r.Store.Do(func(tx *store.Tx) error {
		_, err := r.Shares.Delete(tx, admin{}, &protoapi.GroupRequest{Group: "0"})
		return err
	}))
	r.must(join("another"))
}

func TestAGroupHasRoomForSoManyMembersAndSessions(t *testing.T) {
	r := newLimitRig(t)
	r.must(r.heartbeat("g", "first", protoapi.ShareBegin, "jobs"))
	begin := func(member string) error {
		_, err := r.fetch(member, 0)
		return err
	}
	sessions := r.fill(reason.SessionLimit, begin)
	r.disconnect("0")
	r.must(begin("another"))

	join := func(member string) error { return r.heartbeat("other", member, protoapi.ShareBegin, "jobs") }
	members := r.fill(reason.GroupFull, join)
	r.must(r.heartbeat("other", "0", protoapi.ShareEnd))
	r.must(join("another"))
	if min(sessions, members) < 3500 || max(sessions, members) > core.GroupMembers {
		t.Fatalf("a group has had %d sessions, and one %d members", sessions, members)
	}
}

func TestMembersAndGroupsHoldSoManyLeases(t *testing.T) {
	r := newLimitRig(t)
	r.must(r.heartbeat("g", "first", protoapi.ShareBegin, "jobs"))
	const batch = 10_000
	request := &api.BatchRequest{}
	text := fmt.Sprintf(`{"name":"jobs","messages":[%s{"value":1}]}`, strings.Repeat(`{"value":1},`, batch-1))
	r.must(api.Bind([]byte(text), request, r.Limits))
	for range core.FollowerMessages/batch + 1 {
		done, err := r.Publish(api.LogMode, request)
		r.must(err)
		r.must(done.Ticket.Wait())
	}

	for member := range core.FollowerMessages / core.FollowerLeases {
		r.wantTaken(strconv.Itoa(member), core.FollowerLeases)
	}
	r.wantTaken("late", 0)
	accepted := protoapi.VerdictRange{First: 0, Last: 9, Verdicts: []protoapi.Verdict{protoapi.Accept}}
	r.wantTaken("0", 10, protoapi.ShareAcks{Log: r.log, Ranges: []protoapi.VerdictRange{accepted}})
	r.disconnect("1")
	r.wantTaken("late", core.FollowerLeases)
}
