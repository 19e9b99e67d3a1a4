package salvage

import (
	"maps"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store/internal/journal"
	"github.com/tandem-mq/tandem/core/store/internal/schema"
)

// Unplaced is an intact batch that may have records whose log or queue is not known.
type Unplaced struct {
	ID             schema.BatchID
	Records, Bytes int
}

// holderCounts has the number of keys that hold each batch. Ids are dense, so pages of counts take about four bytes
// a batch.
type holderCounts map[schema.BatchID]*[countsInPage]int32

const countsInPage = 32

func (h holderCounts) of(id schema.BatchID) *int32 {
	if h[id/countsInPage] == nil {
		h[id/countsInPage] = new([countsInPage]int32)
	}
	return &h[id/countsInPage][id%countsInPage]
}

// usageBySegment counts batches into their segments.
type usageBySegment map[uint64]schema.Usage

func (u usageBySegment) add(l schema.Location) {
	usage := u[l.Segment]
	usage.Batches++
	usage.Bytes += int64(l.Bytes)
	u[l.Segment] = usage
}

// eachHolder visits the keys that hold a batch.
func (c *Checker) eachHolder(visit func(key string, id schema.BatchID)) error {
	return c.Each("", func(key string, value []byte) error {
		if schema.IsHolder(key) {
			visit(key, schema.HeldBatch(value))
		}
		return nil
	})
}

// verifyBatches reads each live batch, and compares the stored reference counts and usage with what it finds. It looks
// for other copies of the batches that it cannot read.
func (c *Checker) verifyBatches() error {
	counts := holderCounts{}
	err := c.eachHolder(func(_ string, id schema.BatchID) { *counts.of(id)++ })
	if err != nil {
		return err
	}
	for id, l := range c.orphans {
		if known, _ := c.keys.Locate(id); known.Refs == 0 {
			c.Set(schema.BatchKey(id), l.Encode())
		}
	}

	usage := usageBySegment{}
	unreadable := map[uint64]int{} // by segment
	miscounted := 0
	err = c.Each(schema.Key(schema.LocalResource, 0, schema.TableBatch), func(key string, value []byte) error {
		id := schema.KeyNumber(key, 0)
		l, err := schema.DecodeLocation(id, value)
		holders := int(*counts.of(id))
		*counts.of(id) = 0
		if holders != l.Refs {
			miscounted++
		}
		usage.add(l)

		if err == nil {
			err = c.verifyBatch(id, l)
		}
		// The remaining holders of a shared batch may refer to only some of its records.
		if holders < max(l.Refs, 1) && err == nil && c.report.Unknown != nil {
			c.report.Unplaced = append(c.report.Unplaced, Unplaced{ID: id, Records: l.Records, Bytes: l.Bytes})
		}
		if holders == 0 {
			return nil
		}
		if err != nil {
			c.lost[id] = true
			unreadable[l.Segment]++
			return nil
		}
		c.report.Batches++
		c.report.BatchBytes += int64(l.Bytes)
		return c.advance(int64(l.Bytes))
	})
	if err != nil {
		return err
	}

	// The counts that are left belong to batches that have holders but no location.
	for page, holders := range counts {
		for i, count := range holders {
			if count > 0 {
				c.lost[page*countsInPage+schema.BatchID(i)] = true
				miscounted++
			}
		}
	}

	for _, segment := range slices.Sorted(maps.Keys(unreadable)) {
		if _, exists := c.sizes[segment]; exists {
			c.addFault("%s cannot give %d of its live batches", c.segments.Path(segment), unreadable[segment])
		} else {
			c.addFault("%s is missing, with %d live batches", c.segments.Path(segment), unreadable[segment])
		}
	}
	if miscounted > 0 {
		c.addFault("reference counts differ from the keys that hold them, for %d of the batches", miscounted)
	}
	if err := c.compareUsage(usage); err != nil {
		return err
	}
	return c.findCopies()
}

// verifyBatch reads a batch as a consumer would.
func (c *Checker) verifyBatch(id schema.BatchID, l schema.Location) error {
	data, err := c.segments.ReadBatch(id, l.Segment, l.Offset, l.Bytes)
	if err == nil {
		_, err = c.codec.Open(data, l)
	}
	return err
}

// compareUsage reports a fault if the stored usage of the segments is not what was found.
func (c *Checker) compareUsage(found usageBySegment) error {
	stored := usageBySegment{}
	err := c.Each(schema.Key(schema.LocalResource, 0, schema.TableSegment), func(key string, value []byte) error {
		var usage schema.Usage
		usage.Decode(value)
		stored[schema.KeyNumber(key, 0)] = usage
		return nil
	})
	if !maps.Equal(stored, found) {
		c.addFault("the state's record of what is live in each segment differs from its batches")
	}
	return err
}

// findCopies searches all segments for the lost batches. One can be found if only its location was lost or stale, or if
// it was copied forward from a segment that still exists.
func (c *Checker) findCopies() error {
	for segment, size := range c.sizes {
		if err := c.advance(0); err != nil || len(c.lost) == 0 {
			return err
		}
		for _, e := range c.segments.Salvage(segment, size).Entries {
			for _, batch := range e.Batches {
				id := batch.ID
				if !c.lost[id] {
					continue
				}
				if l, ok := c.inferLocation(batch, segment); ok {
					c.Set(schema.BatchKey(id), l.Encode())
					delete(c.lost, id)
				}
			}
		}
	}
	return nil
}

// inferLocation works out a batch's encoding and number of records from its bytes. It tries zstd first, since plain
// records are never a valid zstd frame by chance.
func (c *Checker) inferLocation(batch journal.Batch, segment uint64) (schema.Location, bool) {
	l := schema.Location{
		Segment:  segment,
		Offset:   batch.Offset,
		Bytes:    len(batch.Data),
		Encoding: schema.Zstandard,
		Refs:     1,
	}
	rest, err := c.codec.Decode(batch.Data, schema.Zstandard)
	if err != nil {
		rest = batch.Data
		l.Encoding = schema.Plain
	}

	ok := true
	for ; ok && len(rest) > 0; l.Records++ {
		_, rest, ok = core.NextRecord(rest)
	}
	return l, ok && l.Records > 0
}

// finishDrops deletes the key ranges that the sweeper had yet to delete, so that their messages are not reported lost.
func (c *Checker) finishDrops() error {
	return c.Each(schema.Key(schema.ShardResource, 0, schema.TableSweep), func(marker string, value []byte) error {
		c.Set(marker, nil)
		from, to, ok := schema.DecodeRange(value)
		if !ok {
			c.addFault("a sweep marker is damaged")
			return nil
		}
		view := c.View()
		return view.Scan(schema.CommonPrefix(from, to), from, func(key string, _ []byte) bool {
			if key < to {
				c.Set(key, nil)
			}
			return key < to
		})
	})
}

// Recount makes the reference counts and the segments' usage agree with the keys as they have been edited. It deletes
// the keys that hold a lost batch, and the batches that no key holds.
func (c *Checker) Recount() error {
	counts := holderCounts{}
	err := c.eachHolder(func(key string, id schema.BatchID) {
		if c.lost[id] {
			c.Set(key, nil)
		} else {
			*counts.of(id)++
		}
	})
	if err != nil {
		return err
	}

	usage := usageBySegment{}
	err = c.Each(schema.Key(schema.LocalResource, 0, schema.TableBatch), func(key string, value []byte) error {
		id := schema.KeyNumber(key, 0)
		l, _ := schema.DecodeLocation(id, value) // a batch whose location is damaged is lost, and has no holder
		c.reached.LastBatch = max(c.reached.LastBatch, id)
		refs := int(*counts.of(id))
		if refs == 0 {
			c.Set(key, nil)
			return nil
		}
		if refs != l.Refs {
			l.Refs = refs
			c.Set(key, l.Encode())
		}
		usage.add(l)
		return nil
	})
	if err != nil {
		return err
	}

	if err := c.Clear(schema.Key(schema.LocalResource, 0, schema.TableSegment)); err != nil {
		return err
	}
	for segment, u := range usage {
		c.Set(schema.Key(schema.LocalResource, 0, schema.TableSegment, segment), u.Encode())
	}
	return c.failure
}
