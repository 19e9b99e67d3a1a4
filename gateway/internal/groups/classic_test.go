package groups

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// classic is a client of the classic protocol.
type classic struct {
	r       *rig
	request protoapi.JoinGroupRequest
	joining *joinPromise
	joined  *protoapi.JoinGroupAnswer
}

func (r *rig) classic(instanceID string, protocols ...string) *classic {
	c := &classic{r: r, request: protoapi.JoinGroupRequest{
		Member:           protoapi.GroupMember{Group: groupName, InstanceID: instanceID},
		SessionTimeout:   sessionTimeout,
		RebalanceTimeout: rebalanceTimeout,
		ProtocolType:     consumerProtocolType,
		Logs:             []string{"a"},
	}}
	for _, name := range protocols {
		c.request.Protocols = append(c.request.Protocols, protoapi.GroupProtocol{Name: name, Metadata: []byte(name)})
	}
	return c
}

func (c *classic) who() protoapi.GroupMember { return c.request.Member }

func (c *classic) join() (err error) {
	c.joining, err = run(c.r, c.r.Join, &c.request)
	return err
}

// takeAnswer takes the answer to a join, which must have come.
func (c *classic) takeAnswer() (err error) {
	c.r.Helper()
	if !c.joining.IsSettled() {
		c.r.Fatalf("the join is still waiting")
	}
	c.joined, err = c.joining.Wait(context.Background())
	c.joining = nil
	if err == nil {
		c.request.Member.ID = c.joined.MemberID
		c.request.Member.Generation = c.joined.Generation
	}
	return err
}

// sync has a leader assign to each member its metadata and its id.
func (c *classic) sync() (*syncPromise, error) {
	request := &protoapi.SyncGroupRequest{Member: c.who()}
	for i, m := range c.joined.Members {
		request.Assignments = append(request.Assignments, protoapi.MemberAssignment{
			MemberID: m.ID, Data: append(bytes.Clone(m.Metadata), m.ID...),
			Logs: []protoapi.GroupPartitions{{Log: protoapi.LogRef{Name: "a"}, Partitions: []int32{int32(i)}}},
		})
	}
	return run(c.r, c.r.Sync, request)
}

func (c *classic) assignment() []byte {
	c.r.Helper()
	promise, err := c.sync()
	c.r.must(err)
	c.r.want(promise.IsSettled(), true)
	answer, err := promise.Wait(context.Background())
	c.r.must(err)
	return answer.Assignment
}

func (c *classic) heartbeat() error {
	_, err := run(c.r, c.r.Heartbeat, new(c.who()))
	return err
}

// form has clients join together and sync. The first leads.
func (r *rig) form(clients ...*classic) {
	r.Helper()
	for _, c := range clients {
		r.must(c.join())
	}
	r.pass(gatheringPause)
	for _, c := range clients {
		r.must(c.takeAnswer())
		c.assignment()
	}
}

func TestMembersThatStartTogetherShareOneGenerationAndVoteForAProtocol(t *testing.T) {
	r := newRig(t)
	first, second, third := r.classic("", "x", "y", "z"), r.classic("", "z", "y", "x"), r.classic("", "y", "x")
	r.form(first, second, third)
	r.want([]any{first.joined.Generation, first.joined.Protocol, len(first.joined.Members)}, "[1 y 3]")
	r.want(string(third.assignment()), "y"+third.who().ID)
	r.wantReason(r.classic("", "z").join(), reason.InconsistentProtocol)

	described, err := r.nativeGroup("a")
	r.must(err)
	r.want([]any{len(described.Members), *described.Partitions[1].Member}, []any{3, second.who().ID})
}

func TestAnOfferedMemberIDExpires(t *testing.T) {
	r := newRig(t)
	prompt, slow := r.classic("", "x"), r.classic("", "x")
	for _, c := range []*classic{prompt, slow} {
		c.request.AsksForID = true
		err := c.join()
		r.wantReason(err, reason.MemberIDRequired)
		core.AsError(err).Detail("member", &c.request.Member.ID)
	}
	r.want(r.Has(groupName), false)
	r.form(prompt)
	r.pass(sessionTimeout)
	r.wantReason(slow.join(), reason.UnknownMember)
	r.want(len(r.offers.expiry), 0)
}

func TestAMemberThatOnlyHeartbeatsIsRemovedAtTheRebalanceTimeout(t *testing.T) {
	r := newRig(t)
	busy, newcomer := r.classic("", "x"), r.classic("", "x")
	r.form(busy)
	r.must(newcomer.join())
	r.must(r.commit(busy.who(), "a", 0, 1))
	for range rebalanceTimeout / (5 * time.Second) {
		r.wantReason(busy.heartbeat(), reason.Rebalancing)
		r.pass(5 * time.Second)
	}
	r.must(newcomer.takeAnswer())
	r.want(newcomer.joined.Leader, newcomer.who().ID)
	r.wantReason(busy.heartbeat(), reason.UnknownMember)
	r.wantReason(r.commit(newcomer.who(), "a", 0, 2), reason.Rebalancing)

	// A leader that never syncs goes the same way.
	for range rebalanceTimeout / (5 * time.Second) {
		r.must(newcomer.heartbeat())
		r.pass(5 * time.Second)
	}
	r.want(r.describe().State, "Empty")
	r.wantNothingHeld()
}

func TestAStaticMemberReturnsWithoutARebalanceAndFencesItsFormerSelf(t *testing.T) {
	r := newRig(t)
	former, other := r.classic("one", "x"), r.classic("two", "x")
	r.form(former, other)
	had := former.assignment()

	for _, canSkip := range []bool{true, false} {
		returned := r.classic("one", "x")
		returned.request.CanSkipAssignment = canSkip
		r.must(returned.join())
		r.must(returned.takeAnswer())
		r.want(returned.joined.SkipAssignment, canSkip)
		r.want(returned.joined.Leader == returned.who().ID, canSkip)
		r.restart()
		r.want(returned.assignment(), had)
		r.wantReason(former.heartbeat(), reason.FencedInstance)
		r.wantReason(r.commit(former.who(), "a", 0, 1), reason.FencedInstance)
		r.must(other.heartbeat())
	}
}

func TestAGroupWithLargeMetadataGoesOnAfterARestart(t *testing.T) {
	r := newRig(t)
	c := r.classic("", "x")
	c.request.Protocols[0].Metadata = bytes.Repeat([]byte("m"), 2*core.ValueBytes)
	r.form(c)
	had := c.assignment()
	r.clock.Advance(sessionTimeout - time.Second)
	r.restart()
	r.pass(sessionTimeout - time.Second)

	syncs := r.disk.Syncs()
	r.must(c.heartbeat())
	r.must(c.heartbeat())
	r.want(r.disk.Syncs(), syncs)
	r.want(bytes.Equal(c.assignment(), had), true)

	c.request.Protocols[0].Metadata = []byte("short")
	r.form(c)
	r.restart()
	r.want(string(r.describe().Members[0].Metadata), "short")

	c.request.Protocols[0].Metadata = make([]byte, maxGroupBytes)
	r.wantReason(c.join(), reason.GroupFull)
}

func TestAnEmptyGroupGoesAwayOnceItHasNoOffsets(t *testing.T) {
	r := newRig(t)
	c := r.classic("", "x")
	r.form(c)
	r.must(r.commit(c.who(), "b", 0, 1))
	r.must(r.leave(c.who().ID))
	_, err := r.nativeGroup("a")
	r.want(core.AsError(err).Kind, core.NotFound)

	r.pass(linger)
	r.want(r.describe().ProtocolType, consumerProtocolType)
	r.deleteLog("b")
	r.pass(linger)
	r.restart()
	r.want(r.Has(groupName), false)
}

func TestNoTokenDisturbsAGroupOnLogsThatItMayNotConsume(t *testing.T) {
	r := newRig(t)
	owner, stranger := &token{"owner", []string{"a"}}, &token{"stranger", []string{"b", groupName}}
	r.caller = owner
	c := r.classic("one", "x")
	r.form(c)
	r.must(r.commit(c.who(), "a", 0, 1))
	r.want(core.AsError(r.commit(c.who(), "b", 0, 1)).Kind, core.Forbidden)

	r.caller = stranger
	usurper := r.classic("one", "x")
	usurper.request.Logs = []string{"b"}
	_, describeErr := run(r, r.Describe, &protoapi.GroupRequest{Group: groupName})
	for _, err := range []error{
		usurper.join(), c.heartbeat(), r.leave(c.who().ID), r.commit(c.who(), "b", 0, 1), describeErr,
	} {
		r.wantReason(err, reason.GroupForbidden)
	}
	listed, err := run(r, r.List, &protoapi.ListGroupsRequest{})
	r.must(err)
	r.want(len(listed.Groups), 0)

	// Its offsets guard the group when the members have gone.
	r.pass(sessionTimeout)
	r.wantReason(usurper.join(), reason.GroupForbidden)
	_, err = run(r, r.Delete, &protoapi.GroupRequest{Group: groupName})
	r.wantReason(err, reason.GroupForbidden)
	r.caller = owner
	_, err = run(r, r.Delete, &protoapi.GroupRequest{Group: groupName})
	r.must(err)

	worker := r.classic("", "x")
	worker.request.Logs = nil
	worker.request.Opaque = true
	r.want(core.AsError(worker.join()).Kind, core.Forbidden)
	r.caller = stranger
	r.form(worker)
	r.caller = owner
	r.wantReason(r.leave(worker.who().ID), reason.GroupForbidden)
}
