package brokermode

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Purge removes messages for good. All of a state go with one marker; a
// selection goes in slices, and misses a message that changes state meanwhile.
func (e *Engine) Purge(ctx context.Context, request *api.PurgeRequest) (*api.Done, error) {
	if request.State == "" {
		return nil, core.Errorf(core.Invalid, `"state" is missing; name what to remove: ready, leased, delayed, dead or all`)
	}
	if request.DryRun {
		return e.countSelection(ctx, &request.RedriveRequest, request.State)
	}
	answer := &api.Done{}
	var pinnedSections []section
	b, err := e.browse(memory.HoldOf(ctx).Messages(), request.Name, request.State, request.Filter, request.Seqs, func(tx *store.Tx, b *browser) error {
		q, before := b.queue, b.queue.nextSeq
		isSelection := request.Filter != "" || request.Seqs != nil
		if q.tallies[pinned].messages > 0 && (request.State == api.Leased || request.State == api.AllStates) {
			pinnedSections = q.sections(api.Leased)
			if !isSelection {
				return q.errPinned()
			}
		}
		// In an ordered queue the removal of a key's leader must bring on the next.
		if !isSelection && q.canPurgeWhole(request.State) && (!*q.Settings.Ordered || request.State == api.AllStates || request.State == api.Dead) {
			answer.Done, b.sections = q.purgeWhole(tx, request.State), nil
		}
		// Each step makes room for new leases. A purge of leases that took those too would empty the whole queue.
		e.turns++
		began := e.turns
		b.wanted = func(p *parcel) bool {
			isNewLease := request.State == api.Leased && p.granted >= began
			return p.isIn(request.State) && p.first() < before && p.state != pinned && !isNewLease
		}
		// Blocked messages go first, or one could become a leader behind the scan.
		if at := slices.IndexFunc(b.sections, func(s section) bool { return s.number == sectionBlocked }); at > 0 {
			b.sections[0], b.sections[at] = b.sections[at], b.sections[0]
		}
		return nil
	})
	if err == nil {
		err = b.checkUnpinned(pinnedSections)
	}
	if err != nil {
		return nil, err
	}
	q := b.queue
	return answer, b.change(ctx, answer, func(member) bool { return true }, func(tx *store.Tx, p *parcel) { q.discard(tx, p, purged) })
}

// countSelection is the dry run of a purge or a redrive.
func (e *Engine) countSelection(ctx context.Context, request *api.RedriveRequest, want api.State) (*api.Done, error) {
	answer := &api.Done{}
	b, err := e.browse(memory.HoldOf(ctx).Messages(), request.Name, want, request.Filter, request.Seqs, func(_ *store.Tx, b *browser) error {
		before := b.queue.nextSeq
		b.wanted = func(p *parcel) bool { return p.isIn(want) && p.first() < before }
		if request.Filter == "" && request.Seqs == nil {
			answer.Done, b.sections = b.queue.inState(want).messages, nil
		}
		return nil
	})
	for err == nil && b.hasMore(answer) {
		if ctx.Err() != nil {
			return nil, store.Interrupted(ctx)
		}
		snapshot := e.store.Snapshot()
		err = b.slice(snapshot, func(_ *parcel, members []member) int {
			answer.Done += int64(len(members))
			return len(members)
		})
		snapshot.Close()
	}
	return answer, err
}

func (b *browser) hasMore(answer *api.Done) bool {
	return len(b.sections) > 0 && !answer.Full && (b.sifter.seqs == nil || answer.Done < int64(len(b.sifter.seqs)))
}

// checkUnpinned refuses a selection that includes a message which a prepared transaction holds.
func (b *browser) checkUnpinned(sections []section) error {
	probe := browser{queue: b.queue, sections: sections, sifter: sifter{filter: b.sifter.filter, seqs: b.sifter.seqs, owner: b.sifter.owner},
		wanted: func(p *parcel) bool { return p.state == pinned }}
	snapshot := b.queue.engine.store.Snapshot()
	defer snapshot.Close()
	for found := false; len(probe.sections) > 0; {
		if err := probe.slice(snapshot, func(*parcel, []member) int { found = true; return 0 }); err != nil {
			return err
		} else if found {
			return b.queue.errPinned()
		}
	}
	return nil
}

// canPurgeWhole is false if too many of the parcels are held, since each of those costs a key change of its own.
func (q *Queue) canPurgeWhole(want api.State) bool {
	const mostHeld = 8 * core.TurnKeys
	held := 0
	if want == api.Leased || want == api.AllStates {
		held += q.leases.Len()
	}
	if want == api.Ready || want == api.AllStates {
		for i := range q.lanes {
			held += q.lanes[i].lapsed.Len()
		}
	}
	return held <= mostHeld
}

// purgeWhole returns how many messages it removed.
func (q *Queue) purgeWhole(tx *store.Tx, want api.State) int64 {
	count := q.inState(want).messages
	ended := q.ended[purged] + count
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
	for s, table := range map[state]store.Table{ready: tableReady, blocked: tableBlocked, delayed: tableDelayed, dead: tableDead} {
		if q.tallies[s].messages > 0 && (want == api.AllStates || s.public() == want) {
			q.tallies[s] = tally{}
			q.dropTable(tx, table)
		}
	}
	if q.tallies[ready].messages == 0 {
		for i := range q.lanes {
			q.lanes[i] = lane{lapsed: q.lanes[i].lapsed}
		}
	}
	if want == api.AllStates && *q.Settings.Ordered && count > 0 {
		q.dropTable(tx, tableGroups)
	}
	q.ended[purged] = ended
	return count
}

// Redrive makes dead messages ready again at their first attempt, as far as the queue has room.
func (e *Engine) Redrive(ctx context.Context, request *api.RedriveRequest) (*api.Done, error) {
	if request.DryRun {
		return e.countSelection(ctx, request, api.Dead)
	}
	b, err := e.browse(memory.HoldOf(ctx).Messages(), request.Name, api.Dead, request.Filter, request.Seqs, func(tx *store.Tx, b *browser) error {
		// One that dies again while this runs stays dead. A death in the future is from before the clock was set back.
		began := tx.Now()
		b.wanted = func(p *parcel) bool { return p.state == dead && (p.at <= began || p.at > e.store.LastTime()) }
		return nil
	})
	if err != nil {
		return nil, err
	}
	q, answer := b.queue, &api.Done{}
	var taking tally
	var refusal error
	err = b.change(ctx, answer, func(m member) bool {
		one := tally{1, int64(m.size)}
		if !answer.Full && q.excess(q.alive().plus(q.reserved, 1).plus(taking, 1).plus(one, 1)).isPositive() {
			answer.Full, refusal = true, q.errFull(one)
		}
		taking = taking.plus(one, 1)
		return !answer.Full
	}, func(tx *store.Tx, p *parcel) {
		p.attempts, p.reason, p.detail, taking = 0, "", "", tally{}
		// A key's blocked parcels must not interleave, and a later redrive may fill the gaps in this one.
		for p.group != "" && p.last()-p.first() >= int64(len(p.members)) {
			run := 1
			for p.members[run].seq == p.first()+int64(run) {
				run++
			}
			q.admit(tx, p.splitOff(run, func(i int) bool { return i < run }), tx.Now())
		}
		q.admit(tx, p, tx.Now())
	})
	if err == nil && answer.Done == 0 {
		err = refusal
	}
	return answer, err
}

// change detaches all that the browser finds and admits lets pass, and hands it to act, a bounded entry at a time.
func (b *browser) change(ctx context.Context, answer *api.Done, admits func(member) bool, act func(*store.Tx, *parcel)) error {
	q := b.queue
	for b.hasMore(answer) {
		if ctx.Err() != nil {
			return core.Errorf(core.OutcomeUnknown, "it was interrupted after %d messages; repeat it to do the rest", answer.Done).With("done", answer.Done)
		}
		var finds []find
		parcels := 0
		snapshot := q.engine.store.Snapshot()
		err := b.slice(snapshot, func(p *parcel, members []member) int {
			if parcels >= core.TimerParcels {
				return 0
			}
			// A redrive splits a key's parcel at each gap.
			parcels++
			if p.group != "" && members[len(members)-1].seq-members[0].seq >= int64(len(members)) {
				parcels += len(members) / 8
			}
			finds = append(finds, find{key: p.stored.key, members: members})
			return len(members)
		})
		snapshot.Close()
		if err == nil && len(finds) > 0 {
			err = q.engine.store.Do(func(tx *store.Tx) error {
				if q.deleted {
					return q.errDeleted()
				}
				q.closeArrivals(tx)
				for _, f := range finds {
					q.claim(tx, f, b.wanted, admits, func(p *parcel, count int) {
						answer.Done += int64(count)
						act(tx, q.detachPicked(tx, p, count))
					})
				}
				return nil
			})
		}
		if errors.Is(err, core.DiskFull) && answer.Done > 0 {
			return core.Errorf(core.OutcomeUnknown, "it stopped after %d messages, since %v; then repeat it to do the rest", answer.Done, err).With("done", answer.Done)
		} else if err != nil {
			return err
		}
	}
	return nil
}
