package groups

import (
	"cmp"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
	"github.com/tandem-mq/tandem/logmode"
)

// FetchOffsets says where a group stands. A group, a log or a partition that does not exist has no offset.
func (c *Coordinator) FetchOffsets(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.FetchOffsetsRequest,
) (*protoapi.FetchOffsetsAnswer, error) {
	g, err := c.find(request.Member.Group)
	if err != nil {
		return nil, err
	}
	if countPartitions(request.Logs) > maxRequestOffsets {
		return nil, errTooManyOffsets
	}
	if g.isConsumer && !g.isEmpty() && request.Member.ID != "" {
		m, err := g.identify(request.Member)
		if err == nil {
			err = m.checkCommitEpoch(request.Member.Generation, reason.StaleMemberEpoch)
		}
		if err != nil {
			return nil, g.unlessForbidden(caller, err)
		}
	}

	f := offsetFetch{tx: tx, group: g, stable: request.Stable}
	if request.All {
		for _, l := range c.logs.LogsOfGroup(g.Name) {
			if caller.CheckView(l.Name) == nil {
				f.addAll(l)
			}
		}
	}
	for _, each := range request.Logs {
		f.addSome(each, caller.CheckView(each.Log.Name))
	}
	if f.isFull() {
		return nil, core.Errorf(core.Invalid, "the offsets of group %q do not fit one answer; "+
			"ask for fewer at a time, or raise --max-answer", g.Name)
	}
	return &f.answer, nil
}

// offsetFetch builds the answer of FetchOffsets.
type offsetFetch struct {
	tx     *store.Tx
	group  *group
	stable bool
	answer protoapi.FetchOffsetsAnswer
	// metadataBytes is the length of all metadata in the answer.
	metadataBytes int
}

func (f *offsetFetch) isFull() bool {
	return len(f.answer.Offsets) > maxRequestOffsets || f.metadataBytes > f.group.coordinator.limits.AnswerBytes
}

func (f *offsetFetch) addAll(l *logmode.Log) {
	for partition := 0; partition < *l.Settings.Partitions && !f.isFull(); partition++ {
		offset, err := l.Offset(f.tx, f.group.Name, partition, f.stable)
		if offset.Offset != -1 || err != nil {
			f.add(offset, err)
		}
	}
}

// addSome adds the partitions that were asked for. forbidden is the reason why the caller may not have them, or nil.
func (f *offsetFetch) addSome(asked protoapi.GroupPartitions, forbidden error) {
	l, missing := f.group.coordinator.logs.Find(asked.Log.Name)
	for _, partition := range asked.Partitions {
		if f.isFull() {
			return
		}
		if cmp.Or(forbidden, missing) == nil {
			f.add(l.Offset(f.tx, f.group.Name, int(partition), f.stable))
			continue
		}
		none := protoapi.GroupOffset{Log: asked.Log.Name, Partition: int(partition), Offset: -1, LeaderEpoch: -1}
		f.add(none, forbidden)
	}
}

func (f *offsetFetch) add(offset protoapi.GroupOffset, err error) {
	var failure *core.Error
	if err != nil {
		failure = core.AsError(err)
	}
	f.answer.Offsets = append(f.answer.Offsets, offset)
	f.answer.Errs = append(f.answer.Errs, failure)
	f.metadataBytes += len(offset.Metadata)
}
