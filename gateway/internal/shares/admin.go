package shares

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/internal/followers"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// Describe lists a group's members.
func (c *Coordinator) Describe(
	_ *store.Tx, caller protoapi.Caller, request *protoapi.GroupRequest,
) (*protoapi.ShareGroup, error) {
	g, err := c.find(request.Group)
	if err != nil {
		return nil, err
	}
	if err := g.checkView(caller); err != nil {
		return nil, err
	}
	described := &protoapi.ShareGroup{GroupSummary: g.summary(), Epoch: g.epoch}
	described.MayConsume = g.check("consume", caller.CheckConsume) == nil
	described.MayManage = g.check("manage", caller.CheckManage) == nil
	for _, id := range slices.Sorted(maps.Keys(g.members)) {
		described.Members = append(described.Members, g.members[id].ShareMember)
	}
	return described, nil
}

// List returns a page of the groups that the caller may view.
func (c *Coordinator) List(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.ListGroupsRequest,
) (*protoapi.ListGroupsAnswer, error) {
	page := &protoapi.ListGroupsAnswer{}
	ids := slices.Sorted(maps.Keys(c.groups))
	from, _ := slices.BinarySearch(ids, store.After(request.After))
	for _, id := range ids[from:] {
		g := c.groups[id]
		if caller.IsAdmin() || g.checkView(caller) == nil {
			page.Groups = append(page.Groups, g.summary())
		}
		tx.Spend(1 + len(g.queues) + len(g.subscribers))
		if !tx.HasTime() || len(page.Groups) == core.MaxListItems {
			page.Next = id
			break
		}
	}
	return page, nil
}

// checkView refuses to show a group to a caller that may not view its logs, or its id if it has none.
func (g *group) checkView(caller protoapi.Caller) error {
	if len(g.queues)+len(g.subscribers) == 0 && caller.CheckView(g.id) != nil {
		return errForbidden(g.id, "view")
	}
	return g.check("view", caller.CheckView)
}

func (g *group) summary() protoapi.GroupSummary {
	summary := protoapi.GroupSummary{Name: g.id, Type: kind, ProtocolType: kind, State: "Stable"}
	if len(g.members) == 0 {
		summary.State = "Empty"
	}
	return summary
}

// Delete removes a group that has no members, with its queues. Its configs stay, since a group is often deleted to
// make it start again, and must then start where they say.
func (c *Coordinator) Delete(tx *store.Tx, caller protoapi.Caller, request *protoapi.GroupRequest) (*api.Done, error) {
	g, err := c.find(request.Group)
	if err != nil {
		return nil, err
	}
	if err := g.checkChange(caller); err != nil {
		return nil, err
	}
	for _, s := range g.sessions {
		s.end(tx)
	}
	for _, f := range g.queues {
		c.followers.Remove(tx, f)
	}
	return &api.Done{}, nil
}

// checkChange refuses to change a group's offsets if the caller may not, or members may be consuming.
func (g *group) checkChange(caller protoapi.Caller) error {
	if err := g.check("manage", caller.CheckManage); err != nil {
		return err
	}
	if len(g.members) > 0 {
		return errNotEmpty(g.id)
	}
	return nil
}

func errNotEmpty(id string) error {
	return reason.GroupNotEmpty.Errorf(core.Conflict, "share group %q has members; stop them first", id)
}

// CheckUnused refuses to delete a queue that a member consumes. The member would make it again at the log's end, and
// so skip messages without anybody noticing.
func (c *Coordinator) CheckUnused(f *followers.Follower) error {
	if f.Kind == kind && c.groups[f.Group].subscribers[f.Log.Name] > 0 {
		return errNotEmpty(f.Group)
	}
	return nil
}

// Offsets tells how far a group has got. It takes the write lock itself.
func (c *Coordinator) Offsets(
	ctx context.Context, caller protoapi.Caller, request *protoapi.ShareOffsetsRequest,
) (*protoapi.ShareOffsets, error) {
	if err := checkLogCount(len(request.Logs)); err != nil {
		return nil, err
	}
	answer := &protoapi.ShareOffsets{}
	scans := map[int]func() ([]brokermode.Backlog, error){}
	ticket, err := c.store.Inspect(func(tx *store.Tx) error {
		if err := c.checkID(request.Group); err != nil {
			return err
		}
		var queues map[string]*followers.Follower
		if g := c.groups[request.Group]; g != nil {
			queues = g.queues
		}
		names := request.Logs
		if request.All {
			isHidden := func(log string) bool { return caller.CheckView(log) != nil }
			names = slices.DeleteFunc(slices.Sorted(maps.Keys(queues)), isHidden)
		}

		for i, name := range names {
			log, err := c.logs.FindRef(protoapi.LogRef{Name: name}, caller.CheckView)
			answer.Logs = append(answer.Logs, outcome(name, err))
			if err == nil {
				answer.Logs[i].ID = uint64(log.ID)
			}
			if f := queues[name]; err == nil && f != nil && slices.Index(names, name) == i {
				scans[i] = f.Backlogs(tx, f.Partitions())
			}
		}
		return nil
	})
	if err := cmp.Or(ticket.Wait(), err); err != nil {
		return nil, err
	}

	for i, scan := range scans {
		if ctx.Err() != nil {
			return nil, store.Interrupted(ctx)
		}
		backlogs, err := scan()
		if err != nil {
			return nil, err
		}
		for _, backlog := range backlogs {
			answer.Logs[i].Starts = append(answer.Logs[i].Starts, backlog.Start)
			answer.Logs[i].Lags = append(answer.Logs[i].Lags, backlog.Lag)
		}
	}
	return answer, nil
}

func checkLogCount(logs int) error {
	if logs > groupLogs {
		return core.Errorf(core.Invalid, "a share group has at most %d logs; name fewer", groupLogs)
	}
	return nil
}

func outcome(log string, err error) protoapi.SharedLogOffsets {
	if err != nil {
		return protoapi.SharedLogOffsets{Name: log, Err: core.AsError(err)}
	}
	return protoapi.SharedLogOffsets{Name: log}
}

// Seek makes a group without members start again from other offsets. It makes the group if there is none.
func (c *Coordinator) Seek(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.ShareSeekRequest,
) (*protoapi.ShareOffsets, error) {
	partitions := 0
	for _, seek := range request.Logs {
		partitions += len(seek.Partitions)
	}
	if err := cmp.Or(checkLogCount(len(request.Logs)), checkParts(partitions), c.checkID(request.Group)); err != nil {
		return nil, err
	}
	g := c.group(strings.Clone(request.Group))
	defer g.dropIfEmpty()
	if err := g.checkChange(caller); err != nil {
		return nil, err
	}

	// A session may outlast its member, and must not settle an offset that it got before the seek.
	for _, s := range g.sessions {
		s.release(tx)
	}
	answer := &protoapi.ShareOffsets{}
	for _, seek := range request.Logs {
		answer.Logs = append(answer.Logs, g.seek(tx, caller, seek))
	}
	return answer, nil
}

func (g *group) seek(tx *store.Tx, caller protoapi.Caller, seek protoapi.ShareSeek) protoapi.SharedLogOffsets {
	log, err := g.logs.FindRef(protoapi.LogRef{Name: seek.Log}, caller.CheckManage)
	if err != nil {
		return outcome(seek.Log, err)
	}
	if g.queues[log.Name] == nil && !tx.HasTime() {
		return outcome(seek.Log, core.Errorf(core.Busy, "the request adds too many logs to the group; repeat it"))
	}

	result := protoapi.SharedLogOffsets{Name: log.Name, ID: uint64(log.ID)}
	extents := log.Describe().Stats.Partitions
	for i, partition := range seek.Partitions {
		var f *followers.Follower
		offset := seek.Offsets[i]
		switch {
		case partition < 0 || partition >= len(extents):
			err = errNoPartition(log.Name, len(extents))
		case offset < 0 || offset > extents[partition].Latest:
			err = core.Errorf(core.OffsetOutOfRange, "offset %d is outside partition %d of log %q; use one up to %d",
				offset, partition, log.Name, extents[partition].Latest)
		default:
			f, err = g.follow(tx, log)
		}
		if err == nil {
			f.Seek(tx, partition, brokermode.Place{Next: offset})
		}
		result.Errs = append(result.Errs, outcome(log.Name, err).Err)
	}
	return result
}

// DeleteOffsets makes a group without members forget some logs, with their dead letters.
func (c *Coordinator) DeleteOffsets(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.ShareOffsetsRequest,
) (*protoapi.ShareOffsets, error) {
	g, err := c.find(request.Group)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(checkLogCount(len(request.Logs)), g.checkChange(caller)); err != nil {
		return nil, err
	}

	answer := &protoapi.ShareOffsets{}
	for _, name := range request.Logs {
		log, err := c.logs.FindRef(protoapi.LogRef{Name: name}, caller.CheckManage)
		f := g.queues[name]
		if err == nil && f == nil {
			err = core.Errorf(core.NotFound, "share group %q has no offsets in log %q; leave it out", g.id, name)
		}
		result := outcome(name, err)
		if err == nil {
			result.ID = uint64(log.ID)
			c.followers.Remove(tx, f)
		}
		answer.Logs = append(answer.Logs, result)
	}
	return answer, nil
}
