package groups

import (
	"cmp"
	"errors"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
	"github.com/tandem-mq/tandem/logmode"
)

var (
	errTooManyOffsets = core.Errorf(core.Invalid, "a request has at most %d offsets; split it", maxRequestOffsets)
	errLongMetadata   = reason.MetadataTooLarge.Errorf(core.TooLarge,
		"an offset's metadata has at most %d bytes; shorten it", maxMetadataBytes)
)

// CommitOffsets stores offsets for a member, or for anybody while the group is empty.
func (c *Coordinator) CommitOffsets(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.CommitOffsetsRequest,
) (*protoapi.Outcomes, error) {
	return c.commit(tx, caller, 0, request)
}

// StageOffsets checks a commit as a plain one is checked, and keeps its offsets pending until the transaction ends.
func (c *Coordinator) StageOffsets(
	tx *store.Tx, caller protoapi.Caller, transaction logmode.TransactionID, request *protoapi.CommitOffsetsRequest,
) (*protoapi.Outcomes, error) {
	isOwn := func(id logmode.TransactionID) bool { return !caller.IsAdmin() && c.TokenOf(id) == caller.Token() }
	if err := c.logs.CheckPending(transaction, request.Offsets, isOwn); err != nil {
		return nil, err
	}
	return c.commit(tx, caller, transaction, request)
}

// EndTransaction commits or drops the offsets that are pending in a transaction. It cannot fail.
func (c *Coordinator) EndTransaction(tx *store.Tx, transaction logmode.TransactionID, commit bool) {
	c.logs.EndPending(tx, transaction, commit)
}

// OpenTransactions lists the transactions that have pending offsets.
func (c *Coordinator) OpenTransactions() []logmode.TransactionID { return c.logs.PendingTransactions() }

// commit is a plain one if transaction is 0.
func (c *Coordinator) commit(
	tx *store.Tx, caller protoapi.Caller, transaction logmode.TransactionID, request *protoapi.CommitOffsetsRequest,
) (*protoapi.Outcomes, error) {
	g, err := c.find(request.Member.Group)
	if err != nil {
		return nil, err
	}
	if len(request.Offsets) > maxRequestOffsets {
		return nil, errTooManyOffsets
	}
	if err := g.checkUse(caller); err != nil {
		return nil, err
	}
	m, err := g.findCommitter(request.Member, transaction != 0)
	if err != nil {
		return nil, err
	}

	edit := g.newEdit(caller.CheckConsume)
	for _, offset := range request.Offsets {
		l, err := edit.findLog(offset.Log)
		if err == nil && len(offset.Metadata) > maxMetadataBytes {
			err = errLongMetadata
		}
		if err == nil {
			if err := l.CheckLendable(tx, g.Name); err != nil {
				return nil, replaceReason(err, reason.GroupNotEmpty, reason.UnknownMember)
			}
		}
		edit.add(l, offset, err)
	}
	if m != nil && !g.isConsumer {
		m.renew(tx)
	}
	return edit.apply(tx, transaction)
}

// findCommitter returns the member that may commit, or nil if the commit needs none.
func (g *group) findCommitter(who protoapi.GroupMember, inTransaction bool) (*member, error) {
	if g.isEmpty() && g.coordinator.IsTaken(g.Name) {
		return nil, reason.GroupNotFound.Errorf(core.Conflict, "%q is a share group; use another group.id", g.Name)
	}
	// Older producers cannot say which member they commit for. Their transactional id fences them instead.
	isAnonymous := who.ID == "" && who.InstanceID == ""
	if who.Generation < 0 && (g.isEmpty() || inTransaction && isAnonymous) {
		return nil, nil
	}

	m, err := g.identify(who)
	switch {
	case err != nil:
		return nil, err
	case g.isConsumer && inTransaction:
		return m, m.checkCommitEpoch(who.Generation, reason.OldGeneration)
	case g.isConsumer:
		return m, m.checkCommitEpoch(who.Generation, reason.StaleMemberEpoch)
	case g.phase == syncing && !inTransaction:
		return m, cmp.Or(g.checkGeneration(who.Generation), g.errRebalancing())
	}
	return m, g.checkGeneration(who.Generation)
}

// DeleteOffsets removes a group's offsets in logs that none of its members reads.
func (c *Coordinator) DeleteOffsets(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.DeleteOffsetsRequest,
) (*protoapi.Outcomes, error) {
	g, err := c.find(request.Group)
	switch {
	case err != nil:
		return nil, err
	case countPartitions(request.Logs) > maxRequestOffsets:
		return nil, errTooManyOffsets
	case !c.Has(g.Name):
		return nil, g.errNotFound()
	case !g.isVisibleTo(caller):
		return nil, g.errForbidden(caller, "view")
	case g.opaque > 0:
		return nil, g.errNotEmpty()
	}

	edit := g.newEdit(caller.CheckManage)
	for _, each := range request.Logs {
		l, err := edit.findLog(each.Log.Name)
		if err == nil {
			err = g.checkUnread(tx, l)
		}
		for _, partition := range each.Partitions {
			edit.add(l, protoapi.GroupOffset{Partition: int(partition), Offset: -1}, err)
		}
	}
	return edit.apply(tx, 0)
}

// checkUnread refuses a log that members of the group are reading, whether they are these or native ones.
func (g *group) checkUnread(tx *store.Tx, l *logmode.Log) error {
	if g.logs[l.Name] > 0 {
		return reason.GroupSubscribed.Errorf(core.Conflict,
			"members of group %q subscribe to %q; stop them first", g.Name, l.Name)
	}
	if err := l.CheckLendable(tx, g.Name); err != nil {
		return replaceReason(err, reason.GroupNotEmpty, reason.GroupSubscribed)
	}
	return nil
}

func countPartitions(logs []protoapi.GroupPartitions) (count int) {
	for _, each := range logs {
		count += max(1, len(each.Partitions))
	}
	return count
}

// offsetEdit collects the checked changes of one request, so that none is applied if the whole must be refused.
type offsetEdit struct {
	group   *group
	allowed func(name string) error
	// last is the outcome of the last findLog. Requests list the partitions of a log together.
	last struct {
		name string
		log  *logmode.Log
		err  error
	}
	offsets  map[*logmode.Log][]protoapi.GroupOffset
	outcomes protoapi.Outcomes
	// refusal is set if a prepared transaction holds one of the offsets. Clients retry only whole requests.
	refusal error
}

func (g *group) newEdit(allowed func(name string) error) *offsetEdit {
	return &offsetEdit{group: g, allowed: allowed, offsets: map[*logmode.Log][]protoapi.GroupOffset{}}
}

func (e *offsetEdit) findLog(name string) (*logmode.Log, error) {
	if name != e.last.name || e.last.log == nil && e.last.err == nil {
		e.last.name = name
		e.last.log, e.last.err = e.group.coordinator.logs.FindRef(protoapi.LogRef{Name: name}, e.allowed)
	}
	return e.last.log, e.last.err
}

// add records the outcome for one partition. err is what the caller has found wrong with it, if anything.
func (e *offsetEdit) add(l *logmode.Log, offset protoapi.GroupOffset, err error) {
	if err == nil {
		err = l.CheckOffset(e.group.Name, offset.Partition)
	}
	if errors.Is(err, core.Busy) {
		e.refusal = err
	}
	if err != nil {
		e.outcomes.Errs = append(e.outcomes.Errs, core.AsError(err))
		return
	}
	e.outcomes.Errs = append(e.outcomes.Errs, nil)
	e.offsets[l] = append(e.offsets[l], offset)
}

func (e *offsetEdit) apply(tx *store.Tx, transaction logmode.TransactionID) (*protoapi.Outcomes, error) {
	if e.refusal != nil {
		return nil, e.refusal
	}
	for l, offsets := range e.offsets {
		l.SetOffsets(tx, e.group.Name, offsets, transaction)
	}
	return &e.outcomes, nil
}
