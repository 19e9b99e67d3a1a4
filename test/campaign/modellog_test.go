package campaign

import (
	"slices"

	"github.com/tidwall/gjson"
)

func (r *resource) partitions() int { return r.settings["partitions"].(int) }

// elapseLog marks what retention and compaction may have taken. A log with max_bytes has one partition.
func (r *resource) elapseLog(now moment) {
	maxAge, ages := r.duration("max_age")
	maxBytes, isBounded := r.settings["max_bytes"].(int)
	tombstoneAge, _ := r.duration("tombstone_age")
	if !ages && !isBounded && !r.is("compact") {
		return
	}
	sorted := r.inOrder()
	for i, e := range sorted {
		bytes, superseded := 0, false
		for j, other := range sorted {
			// Of two requests whose answers were lost, either may have come first.
			if j > i || e.place == nowhere && other.place == nowhere && other.sequence != e.sequence {
				bytes += other.mostBytes()
				superseded = superseded || e.key != "" && other.key == e.key && other.isCommitted()
			}
		}
		age := now.latest.Sub(e.since)
		expired := ages && age >= maxAge || isBounded && bytes+e.mostBytes() > maxBytes
		if expired || r.is("compact") && (superseded || e.kind == "tombstone" && age >= tombstoneAge) {
			e.states |= gone
		}
	}
}

// auditLog takes a description that is no older than the messages.
func (r *resource) auditLog(shown []gjson.Result, described gjson.Result) {
	total, partitions := int64(0), described.Get("stats.partitions").Array()
	for _, p := range partitions {
		total += p.Get("latest").Int()
	}
	before := slices.Clone(r.entries)
	r.auditEntries(shown, total)
	for index, p := range partitions {
		earliest := p.Get("earliest").Int()
		if first, isHeld := r.firstOpen(index); isHeld != p.Get("stable").Exists() || first != p.Get("stable").Int() {
			fail("altered: partition %d of %v is %s; held by a transaction: %v, at %d", index, r, p.Raw, isHeld, first)
		}
		if earliest < r.earliest[index] {
			fail("back: partition %d of %v starts at %d, and once started at %d", index, r, earliest, r.earliest[index])
		}
		for _, e := range r.entries {
			if e.partition == index && e.position < earliest && !e.states.may(gone) {
				fail("lost: partition %d of %v starts at %d, behind %v", index, r, earliest, e.message)
			}
		}
		r.truncate(index, earliest)
		r.audited[index] = p.Get("latest").Int()
	}
	for _, tombstone := range before {
		if tombstone.kind != "tombstone" || tombstone.place == nowhere || tombstone.damaged || tombstone.isAborted ||
			r.find(tombstone.place) != nil {
			continue
		}
		for _, e := range r.entries {
			if e.key == tombstone.key && e.position < tombstone.position {
				fail("back: %v has dropped the tombstone at %v, and kept the older %v", r, tombstone.place, e.message)
			}
		}
	}
}

func (r *resource) truncate(partition int, before int64) {
	r.earliest[partition] = max(r.earliest[partition], before)
	r.entries = slices.DeleteFunc(r.entries,
		func(e entry) bool { return e.partition == partition && e.position < before })
}

// firstCertain is the first offset from one on that must still have its message, or else the stable offset.
func (r *resource) firstCertain(partition int, from int64) int64 {
	first := max(from, r.stable(partition))
	for _, e := range r.entries {
		if e.partition == partition && e.position >= from && !e.states.may(gone) {
			first = min(first, e.position)
		}
	}
	return first
}

// checkPage checks that a read or a poll has neither skipped nor repeated a message, and returns where it got to.
func (r *resource) checkPage(shown []gjson.Result, from map[int]span) map[int]span {
	reached := map[int]span{}
	for partition, start := range from {
		reached[partition] = span{start.low, r.firstCertain(partition, start.high)}
		if len(shown) == 0 && reached[partition].high < r.stable(partition) {
			fail("lost: %v gives nothing from offset %d of partition %d", r, start.high, partition)
		}
	}
	for _, one := range shown {
		e := r.recognize(one)
		if next := reached[e.partition]; e.position < next.low || e.position > next.high {
			fail("skipped or repeated: %v gives %v next, and should give an offset from %d to %d", r, e.place, next.low,
				next.high)
		}
		reached[e.partition] = span{e.position + 1, r.firstCertain(e.partition, e.position+1)}
	}
	return reached
}

// commit moves a group on, and never back.
func (r *resource) commit(read map[int]span) {
	for partition, to := range read {
		at := r.offsets[partition]
		r.offsets[partition] = span{max(at.low, to.low), max(at.high, to.high)}
	}
}

func (r *resource) seek(log *resource, to string) {
	for partition := range log.partitions() {
		r.offsets[partition] = span{log.stable(partition), log.stable(partition)}
		if to == "earliest" {
			r.offsets[partition] = span{log.earliest[partition], log.firstCertain(partition, 0)}
		}
	}
	r.cursor = ""
	clear(r.pending)
}

func (r *resource) auditGroup(described gjson.Result) {
	for partition, p := range described.Get("partitions").Array() {
		committed := p.Get("committed").Int()
		want, isSet := r.offsets[partition]
		if r.isKafkaGroup() && isSet == p.Get("unset").Bool() {
			fail("lost or back: %v has %s; it should have an offset there: %v", r, p.Raw, isSet)
		}
		if committed < want.low || committed > want.high {
			fail("altered: %v stands at offset %d of partition %d, and should stand from %d to %d", r, committed,
				partition, want.low, want.high)
		}
		if isSet || !r.isKafkaGroup() {
			r.offsets[partition] = span{committed, committed}
		}
	}
}
