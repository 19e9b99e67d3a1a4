package bridge

import (
	"slices"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// fanOut stores each leg of a publish to an exchange. It returns where every fresh message went, and the function
// that announces them.
func (c *checkedPublish) fanOut(tx *store.Tx) (api.Results, func()) {
	c.stageShared(tx)
	cursors := make([]positionCursor, len(c.legs))
	for i, leg := range c.legs {
		cursors[i].to = api.Routed{Mode: leg.Mode, Name: leg.Name}
		if c.appliers[i] != nil {
			cursors[i].runs = c.appliers[i](tx).Runs
		}
	}

	starts, legs := c.legsByMessage()
	results := api.Results{Mode: api.ExchangeMode}
	routed := []api.Routed{}
	for message := range c.Count {
		routed = routed[:0]
		for _, leg := range legs[starts[message]:starts[message+1]] {
			routed = append(routed, cursors[leg].next())
		}
		if !c.dedup.isFresh(message) {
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

// legsByMessage inverts the legs' lists: the indexes of message i's legs are legs[starts[i]:starts[i+1]].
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

// positionCursor iterates over the positions at which one destination has stored its messages.
type positionCursor struct {
	to api.Routed
	// runs is what is left, and empty for a subject. taken counts the positions of runs[0] that next has returned.
	runs  []api.ResultRun
	taken int
}

func (c *positionCursor) next() api.Routed {
	if len(c.runs) == 0 {
		return c.to
	}
	c.to.Partition = c.runs[0].Partition
	c.to.Position = c.runs[0].First + int64(c.taken)
	c.taken++
	if c.taken == c.runs[0].Count {
		c.runs = c.runs[1:]
		c.taken = 0
	}
	return c.to
}

// stageShared stages a single copy of the records if several destinations take them. A compressed log keeps its own.
func (c *checkedPublish) stageShared(tx *store.Tx) {
	if c.slots == nil {
		return
	}
	users := make([]uint8, len(c.slots)) // for each record: 0, 1, or 2 for several
	for _, leg := range c.legs {
		if leg.Mode == api.QueueMode || leg.Mode == api.LogMode && c.packed[leg.Name] == nil {
			for _, record := range leg.Records {
				users[record] = min(users[record]+1, 2)
			}
		}
	}

	// If any record is shared, all go into the shared batch, so that each destination's records stay contiguous.
	if slices.Contains(users, 2) {
		packer := c.bridge.Router.Packer(c.To.Name)
		for record, count := range users {
			if count > 0 {
				c.slots[record] = packer.Add(tx, &c.Batch, record)
			}
		}
	}
}

// announce passes the messages on to NATS subjects and to the exchanges' subscribers.
func (c *checkedPublish) announce(time int64) {
	if send := c.bridge.send.Load(); send != nil {
		for _, leg := range c.legs {
			if leg.Mode != api.SubjectMode {
				continue
			}
			for _, record := range leg.Records {
				(*send)(leg.Name, c.Batch.Record(record))
			}
		}
	}
	if c.route != nil {
		c.route.Announce(time, c.dedup.isFresh)
	}
}
