package logmode

import (
	"fmt"
	"slices"

	"github.com/tandem-mq/tandem/core/store"
)

// Only a claim keeps the records of a transaction from being read, and only their removal keeps aborted ones away.
// Damage can undo either, and a record does not say which transaction it is from. So a repair keeps every claim that
// it can, and wherever it cannot be sure, it says which records may not have been committed.

// repairClaims holds a partition's readers at the oldest claim that is left. p.staged is the repaired extent, and
// stored is the one that was found.
func (r *logRepair) repairClaims(p *partition, stored extent) error {
	var claims []*claim
	err := r.check.Each(p.key(tableClaims), func(key string, value []byte) (err error) {
		p.staged.transactional = true
		c, intact := p.decodeClaim(key, value)
		switch {
		case !intact:
			r.reportExposed(p, c.first)
			r.check.Set(key, nil)
		case c.last() < p.staged.earliest:
			r.changed = true
			r.check.Set(key, nil)
		default:
			claims = append(claims, c)
			p.staged.latest = max(p.staged.latest, c.last()+1)
			err = r.repairSpills(c)
		}
		return err
	})
	p.staged.holdAtFirst(claims)

	if p.staged.claims < stored.claims || stored.isHeld() && p.staged.stable() > stored.stable() {
		r.reportExposed(p, stored.stable())
	}
	if p.staged.claims != stored.claims {
		r.changed = true
	}
	if p.staged.isHeld() && p.staged.stable() < stored.stable() {
		r.report("partition %d of log %q has lost the end of a transaction that began at offset %d; "+
			"its records will be removed as aborted, although it may have been committed",
			p.index, r.Name, p.staged.stable())
	}
	return err
}

// repairSpills makes a claim agree with those of its spilled spans that can be read.
func (r *logRepair) repairSpills(c *claim) error {
	found := int64(0)
	err := r.check.Each(c.spansKey(), func(key string, value []byte) error {
		if _, intact := decodeSpans(value); intact {
			found++
		} else {
			r.check.Set(key, nil)
		}
		return nil
	})
	if found < c.spills {
		r.reportExposed(c.partition, c.first)
		c.spills = found
		r.check.Set(c.key(), c.encode())
	}
	return err
}

func (r *logRepair) reportExposed(p *partition, from int64) {
	r.report("partition %d of log %q has lost the record of a transaction; "+
		"from offset %d on, it may show messages that were never committed", p.index, r.Name, from)
}

// report records a fault. It repeats it as a note if the list of faults is full, since this must not go unsaid.
func (r *logRepair) report(format string, args ...any) {
	r.changed = true
	v := r.check
	line := fmt.Sprintf(format, args...)
	v.Fault("%s", line)
	if v.Faults[len(v.Faults)-1] != line {
		v.Notes = append(v.Notes, line)
	}
}

// noteLostAborts warns of what no key shows any more: damage may have taken a whole claim, or the removal of its
// records.
func (r *logRepair) noteLostAborts() {
	v := r.check
	if v.Format() < store.WideFormat {
		return // there has been no such transaction
	}
	transactional := slices.ContainsFunc(r.partitions, func(p *partition) bool { return p.staged.transactional })
	if r.lostExtent || transactional && (r.changed || v.Unknown != nil || v.IsRebuilt()) {
		v.Notes = append(v.Notes, fmt.Sprintf(
			"log %q may show messages of Kafka transactions that were aborted or still open, if it had any, "+
				"because the damage may have taken the record of that", r.Name))
	}
}

// hasPartitionKeys reports whether a table's keys prove that their partition exists.
func hasPartitionKeys(table store.Table) bool {
	return table == tableExtent || table == tableIndex || table == tableClaims
}
