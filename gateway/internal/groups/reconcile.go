package groups

import (
	"cmp"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

const consumerProtocolType = "consumer"

// consumerGroup is the part of a group that only the consumer protocol uses.
type consumerGroup struct {
	// targetEpoch is the group's epoch for which the members' targets were worked out.
	targetEpoch int32
	// owners has the member that each partition is assigned to, or is being taken from.
	owners map[slot]*member
	// partitions is how many the targets have together, for each of which the group has been charged.
	partitions int
}

// consumerMember is the part of a member that only the consumer protocol uses. Its slots are sorted.
type consumerMember struct {
	// epoch is the targetEpoch that the member has reached, or a step toward it. knownEpoch is the one that it had when
	// it was told so.
	epoch, knownEpoch int32
	// intactEpoch is the first epoch since which it has lost no partition.
	intactEpoch int32
	// target is what it should have and assigned what it may use. revoking is what it must give up by revokeBy.
	target, assigned, revoking []slot
	revokeBy                   time.Duration
	// confirmed is set once the member has said that it owns just what is assigned to it.
	confirmed bool
	match     matchState
}

// matchState says for which layout of the logs, and whose permissions, a regular expression was last matched.
type matchState struct {
	version uint64
	caller  protoapi.Caller
}

// slot is one partition of one log. A log that is deleted and made again has other slots.
type slot struct {
	log       store.ResourceID
	partition int32
}

func compareSlots(a, b slot) int {
	return cmp.Or(cmp.Compare(a.log, b.log), cmp.Compare(a.partition, b.partition))
}

func minus(a, b []slot) []slot { return without(a, b, compareSlots) }

func overlap(a, b []slot) bool { return len(minus(a, b)) < len(a) }

func slotsOf(logs []protoapi.GroupPartitions) (slots []slot, err error) {
	for _, each := range logs {
		// A member may still own as many partitions of deleted logs as it can have of others.
		if len(slots)+len(each.Partitions) > 2*maxGroupPartitions {
			return nil, core.Errorf(core.Invalid, "no member owns so many partitions; list each once")
		}
		for _, partition := range each.Partitions {
			slots = append(slots, slot{store.ResourceID(each.Log.ID), partition})
		}
	}
	slices.SortFunc(slots, compareSlots)
	return slices.Compact(slots), nil
}

// byLog lists sorted slots by the ids of their logs.
func byLog(slots []slot) (logs []protoapi.GroupPartitions) {
	for i, s := range slots {
		if i == 0 || s.log != slots[i-1].log {
			logs = append(logs, protoapi.GroupPartitions{Log: protoapi.LogRef{ID: uint64(s.log)}})
		}
		last := &logs[len(logs)-1]
		last.Partitions = append(last.Partitions, s.partition)
	}
	return logs
}

// checkEpoch fences a member that is not where the coordinator left it. One that has only missed an answer may go on,
// if it claims no partition that has been taken from it.
//
// If it does not say what it owns, the group must not have changed since. Otherwise it might be told to give up what
// it never knew it had. It would see no change to report, and so hold that partition up until its rebalance timeout.
func (m *member) checkEpoch(h *heartbeat) error {
	epoch := h.Member.Generation
	if epoch == m.epoch {
		return nil
	}
	isClear := h.Owned != nil || m.epoch == m.group.generation
	if epoch == m.knownEpoch && isClear && len(minus(minus(h.owned, m.assigned), m.revoking)) == 0 {
		return nil
	}
	return reason.FencedMemberEpoch.Errorf(core.Conflict, "member %s of group %q has the epoch %d, not %d; "+
		"give up all partitions and join again", core.Quote(m.id), m.group.Name, m.epoch, epoch)
}

// checkCommitEpoch also lets an earlier epoch pass if the member still has all the partitions that it had then, since
// a commit may cross the heartbeat that raises the epoch.
func (m *member) checkCommitEpoch(epoch int32, why reason.Reason) error {
	if m.epoch > 0 && (epoch == m.epoch || m.intactEpoch <= epoch && epoch < m.epoch) {
		return nil
	}
	return why.Errorf(core.Conflict, "member %s of group %q has the epoch %d, not %d; try again after a heartbeat",
		core.Quote(m.id), m.group.Name, m.epoch, epoch)
}

// checkPartitions refuses a subscription that would give the group too many partitions.
func (g *group) checkPartitions(caller protoapi.Caller, names []string) error {
	added := 0
	for _, name := range names {
		if g.logs[name] > 0 {
			continue
		}
		if l, err := g.coordinator.logs.Find(name); err == nil {
			added += *l.Settings.Partitions
		}
	}
	if added > 0 && g.partitions+added > maxGroupPartitions {
		return reason.GroupFull.Errorf(core.TooLarge,
			"group %q would have over %d partitions; split its topics among several groups", g.Name, maxGroupPartitions)
	}
	return g.checkRoom(caller, 0, added*partitionBytes)
}

// retarget works out new targets if the members, their subscriptions or the logs have changed.
func (g *group) retarget(tx *store.Tx) {
	logsChanged := g.followLogs(tx)
	isOwed := g.targetEpoch != g.generation
	if !logsChanged && !isOwed {
		return
	}

	members := g.sortedMembers()
	targets := g.chooseTargets(members)
	moved := false
	for i, m := range members {
		if slices.Equal(m.target, targets[i]) {
			continue
		}
		moved = true
		m.target = targets[i]
		if m.epoch == protoapi.PauseEpoch {
			// It reads nothing while it is away, so nobody need wait for it.
			m.revoking = minus(m.assigned, m.target)
			m.assigned = minus(m.assigned, m.revoking)
			g.endRevoking(m)
		}
		m.saveState(tx)
	}
	g.chargeTargets()
	if moved && !isOwed {
		g.nextGeneration()
	}
	if g.targetEpoch != g.generation {
		g.targetEpoch = g.generation
		g.save(tx)
	}
}

func (g *group) chargeTargets() {
	partitions := 0
	for _, m := range g.members {
		partitions += len(m.target)
	}
	g.charge((partitions - g.partitions) * partitionBytes)
	g.partitions = partitions
}

// reconcile moves a member as far toward its target as it can go now.
func (g *group) reconcile(tx *store.Tx, m *member, h *heartbeat) {
	joins := h.Member.Generation == protoapi.JoinEpoch
	// A client reports its partitions only when they change, so silence means that it may still own any.
	hasGivenUp := func(slots []slot) bool { return (joins || h.Owned != nil) && !overlap(slots, h.owned) }
	before := m.consumerMember

	if len(m.revoking) > 0 && hasGivenUp(m.revoking) {
		g.endRevoking(m)
	}
	if len(m.revoking) == 0 && (joins || m.epoch != g.targetEpoch) {
		m.revoking = minus(m.assigned, m.target)
		m.assigned = minus(m.assigned, m.revoking)
		m.revokeBy = tx.Uptime() + m.rebalanceTimeout
		if len(m.revoking) > 0 && hasGivenUp(m.revoking) {
			g.endRevoking(m)
		}
	}
	if len(m.revoking) == 0 {
		g.advance(m, h.Member.Generation)
	} else if m.epoch < m.intactEpoch {
		// It has handed partitions over and must give up more. A late commit for the former must not pass meanwhile.
		m.epoch = m.intactEpoch
		m.knownEpoch = h.Member.Generation
	}
	if joins {
		m.knownEpoch = protoapi.JoinEpoch
		m.intactEpoch = m.epoch
	}

	isReassigned := !slices.Equal(m.assigned, before.assigned)
	if h.Owned != nil || isReassigned {
		m.confirmed = h.Owned != nil && slices.Equal(h.owned, m.assigned)
	}
	if joins || isReassigned || m.epoch != before.epoch || len(m.revoking) != len(before.revoking) {
		m.saveState(tx)
	}
}

// advance gives a member that has nothing to give up the group's epoch, and what is free of its target.
func (g *group) advance(m *member, knownEpoch int32) {
	if m.epoch != g.targetEpoch {
		m.epoch = g.targetEpoch
		m.knownEpoch = knownEpoch
	}
	if len(m.assigned) == len(m.target) {
		return
	}
	var assigned []slot
	for _, s := range m.target {
		if g.owners[s] == nil {
			g.owners[s] = m
		}
		if g.owners[s] == m {
			assigned = append(assigned, s)
		}
	}
	m.assigned = assigned
}

// endRevoking frees the partitions that a member has given up.
func (g *group) endRevoking(m *member) {
	g.release(m.revoking)
	m.revoking = nil
	m.intactEpoch = m.epoch + 1
}

func (g *group) release(slots []slot) {
	for _, s := range slots {
		delete(g.owners, s)
	}
}

// leave removes a member, or keeps a static one's place until its session ends.
func (g *group) leave(tx *store.Tx, m *member, epoch int32) {
	if epoch == protoapi.LeaveEpoch {
		g.expel(tx, m)
		return
	}
	g.release(minus(m.assigned, m.target))
	m.assigned = minus(m.assigned, minus(m.assigned, m.target))
	g.endRevoking(m)
	m.epoch = protoapi.PauseEpoch
	m.knownEpoch = protoapi.PauseEpoch
	m.saveState(tx)
	m.renew(tx)
}
