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

// parcelTables has first those whose parcels a consumer may know of, since the first to list a seq keeps it.
func parcelTables() []store.Table {
	return []store.Table{tableHeld, tableDead, tableDelayed, tableReady, tableBlocked}
}

// Adopt gives a name and default settings to a queue that has lost its own. It reports whether the keys are a queue's.
func Adopt(v *store.Survey, n store.Nameless) (bool, error) {
	if n.Holder == "" || !slices.Contains(parcelTables(), store.KeyTable(n.Holder)) || len(n.Holder) < len(store.Key(0, 0, 0, 0, 0)) {
		return false, nil
	}
	return true, store.Redefine(v, "queue", store.Definition[api.QueueSettings]{Name: n.Name(), ID: n.ID, Created: v.Stamp(), Settings: api.QueueSettings{}.WithDefaults()})
}

// Mend makes each queue of a survey agree with the messages that can be read, and returns those that cannot.
// Pinned messages that no remaining transaction can reach are let go.
func Mend(v *store.Survey, pins Pins) (losses []store.Loss, err error) {
	definitions, err := store.Definitions[api.QueueSettings](v, "queue")
	for i := 0; err == nil && i < len(definitions); i++ {
		definitions[i].Settings = definitions[i].Settings.WithDefaults()
		var loss store.Loss
		loss, err = mendQueue(v, definitions[i], pins)
		if loss.Lost != nil || loss.Doubtful != nil {
			losses = append(losses, loss)
		}
	}
	return losses, err
}

// census is a queue as a snapshot's keys have it.
type census struct {
	*Queue
	snapshot   *store.Snapshot
	kept, lost store.Spans
	// isOdd is set if its parcels need more than counting.
	isOdd bool
}

// takeCensus takes a summary that is damaged for one that is missing.
func takeCensus(v *store.Survey, snapshot *store.Snapshot, definition store.Definition[api.QueueSettings], pins Pins) (*census, error) {
	c := &census{Queue: blankQueue(definition), snapshot: snapshot}
	value, err := snapshot.Get(c.key(tableSummary))
	if _, ok := c.decodeSummary(value); !ok {
		c.Queue = blankQueue(definition)
	}
	return c, cmp.Or(err, c.each(func(p *parcel) {
		into := &c.kept
		if v.IsLost(p.batch) {
			into = &c.lost
		}
		for _, m := range p.members {
			into.Add(m.seq, m.seq)
		}
		c.isOdd = c.isOdd || v.IsLost(p.batch) || c.isPinnedInVain(p, pins)
	}))
}

func (q *Queue) isPinnedInVain(p *parcel, pins Pins) bool {
	return p.state == pinned && slices.ContainsFunc(p.members, func(m member) bool {
		s, err := parseSelector(pins[api.Receipt{Queue: uint64(q.ID), Seq: m.seq, Delivery: p.deliveries}])
		return err != nil || !s.covers(q)
	})
}

// each leaves out the tables' earlier epochs, which were purged.
func (c *census) each(visit func(*parcel)) (err error) {
	for _, table := range parcelTables() {
		err = cmp.Or(err, c.snapshot.Scan(store.Key(c.ID, 0, table), c.key(table), func(key string, value []byte) bool {
			if p, err := c.decodeParcel(key, value); err == nil {
				visit(p)
			} else {
				c.isOdd = true
			}
			return true
		}))
	}
	return err
}

func mendQueue(v *store.Survey, definition store.Definition[api.QueueSettings], pins Pins) (store.Loss, error) {
	c, err := takeCensus(v, v.Snapshot(), definition, pins)
	if err != nil {
		return store.Loss{}, err
	}
	listed := c.kept.Count() + c.lost.Count()
	c.kept = c.kept.Tidy()
	loss := store.Loss{Queue: c.Name, Lost: c.lost.Tidy().Without(c.kept)}
	should := c.inState(api.AllStates).messages
	agrees := should == listed && listed == c.kept.Count()+loss.Lost.Count()
	if !agrees {
		v.Fault("queue %q should have %d messages, and its index lists %d", c.Name, should, listed)
	}
	if agrees && !c.isOdd && v.Unknown == nil {
		return loss, nil
	}
	for _, spans := range []store.Spans{c.kept, loss.Lost} {
		if len(spans) > 0 {
			c.nextSeq = max(c.nextSeq, spans[len(spans)-1].Last+1)
		}
	}
	if !agrees || v.Certain() != nil {
		err = c.addUnlisted(v, &loss)
	}
	return loss, cmp.Or(err, c.refile(v, pins))
}

// addUnlisted adds the seqs whose parcels are gone too. If nothing has left the queue since it was last known, they are lost for sure.
func (c *census) addUnlisted(v *store.Survey, loss *store.Loss) (err error) {
	before := &census{Queue: blankQueue(c.Definition)}
	if certain := v.Certain(); certain != nil {
		before, err = takeCensus(v, certain, c.Definition, nil)
	}
	all := append(before.kept, before.lost...) //nolint:gocritic // before is not used again
	all.Add(before.nextSeq, c.nextSeq-1)
	missing := all.Tidy().Without(c.kept).Without(loss.Lost)
	if c.ended == before.ended {
		loss.Lost = append(loss.Lost, missing...).Tidy()
	} else {
		loss.Doubtful = missing
	}
	return err
}

// refile writes all of the queue's keys anew, with each readable message once.
func (c *census) refile(v *store.Survey, pins Pins) (err error) {
	for _, table := range append(parcelTables(), tableGroups, tableExpiry) {
		err = cmp.Or(err, v.Clear(store.Key(c.ID, 0, table)))
	}
	r := refiling{Queue: blankQueue(c.Definition), survey: v, groups: map[string]*groupFiling{}}
	r.nextSeq, r.ended, r.epochs = c.nextSeq, c.ended, c.epochs
	taken := map[int64]uint64{}
	err = cmp.Or(err, c.each(func(p *parcel) {
		if v.IsLost(p.batch) {
			return
		}
		p.members = slices.DeleteFunc(p.members, func(m member) bool {
			word, bit := taken[m.seq/64], uint64(1)<<(m.seq%64)
			taken[m.seq/64] |= bit
			if word&bit != 0 {
				p.bytes -= int64(m.size)
			}
			return word&bit != 0
		})
		if len(p.members) > 0 {
			if c.isPinnedInVain(p, pins) {
				p.state = ready
			}
			r.add(p)
		}
	}))
	for _, name := range slices.Sorted(maps.Keys(r.groups)) {
		r.closeGroup(name)
	}
	// What was lost counts as dropped, so that the states and the counts still add up to all that was published.
	unaccounted := r.nextSeq - 1 - r.inState(api.AllStates).messages - r.ended[acked] - r.ended[purged] - r.ended[dropped]
	r.ended[dropped] += max(0, unaccounted)
	v.Set(r.key(tableSummary), r.encodeSummary())
	return err
}

// refiling is a queue whose books are being kept from nothing.
type refiling struct {
	*Queue
	survey *store.Survey
	groups map[string]*groupFiling
}

// groupFiling is one key of an ordered queue.
type groupFiling struct {
	hasLeader bool
	// front is its first blocked parcel, which is filed last.
	front *parcel
}

// add gives each key of an ordered queue one leader at most.
func (r *refiling) add(p *parcel) {
	if !*r.Settings.Ordered {
		p.group = ""
		if p.state == blocked {
			p.state = ready
		}
	}
	if p.group == "" || p.state == dead {
		r.file(p)
		return
	}
	g := r.groups[p.group]
	if g == nil {
		g = &groupFiling{}
		r.groups[p.group] = g
	}
	if p.leadsGroup() && !g.hasLeader {
		g.hasLeader = true
		r.file(p)
		return
	}
	p.state = blocked
	if g.front == nil || p.first() < g.front.first() {
		g.front, p = p, g.front
	}
	if p != nil {
		r.file(p)
	}
}

func (r *refiling) closeGroup(name string) {
	g, floor := r.groups[name], int64(0)
	if p := g.front; p != nil {
		floor = p.first()
		if !g.hasLeader {
			leader := p
			if len(p.members) > 1 {
				leader = p.splitOff(1, isFirst)
				r.file(p)
			}
			// The timers make one with a delay ready, at once if it is due.
			p, leader.state = leader, delayed
			if leader.hasNoDelay() {
				leader.state = ready
			}
		}
		r.file(p)
	}
	r.survey.Set(r.groupKey(name), core.AppendUvarints(nil, uint64(floor)))
}

func (r *refiling) file(p *parcel) {
	key := r.keyOf(p)
	r.survey.Set(key, p.encode())
	r.count(p, 1)
	if p.canExpire() {
		r.survey.Set(r.expiryKeyOf(p), []byte(key))
		r.expiry.note(p.expires, p.first())
	}
	switch l := &r.lanes[p.priority]; p.state {
	case ready:
		l.beyond = min(cmp.Or(l.beyond, p.first()), p.first())
	case delayed:
		r.delayed.note(p.at, p.first())
	case dead:
		r.dead.note(p.at, p.first())
	}
}
