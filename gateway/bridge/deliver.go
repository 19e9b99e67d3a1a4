package bridge

import (
	"slices"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/logmode"
)

// drafts carries the effects of a transaction's earlier ops to the checks of
// its later ones. It is empty for a publish on its own.
type drafts struct {
	logs   *logmode.Draft
	queues *brokermode.Draft
	ids    map[string]bool
	// held is set when a prepared transaction commits: it has its routes and its room already.
	held bool
	// bytes is what the ops so far will add to the disk.
	bytes int
	// relisted counts the places that the answer lists for duplicates.
	relisted placeCount
	// cost is that of the publishes so far, and terms belongs to the one that is being checked.
	cost  cost
	terms *brokermode.TermsCache
}

func newDrafts() *drafts {
	return &drafts{logs: &logmode.Draft{}, queues: &brokermode.Draft{}, ids: map[string]bool{}}
}

// checkedPublish is a publish that cannot fail in this turn.
type checkedPublish struct {
	*publication
	bridge *Bridge
	screen screening
	// legs leaves out the duplicates, and stores has how to store each leg, or nil for a subject.
	legs   []*brokermode.Leg
	stores []func(*store.Tx) api.Results
	// slots is shared by the legs' cargoes, if there are several.
	slots []store.Slot
}

// check changes nothing.
func (b *Bridge) check(tx *store.Tx, p *publication, d *drafts) (*checkedPublish, error) {
	target, err := b.dedupTargetOf(p.To)
	if err != nil {
		return nil, err
	}
	target.window = max(target.window, p.leastWindow)
	c := &checkedPublish{publication: p, bridge: b, screen: screenIDs(tx, target, p, d)}
	// A prepared transaction's commit has begun to change keys by now, and cannot start again.
	if !d.held {
		if err := p.meter.Add(c.screen.repeatBytes(tx, p.To.Mode)); err != nil {
			return nil, err
		}
	}
	if c.screen.repeat != nil {
		return c, nil
	}
	if p.To.Mode == api.ExchangeMode && !d.held {
		if p.route == nil || !p.route.IsCurrent() {
			return nil, errReroute
		}
		for i := 0; i < p.Count && p.route.Refusals != nil; i++ {
			if refusal := p.route.Refusals[i]; refusal != nil && c.screen.isFresh(i) {
				p.route.CountRefusal(i)
				return nil, core.InMessage(refusal, i)
			}
		}
	}
	c.legs = p.allLegs()
	if c.screen.messages != nil {
		c.legs = p.legsOf(c.screen.isFresh)
	}
	if !d.held && p.Count > 0 && slices.ContainsFunc(c.legs, func(leg *brokermode.Leg) bool { return leg.Mode != api.SubjectMode }) {
		d.bytes += len(p.Batch.Data)
		if err := tx.Admit(d.bytes); err != nil {
			return nil, err
		}
	}
	d.terms = nil
	if len(c.legs) > 1 {
		c.slots, d.terms = make([]store.Slot, p.Batch.Len()), &brokermode.TermsCache{}
	}
	if err := c.checkCost(tx, d); err != nil {
		return nil, err
	}
	for _, leg := range c.legs {
		apply, err := b.checkLeg(tx, leg, store.Cargo{Batch: &p.Batch, Picked: leg.Records, Slots: c.slots}, p.packed[leg.Name], d)
		if err != nil {
			return nil, err
		}
		c.stores = append(c.stores, apply)
	}
	return c, nil
}

// allLegs gives a direct publish one leg whose nil lists stand for all its messages.
func (p *publication) allLegs() []*brokermode.Leg {
	if p.To.Mode == api.ExchangeMode {
		return p.Legs
	}
	return []*brokermode.Leg{{Target: p.To}}
}

// legsOf is allLegs for only some of the messages.
func (p *publication) legsOf(keep func(message int) bool) (legs []*brokermode.Leg) {
	for _, leg := range p.allLegs() {
		kept, count := &brokermode.Leg{Target: leg.Target, Failures: map[int]string{}}, len(leg.Messages)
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
			kept.Messages, kept.Records = append(kept.Messages, message), append(kept.Records, record)
		}
		if len(kept.Records) > 0 {
			legs = append(legs, kept)
		}
	}
	return legs
}

// checkLeg returns how to store a cargo in a log or a queue, or nil for a subject.
func (b *Bridge) checkLeg(tx *store.Tx, leg *brokermode.Leg, cargo store.Cargo, packed *logmode.Packed, d *drafts) (func(*store.Tx) api.Results, error) {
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
		if err == nil && !d.held {
			err = enqueue.Check(tx, d.queues)
		}
		return enqueue.Apply, err
	}
	return nil, nil
}

// apply stores the messages. announce is nil if there is nobody to tell.
func (c *checkedPublish) apply(tx *store.Tx) (results api.Results, announce func()) {
	if c.screen.repeat != nil {
		return *c.screen.repeat, nil
	}
	results.Mode = c.To.Mode
	if c.To.Mode == api.ExchangeMode {
		results, announce = c.fanOut(tx)
	} else if len(c.stores) > 0 {
		results = c.stores[0](tx)
	}
	return c.bridge.withDuplicates(tx, &c.screen, results), announce
}

func (c *checkedPublish) fanOut(tx *store.Tx) (api.Results, func()) {
	c.stageShared(tx)
	places := make([]placeCursor, len(c.legs))
	for i, leg := range c.legs {
		places[i].to = api.Routed{Mode: leg.Mode, Name: leg.Name}
		if c.stores[i] != nil {
			places[i].runs = c.stores[i](tx).Runs
		}
	}
	starts, legs := c.legsByMessage()
	results := api.Results{Mode: api.ExchangeMode}
	routed := []api.Routed{}
	for message := range c.Count {
		routed = routed[:0]
		for _, leg := range legs[starts[message]:starts[message+1]] {
			routed = append(routed, places[leg].next())
		}
		if !c.screen.isFresh(message) {
			continue
		}
		// Most messages only lengthen the run before them, and need no list of their own.
		runs := len(results.Runs)
		results.Add(api.ResultRun{Count: 1, Routed: routed})
		if len(results.Runs) > runs {
			results.Runs[runs].Routed = slices.Clone(routed)
		}
	}
	now := tx.Now()
	return results, func() { c.announce(now) }
}

// legsByMessage lists each message's legs side by side: those of message i lie from starts[i] to starts[i+1].
func (c *checkedPublish) legsByMessage() (starts []int, legs []int32) {
	starts = make([]int, c.Count+1)
	for _, leg := range c.legs {
		for _, message := range leg.Messages {
			starts[message+1]++
		}
	}
	for i := range c.Count {
		starts[i+1] += starts[i]
	}
	legs = make([]int32, starts[c.Count])
	filled := slices.Clone(starts)
	for i, leg := range c.legs {
		for _, message := range leg.Messages {
			legs[filled[message]] = int32(i)
			filled[message]++
		}
	}
	return starts, legs
}

// placeCursor goes through the places at which one destination has stored its messages.
type placeCursor struct {
	to api.Routed
	// runs is empty for a subject. The first taken of runs[0] are passed.
	runs  []api.ResultRun
	taken int
}

func (c *placeCursor) next() api.Routed {
	if len(c.runs) == 0 {
		return c.to
	}
	c.to.Partition, c.to.Position = c.runs[0].Partition, c.runs[0].First+int64(c.taken)
	c.taken++
	if c.taken == c.runs[0].Count {
		c.runs, c.taken = c.runs[1:], 0
	}
	return c.to
}

// stageShared stages once each record that several destinations take. A compressed log has its own copy.
func (c *checkedPublish) stageShared(tx *store.Tx) {
	if c.slots == nil {
		return
	}
	takers := make([]uint8, len(c.slots))
	for _, leg := range c.legs {
		if leg.Mode == api.QueueMode || leg.Mode == api.LogMode && c.packed[leg.Name] == nil {
			for _, record := range leg.Records {
				takers[record] = min(takers[record]+1, 2)
			}
		}
	}
	// Once one is shared all go into the shared batch, so that each destination's run stays whole.
	if slices.Contains(takers, 2) {
		packer := c.bridge.Router.Packer(c.To.Name)
		for record, count := range takers {
			if count > 0 {
				c.slots[record] = packer.Add(tx, &c.Batch, record)
			}
		}
	}
}

func (c *checkedPublish) announce(time int64) {
	send := c.bridge.send.Load()
	for _, leg := range c.legs {
		for i := 0; leg.Mode == api.SubjectMode && send != nil && i < len(leg.Records); i++ {
			(*send)(leg.Name, c.Batch.Record(leg.Records[i]))
		}
	}
	if c.route != nil {
		c.route.Announce(time, c.screen.isFresh)
	}
}
