package groups

import (
	"testing"

	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

func TestACommitFromBeforeAHandoverIsRefusedWhileItsMemberGivesUpMore(t *testing.T) {
	r := newRig(t)
	first, second := r.consumer("1", "a"), r.consumer("2", "a")
	r.converge(first)
	before := first.who
	r.must(second.heartbeat())
	r.must(first.heartbeat())
	first.obey()
	r.must(r.consumer("3", "a").heartbeat())
	r.must(r.consumer("4", "a").heartbeat())
	r.must(first.heartbeat())
	r.must(second.heartbeat())
	r.want([]int{len(first.owned), len(first.told), len(second.told)}, "[2 1 1]")

	r.restart()
	handedOver := int(second.told[0].partition)
	r.must(r.commit(second.who, "a", handedOver, 100))
	r.wantReason(r.commit(before, "a", handedOver, 50), reason.StaleMemberEpoch)
	r.must(r.commit(first.who, "a", int(first.owned[1].partition), 7))
}

// missGrant has a member miss the answer that gives it all partitions, of which another member then wants half.
func (r *rig) missGrant() (unaware, waiting *consumer) {
	former := r.consumer("1", "a")
	unaware = r.consumer("2", "a")
	r.converge(former, unaware)
	r.must(former.quit(protoapi.LeaveEpoch))
	_, err := unaware.send()
	r.must(err)
	waiting = r.consumer("3", "a")
	r.must(waiting.heartbeat())
	return unaware, waiting
}

func TestAMemberThatKnowsOfALostAnswerDelaysNoHandover(t *testing.T) {
	r := newRig(t)
	unaware, waiting := r.missGrant()
	unaware.isUnsure = true
	r.want(r.converge(unaware, waiting), "[2 2]")
}

// A node that sends a heartbeat again to a new leader does not tell its client so.
func TestAMemberThatDoesNotKnowOfALostAnswerDelaysNoHandover(t *testing.T) {
	r := newRig(t)
	unaware, waiting := r.missGrant()
	r.wantReason(unaware.heartbeat(), reason.FencedMemberEpoch)
	unaware.abandon()
	r.want(r.converge(unaware, waiting), "[2 2]")
}

func TestAMemberThatHasMissedAnAnswerGoesOnIfTheGroupHasNotChangedSince(t *testing.T) {
	r := newRig(t)
	leaver, unaware := r.consumer("1", "a"), r.consumer("2", "a")
	r.converge(leaver, unaware)
	r.must(leaver.quit(protoapi.LeaveEpoch))
	_, err := unaware.send()
	r.must(err)
	r.restart()
	r.want(r.converge(unaware), "[4]")
}
