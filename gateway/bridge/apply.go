package bridge

import (
	"slices"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/logmode"
)

// drafts carries the effects of a transaction's earlier ops to the checks of its later ones. It is empty for a publish
// on its own.
type drafts struct {
	logs   *logmode.Draft
	queues *brokermode.Draft
	// ids has the dedup keys that the ops so far have met.
	ids map[string]bool
	// prepared is set when a prepared transaction commits. Its routes are fixed and its room is pinned already.
	prepared bool
	// bytes is what the ops so far will add to the disk.
	bytes int
	// listed counts the destinations that the answer lists for duplicates.
	listed destinationCount
	// cost counts the index entries of the publishes so far.
	cost indexCost
	// terms caches the priority, delay, TTL and key of each record of the publish that is being checked.
	// It saves about 20% of the server's CPU time when messages that have them go to 20 queues.
	terms *brokermode.TermsCache
}

func newDrafts() *drafts {
	return &drafts{logs: &logmode.Draft{}, queues: &brokermode.Draft{}, ids: map[string]bool{}}
}

// checkedPublish is a publish that has passed its checks. It cannot fail as long as the write lock stays held.
type checkedPublish struct {
	*publication
	bridge *Bridge
	dedup  dedupCheck
	// legs leaves out the duplicates. appliers has the function that stores each leg, or nil for a subject.
	legs     []*brokermode.Leg
	appliers []func(*store.Tx) api.Results
	// slots says where each record is stored, so that several legs can share one copy. It is nil for a single leg.
	slots []store.Slot
}

// checkPublish checks a publish under the write lock. It changes nothing in the store, and adds to the drafts.
func (b *Bridge) checkPublish(tx *store.Tx, p *publication, d *drafts) (*checkedPublish, error) {
	target, err := b.dedupTargetOf(p.To)
	if err != nil {
		return nil, err
	}
	target.window = max(target.window, p.minWindow)
	c := &checkedPublish{publication: p, bridge: b, dedup: checkIDs(tx, target, p, d)}
	// A prepared transaction's commit has changed keys by this point, so it cannot start again for lack of memory.
	if !d.prepared {
		if err := p.meter.Add(c.dedup.duplicateBytes(tx, p.To.Mode)); err != nil {
			return nil, err
		}
	}
	if c.dedup.batchResult != nil {
		return c, nil
	}

	if p.To.Mode == api.ExchangeMode && !d.prepared {
		if err := c.checkRoute(); err != nil {
			return nil, err
		}
	}

	c.legs = p.allLegs()
	if c.dedup.messages != nil {
		c.legs = p.legsOf(c.dedup.isFresh)
	}
	if !d.prepared && p.Count > 0 && slices.ContainsFunc(c.legs, isStored) {
		d.bytes += len(p.Batch.Data)
		if err := tx.Admit(d.bytes); err != nil {
			return nil, err
		}
	}
	if err := tx.RequireWideIf(p.Batch.Uses.IsWide()); err != nil {
		return nil, err
	}

	d.terms = nil
	if len(c.legs) > 1 {
		c.slots = make([]store.Slot, p.Batch.Len())
		d.terms = &brokermode.TermsCache{}
	}
	if err := c.checkCost(tx, d); err != nil {
		return nil, err
	}

	for _, leg := range c.legs {
		cargo := store.Cargo{Batch: &p.Batch, Picked: leg.Records, Slots: c.slots}
		apply, err := b.checkLeg(tx, leg, cargo, p.packed[leg.Name], d)
		if err != nil {
			return nil, err
		}
		c.appliers = append(c.appliers, apply)
	}
	return c, nil
}

// checkRoute fails if the route is out of date, or if the exchange refused a message that is not a duplicate.
func (c *checkedPublish) checkRoute() error {
	route := c.route
	if route == nil || !route.IsCurrent() {
		return errReroute
	}
	if route.Refusals == nil {
		return nil
	}
	for i := range c.Count {
		if refusal := route.Refusals[i]; refusal != nil && c.dedup.isFresh(i) {
			route.CountRefusal(i)
			return core.InMessage(refusal, i)
		}
	}
	return nil
}

// isStored reports whether a leg's messages go to disk, which those for a NATS subject do not.
func isStored(leg *brokermode.Leg) bool { return leg.Mode != api.SubjectMode }

// allLegs returns a leg for each destination. A publish straight to a log or a queue has one leg, whose nil lists
// stand for all its messages.
func (p *publication) allLegs() []*brokermode.Leg {
	if p.To.Mode == api.ExchangeMode {
		return p.Legs
	}
	return []*brokermode.Leg{{Target: p.To}}
}

// legsOf is allLegs for only some of the messages.
func (p *publication) legsOf(keep func(message int) bool) (legs []*brokermode.Leg) {
	for _, leg := range p.allLegs() {
		kept := &brokermode.Leg{Target: leg.Target, Failures: map[int]string{}}
		count := len(leg.Messages)
		if leg.Messages == nil {
			count = p.Count
		}
		for n := range count {
			message, record := n, n
			if leg.Messages != nil {
				message, record = leg.Messages[n], leg.Records[n]
			}
			if !keep(message) {
				continue
			}
			if failure := leg.Failures[n]; failure != "" {
				kept.Failures[len(kept.Records)] = failure
			}
			kept.Messages = append(kept.Messages, message)
			kept.Records = append(kept.Records, record)
		}
		if len(kept.Records) > 0 {
			legs = append(legs, kept)
		}
	}
	return legs
}

// checkLeg checks that a log or a queue can take a leg's messages, and returns the function that stores them.
// For a subject it returns nil.
func (b *Bridge) checkLeg(
	tx *store.Tx, leg *brokermode.Leg, cargo store.Cargo, packed *logmode.Packed, d *drafts,
) (func(*store.Tx) api.Results, error) {
	switch leg.Mode {
	case api.LogMode:
		l, err := b.Logs.Find(leg.Name)
		if err != nil {
			return nil, err
		}
		checked, err := l.Check(tx, d.logs, cargo, packed)
		return checked.Apply, err
	case api.QueueMode:
		q, err := b.Queues.Find(leg.Name)
		enqueue := &brokermode.Enqueue{Queue: q, Cargo: cargo, Failures: leg.Failures, Terms: d.terms}
		if err == nil && !d.prepared {
			err = enqueue.Check(tx, d.queues)
		}
		return enqueue.Apply, err
	}
	return nil, nil
}

// apply stores the messages and their ids. announce, unless it is nil, must be called once they are on disk.
func (c *checkedPublish) apply(tx *store.Tx) (results api.Results, announce func()) {
	if c.dedup.batchResult != nil {
		return *c.dedup.batchResult, nil
	}
	results.Mode = c.To.Mode
	if c.To.Mode == api.ExchangeMode {
		results, announce = c.fanOut(tx)
	} else if len(c.appliers) > 0 {
		results = c.appliers[0](tx)
	}
	return c.bridge.withDuplicates(tx, &c.dedup, results), announce
}
