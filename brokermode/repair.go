package brokermode

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// Pins has the receipts that prepared transactions hold, each with the name or pattern of its queue.
type Pins map[api.Receipt]string

// parcelTables is in order of precedence: if damage has left a seq in two tables, the first keeps it. So the tables
// whose messages a consumer may have seen come first.
func parcelTables() []store.Table {
	return []store.Table{tableHeld, tableDead, tableDelayed, tableReady, tableBlocked}
}

// Adopt is a step of repair: it gives a name and default settings to a queue whose definition is lost. It reports
// whether the keys are a queue's.
func Adopt(survey *store.Survey, n store.Nameless) (bool, error) {
	isParcelKey := n.Holder != "" && slices.Contains(parcelTables(), store.KeyTable(n.Holder)) &&
		len(n.Holder) >= shortestParcelKey
	if !isParcelKey {
		return false, nil
	}
	definition := store.Definition[api.QueueSettings]{
		Name: n.Name(), ID: n.ID, Created: survey.Stamp(), Settings: api.QueueSettings{}.WithDefaults(),
	}
	return true, store.Redefine(survey, "queue", definition)
}

// Mend repairs the queues of a store that is being checked. It makes each queue's keys agree with the messages that
// can be read, and returns those that cannot. A pinned message whose transaction is not in pins becomes ready.
func Mend(survey *store.Survey, pins Pins) (losses []store.Loss, err error) {
	definitions, err := store.Definitions[api.QueueSettings](survey, "queue")
	if err != nil {
		return nil, err
	}
	for _, definition := range definitions {
		definition.Settings = definition.Settings.WithDefaults()
		loss, err := repairQueue(survey, definition, pins)
		if loss.Lost != nil || loss.Doubtful != nil {
			losses = append(losses, loss)
		}
		if err != nil {
			return losses, err
		}
	}
	return losses, nil
}

// queueCheck is what the keys of a snapshot say about a queue.
type queueCheck struct {
	*Queue
	snapshot *store.Snapshot
	// kept has the seqs whose records can be read, and lost those whose batch is gone.
	kept, lost store.Spans
	// needsRebuild is set if a parcel is damaged, has lost its batch, or is pinned by no transaction.
	needsRebuild bool
}

// checkQueue reads all of a queue's parcels. It treats a damaged summary as a missing one.
func checkQueue(
	survey *store.Survey, snapshot *store.Snapshot, definition store.Definition[api.QueueSettings], pins Pins,
) (*queueCheck, error) {
	c := &queueCheck{Queue: blankQueue(definition), snapshot: snapshot}
	value, err := snapshot.Get(c.key(tableSummary))
	if _, ok := c.decodeSummary(value); !ok {
		c.Queue = blankQueue(definition)
	}

	scanErr := c.each(func(p *parcel) {
		into := &c.kept
		if survey.IsLost(p.batch) {
			into = &c.lost
		}
		for _, m := range p.messages {
			into.Add(m.seq, m.seq)
		}
		c.needsRebuild = c.needsRebuild || survey.IsLost(p.batch) || c.isOrphanedPin(p, pins)
	})
	return c, cmp.Or(err, scanErr)
}

// isOrphanedPin reports that the parcel is pinned, but has a message that no prepared transaction could settle.
func (q *Queue) isOrphanedPin(p *parcel, pins Pins) bool {
	return p.state == pinned && slices.ContainsFunc(p.messages, func(m message) bool {
		s, err := parseSelector(pins[api.Receipt{Queue: uint64(q.ID), Seq: m.seq, Delivery: p.deliveryCount}])
		return err != nil || !s.covers(q)
	})
}

// each visits the stored parcels. It skips the tables' earlier generations, which were purged.
func (c *queueCheck) each(visit func(*parcel)) (err error) {
	for _, table := range parcelTables() {
		scanErr := c.snapshot.Scan(store.Key(c.ID, 0, table), c.key(table), func(key string, value []byte) bool {
			if p, err := c.decodeParcel(key, value); err == nil {
				visit(p)
			} else {
				c.needsRebuild = true
			}
			return true
		})
		err = cmp.Or(err, scanErr)
	}
	return err
}

// repairQueue compares a queue's parcels with its summary, and rebuilds its keys unless all is well.
func repairQueue(survey *store.Survey, definition store.Definition[api.QueueSettings], pins Pins) (store.Loss, error) {
	c, err := checkQueue(survey, survey.Snapshot(), definition, pins)
	if err != nil {
		return store.Loss{}, err
	}

	listed := c.kept.Count() + c.lost.Count()
	c.kept = c.kept.Tidy()
	loss := store.Loss{Queue: c.Name, Lost: c.lost.Tidy().Without(c.kept)}
	expected := c.inState(api.AllStates).messages
	agrees := expected == listed && listed == c.kept.Count()+loss.Lost.Count()
	if !agrees {
		survey.Fault("queue %q should have %d messages, and its index lists %d", c.Name, expected, listed)
	}
	if agrees && !c.needsRebuild && survey.Unknown == nil {
		return loss, nil
	}

	for _, spans := range []store.Spans{c.kept, loss.Lost} {
		if len(spans) > 0 {
			c.nextSeq = max(c.nextSeq, spans[len(spans)-1].Last+1)
		}
	}
	if !agrees || survey.Certain() != nil {
		err = c.addUnlisted(survey, &loss)
	}
	rebuildErr := c.rebuild(survey, pins)
	return loss, cmp.Or(err, rebuildErr)
}

// addUnlisted adds to the loss the seqs that no parcel lists. If no message has been removed since the last state
// that is certain, they are lost. Otherwise they are doubtful, since they may have been acked.
func (c *queueCheck) addUnlisted(survey *store.Survey, loss *store.Loss) (err error) {
	before := &queueCheck{Queue: blankQueue(c.Definition)}
	if certain := survey.Certain(); certain != nil {
		before, err = checkQueue(survey, certain, c.Definition, nil)
	}
	all := append(before.kept, before.lost...) //nolint:gocritic // before is not used again
	all.Add(before.nextSeq, c.nextSeq-1)
	missing := all.Tidy().Without(c.kept).Without(loss.Lost)
	if c.removed == before.removed {
		loss.Lost = append(loss.Lost, missing...).Tidy()
	} else {
		loss.Doubtful = missing
	}
	return err
}

// rebuild writes all of the queue's keys anew, with each readable message once.
func (c *queueCheck) rebuild(survey *store.Survey, pins Pins) (err error) {
	for _, table := range append(parcelTables(), tableGroups, tableExpiry) {
		clearErr := survey.Clear(store.Key(c.ID, 0, table))
		err = cmp.Or(err, clearErr)
	}
	r := rebuilder{Queue: blankQueue(c.Definition), survey: survey, groups: map[string]*rebuiltGroup{}}
	r.nextSeq = c.nextSeq
	r.removed = c.removed
	r.generations = c.generations

	taken := map[int64]uint64{} // a bitmap of the seqs that are written, 64 to an entry
	scanErr := c.each(func(p *parcel) {
		if survey.IsLost(p.batch) {
			return
		}
		p.messages = slices.DeleteFunc(p.messages, func(m message) bool {
			bit := uint64(1) << (m.seq % 64)
			isDuplicate := taken[m.seq/64]&bit != 0
			taken[m.seq/64] |= bit
			if isDuplicate {
				p.bytes -= int64(m.size)
			}
			return isDuplicate
		})
		if len(p.messages) > 0 {
			if c.isOrphanedPin(p, pins) {
				p.state = ready
			}
			r.add(p)
		}
	})
	for _, name := range slices.Sorted(maps.Keys(r.groups)) {
		r.closeGroup(name)
	}

	// What was lost counts as dropped, so that the states and the counts still add up to all that was published.
	gone := r.removed[acked] + r.removed[purged] + r.removed[dropped]
	unaccounted := r.nextSeq - 1 - r.inState(api.AllStates).messages - gone
	r.removed[dropped] += max(0, unaccounted)
	survey.Set(r.key(tableSummary), r.encodeSummary())
	return cmp.Or(err, scanErr)
}

// rebuilder is a queue whose keys and counts are being made again from its parcels.
type rebuilder struct {
	*Queue
	survey *store.Survey
	groups map[string]*rebuiltGroup
}

// rebuiltGroup is one order group of such a queue.
type rebuiltGroup struct {
	hasLeader bool
	// front is its first blocked parcel. That is written last, since it may have to supply the leader.
	front *parcel
}

// add writes a parcel, and gives each order group at most one leader.
func (r *rebuilder) add(p *parcel) {
	if !*r.Settings.Ordered {
		p.group = ""
		if p.state == blocked {
			p.state = ready
		}
	}
	if p.group == "" || p.state == dead {
		r.write(p)
		return
	}

	g := r.groups[p.group]
	if g == nil {
		g = &rebuiltGroup{}
		r.groups[p.group] = g
	}
	if p.leadsGroup() && !g.hasLeader {
		g.hasLeader = true
		r.write(p)
		return
	}
	p.state = blocked
	if g.front == nil || p.first() < g.front.first() {
		g.front, p = p, g.front
	}
	if p != nil {
		r.write(p)
	}
}

// closeGroup writes a group's first blocked parcel and its key in tableGroups, and gives it a leader if it has
// none.
func (r *rebuilder) closeGroup(name string) {
	g := r.groups[name]
	var floor int64
	if p := g.front; p != nil {
		floor = p.first()
		if !g.hasLeader {
			leader := p
			if len(p.messages) > 1 {
				leader = p.splitOff(1, isFirst)
				r.write(p)
			}
			// A leader with a delay is left to the timers, which make it ready at once if it is due.
			leader.state = delayed
			if leader.hasNoDelay() {
				leader.state = ready
			}
			p = leader
		}
		r.write(p)
	}
	r.survey.Set(r.groupKey(name), core.AppendUvarints(nil, uint64(floor)))
}

// write stores a parcel's keys and counts it in the summary.
func (r *rebuilder) write(p *parcel) {
	key := r.keyOf(p)
	r.survey.Set(key, p.encode())
	r.count(p, 1)
	if p.canExpire() {
		r.survey.Set(r.expiryKeyOf(p), []byte(key))
		r.expiry.lowerFloor(p.expires, p.first())
	}
	switch p.state {
	case ready:
		l := &r.levels[p.priority]
		l.diskFrom = min(cmp.Or(l.diskFrom, p.first()), p.first())
	case delayed:
		r.delayed.lowerFloor(p.at, p.first())
	case dead:
		r.dead.lowerFloor(p.at, p.first())
	}
}
