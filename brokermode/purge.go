package brokermode

import (
	"context"
	"maps"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Purge removes messages for good. Where it can, it drops all the messages in a state at once. Otherwise, as for a
// selection by filter or seqs, it works in steps, and may miss a message that changes state meanwhile.
func (e *Engine) Purge(ctx context.Context, request *api.PurgeRequest) (*api.Done, error) {
	if request.State == "" {
		return nil, core.Errorf(core.Invalid,
			`"state" is missing; name what to remove: ready, leased, delayed, dead or all`)
	}
	if request.DryRun {
		return e.countSelection(ctx, &request.RedriveRequest, request.State)
	}

	answer := &api.Done{}
	var pinnedSections []section
	prepare := func(tx *store.Tx, b *browser) error {
		q := b.queue
		before := q.nextSeq
		isSelection := request.Filter != "" || request.Seqs != nil
		if q.tallies[pinned].messages > 0 && (request.State == api.Leased || request.State == api.AllStates) {
			pinnedSections = q.sections(api.Leased)
			if !isSelection {
				return q.errPinned()
			}
		}

		// In an ordered queue, each leader that is removed must be replaced, so its tables cannot just be dropped.
		mustUnblock := *q.Settings.Ordered && request.State != api.AllStates && request.State != api.Dead
		if !isSelection && !mustUnblock && q.canPurgeWhole(request.State) {
			answer.Done = q.purgeWhole(tx, request.State)
			b.sections = nil
		}

		// Each step makes room for new leases. A purge of leases that took those too would empty the whole queue.
		e.logicalTime++
		began := e.logicalTime
		b.wanted = func(p *parcel) bool {
			isNewLease := request.State == api.Leased && p.leasedAt >= began
			return p.isIn(request.State) && p.first() < before && p.state != pinned && !isNewLease
		}

		// Blocked messages go first, or one could become a leader behind the scan.
		if at := slices.IndexFunc(b.sections, func(s section) bool { return s.number == sectionBlocked }); at > 0 {
			b.sections[0], b.sections[at] = b.sections[at], b.sections[0]
		}
		return nil
	}

	reserved := memory.HoldOf(ctx).Messages()
	b, err := e.browse(reserved, request.Name, request.State, request.Filter, request.Seqs, prepare)
	if err == nil {
		err = b.checkUnpinned(pinnedSections)
	}
	if err != nil {
		return nil, err
	}
	all := func(message) bool { return true }
	discard := func(tx *store.Tx, p *parcel) { b.queue.discard(tx, p, purged) }
	err = b.modify(ctx, answer, all, discard)
	return answer, err
}

// countSelection is the dry run of a purge or a redrive.
func (e *Engine) countSelection(ctx context.Context, request *api.RedriveRequest, want api.State) (*api.Done, error) {
	answer := &api.Done{}
	prepare := func(_ *store.Tx, b *browser) error {
		before := b.queue.nextSeq
		b.wanted = func(p *parcel) bool { return p.isIn(want) && p.first() < before }
		if request.Filter == "" && request.Seqs == nil {
			answer.Done = b.queue.inState(want).messages
			b.sections = nil
		}
		return nil
	}

	b, err := e.browse(memory.HoldOf(ctx).Messages(), request.Name, want, request.Filter, request.Seqs, prepare)
	for err == nil && b.hasMore(answer) {
		if ctx.Err() != nil {
			return nil, store.Interrupted(ctx)
		}
		snapshot := e.store.Snapshot()
		err = b.scanSlice(snapshot, func(_ *parcel, messages []message) int {
			answer.Done += int64(len(messages))
			return len(messages)
		})
		snapshot.Close()
	}
	return answer, err
}

// checkUnpinned refuses a selection that includes a message which a prepared transaction holds.
func (b *browser) checkUnpinned(sections []section) error {
	probe := browser{
		queue:    b.queue,
		sections: sections,
		wanted:   func(p *parcel) bool { return p.state == pinned },
		scanner:  filterScan{filter: b.scanner.filter, seqs: b.scanner.seqs, owner: b.scanner.owner},
	}
	snapshot := b.queue.engine.store.Snapshot()
	defer snapshot.Close()

	found := false
	for len(probe.sections) > 0 {
		err := probe.scanSlice(snapshot, func(*parcel, []message) int {
			found = true
			return 0
		})
		if err != nil {
			return err
		}
		if found {
			return b.queue.errPinned()
		}
	}
	return nil
}

// canPurgeWhole is false if too many of the parcels are held, since each of those has to be deleted by its own key.
func (q *Queue) canPurgeWhole(want api.State) bool {
	const mostHeld = 8 * core.TurnKeys
	held := 0
	if want == api.Leased || want == api.AllStates {
		held += q.leases.Len()
	}
	if want == api.Ready || want == api.AllStates {
		for i := range q.levels {
			held += q.levels[i].leaseExpired.Len()
		}
	}
	return held <= mostHeld
}

// purgeWhole removes all the messages in a state at once, and returns how many there were.
func (q *Queue) purgeWhole(tx *store.Tx, want api.State) int64 {
	count := q.inState(want).messages
	removed := q.removed[purged] + count

	held := map[*parcel]bool{}
	for _, p := range q.held {
		held[p] = p.isIn(want)
	}
	maps.DeleteFunc(held, func(_ *parcel, wanted bool) bool { return !wanted })
	for p := range held {
		p.group = "" // only a purge of everything gets here with groups, and they all go
		q.discard(tx, q.detachAll(tx, p), purged)
	}
	q.save(tx)

	tables := map[state]store.Table{ready: tableReady, blocked: tableBlocked, delayed: tableDelayed, dead: tableDead}
	for s, table := range tables {
		if q.tallies[s].messages > 0 && (want == api.AllStates || s.public() == want) {
			q.tallies[s] = tally{}
			q.dropTable(tx, table)
		}
	}
	if q.tallies[ready].messages == 0 {
		for i := range q.levels {
			q.levels[i] = priorityLevel{leaseExpired: q.levels[i].leaseExpired}
		}
	}
	if want == api.AllStates && *q.Settings.Ordered && count > 0 {
		q.dropTable(tx, tableGroups)
	}
	q.removed[purged] = removed
	return count
}
