package logmode

import (
	"cmp"
	"math"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// Adopt is a step of a store's check and repair. If the keys that have lost their definition are a log's, it gives that
// log a name and default settings, and reports true.
func Adopt(v *store.Survey, n store.Nameless) (bool, error) {
	if n.Holder == "" || store.KeyTable(n.Holder) != tableIndex || len(n.Holder) != indexKeyBytes {
		return false, nil
	}
	definition := store.Definition[api.LogSettings]{
		Name:     n.Name(),
		ID:       n.ID,
		Created:  v.Stamp(),
		Settings: api.LogSettings{}.WithDefaults(),
	}
	return true, store.Redefine(v, "log", definition)
}

// Place is a step of a store's check and repair. It creates a log for the salvaged batches whose own log or queue is
// not known, and returns the log's name and its number of messages.
func Place(v *store.Survey) (name string, messages int64, err error) {
	if len(v.Unplaced()) == 0 {
		return "", 0, nil
	}
	l := &Log{}
	l.Created = v.Stamp()
	l.Settings = api.LogSettings{}.WithDefaults()
	l.ID, err = v.NewID()
	if err != nil {
		return "", 0, err
	}
	l.Name = store.Nameless{ID: l.ID}.Name()
	p := &partition{log: l}
	for _, batch := range v.Unplaced() {
		whole := run{offset: p.staged.latest, count: batch.Records, time: l.Created}
		entry := indexEntry{batch: batch.ID, bytes: int64(batch.Bytes), runs: []run{whole}}
		v.Set(p.key(tableIndex, uint64(entry.last())), entry.encode())
		p.staged = extent{latest: entry.last() + 1, messages: entry.last() + 1, bytes: p.staged.bytes + entry.bytes}
	}
	v.Set(p.key(tableExtent), p.staged.encode())
	return l.Name, p.staged.messages, cmp.Or(p.distrustTimes(v), store.Redefine(v, "log", l.Definition))
}

// Mend repairs the logs of a store that is being checked. It makes each log agree with the messages that can be read,
// and returns those that cannot. Their offsets stay empty, as after compaction.
func Mend(v *store.Survey) (losses []store.Loss, err error) {
	definitions, err := store.Definitions[api.LogSettings](v, "log")
	for i := 0; err == nil && i < len(definitions); i++ {
		r := logRepair{check: v, Log: (&Engine{}).newLog()}
		r.Definition = definitions[i]
		r.Settings = r.Settings.WithDefaults()
		err = r.repair()
		losses = append(losses, r.losses...)
	}
	return losses, err
}

// logRepair is the repair of one log. changed is set once anything had to be corrected.
type logRepair struct {
	*Log
	check   *store.Survey
	losses  []store.Loss
	changed bool
	// lostExtent is set if a partition has messages and no extent.
	lostExtent bool
}

func (r *logRepair) repair() error {
	v := r.check
	count := *r.Settings.Partitions
	// The settings that survived may be from before the log grew.
	err := v.Each(store.ResourcePrefix(r.ID), func(key string, _ []byte) error {
		if hasPartitionKeys(store.KeyTable(key)) {
			count = max(count, store.KeyPartition(key)+1)
		}
		return nil
	})
	if count > *r.Settings.Partitions {
		r.Settings.Partitions = &count
		err = cmp.Or(err, store.Redefine(v, "log", r.Definition))
	}
	for index := 0; err == nil && index < count; index++ {
		r.partitions = append(r.partitions, &partition{log: r.Log, index: index})
		err = r.repairPartition(r.partitions[index])
	}
	r.noteLostAborts()
	if err != nil || !r.changed && v.Unknown == nil {
		return err
	}
	// The key index is built again in the background.
	for _, table := range []store.Table{tableKeyIndexState, tableKeys, tableSuperseded, tableTombstones, tableWaiting} {
		err = cmp.Or(err, v.Clear(r.key(table)))
	}
	// A producer that repeats a lost batch must not be told that it is stored.
	err = cmp.Or(err, v.Clear(r.key(tableProducers)))
	for _, p := range r.partitions {
		p.staged.unindexedFrom, p.staged.unindexedTo = 0, 0
		if *r.Settings.IndexKeys {
			p.staged.unindexedTo = p.staged.latest
		}
		v.Set(p.key(tableExtent), p.staged.encode())
		v.Set(p.key(tableKept), nil) // its offset may be given out again
		err = cmp.Or(err, p.distrustTimes(v))
	}
	return cmp.Or(err, v.Each(r.key(tableGroupState), r.repairGroupOffset))
}

// repairPartition drops the index entries that are damaged or whose batches are lost, and counts the extent anew from
// the rest.
func (r *logRepair) repairPartition(p *partition) error {
	v := r.check
	stored, err := p.extentIn(v.Snapshot())
	if err != nil {
		return err
	}
	found := extent{earliest: stored.earliest, latest: stored.latest, transactional: stored.transactional}
	var kept, lost store.Spans
	// Index entries overlap only if one of them is stale, and then they agree on what each offset holds.
	next := stored.earliest
	err = v.Each(p.key(tableIndex), func(key string, value []byte) error {
		entry, err := decodeIndexEntry(value)
		if err != nil || entry.last() < next {
			r.changed = true
			v.Set(key, nil)
			return nil
		}
		if entry.runs[0].offset < next {
			entry = entry.without(nil, func(message run) bool { return message.offset < next })
			r.changed = true
			v.Set(key, entry.encode())
		}
		into := &kept
		found.latest = max(found.latest, entry.last()+1)
		if v.IsLost(entry.batch) {
			into = &lost
			r.changed = true
			v.Set(key, nil)
		} else {
			found.messages += entry.count()
			found.bytes += entry.bytes
			next = entry.last() + 1
		}
		for _, each := range entry.runs {
			into.Add(each.offset, each.end()-1)
		}
		return nil
	})

	loss := store.Loss{Log: r.Name, Partition: &p.index, Lost: lost.Tidy().Without(kept)}
	listed := found.messages + loss.Lost.Count()
	if listed != stored.messages || found.latest != stored.latest || lost == nil && found.bytes != stored.bytes {
		v.Fault("partition %d of log %q should have %d messages before offset %d, and its index lists %d",
			p.index, r.Name, stored.messages, stored.latest, listed)
		r.changed = true
		err = cmp.Or(err, r.addUnlisted(p, found, kept, &loss))
	}
	p.staged = found
	r.lostExtent = r.lostExtent || stored.latest == 0 && found.messages > 0
	if loss.Lost != nil || loss.Doubtful != nil {
		r.losses = append(r.losses, loss)
	}
	return cmp.Or(err, r.repairClaims(p, stored))
}

// addUnlisted adds to loss the offsets whose index entries are gone too. Only compaction and aborts leave such gaps
// legitimately, so where those happen they are doubtful, and anywhere else they are lost.
func (r *logRepair) addUnlisted(p *partition, found extent, kept store.Spans, loss *store.Loss) (err error) {
	var all, oldGaps store.Spans
	all.Add(found.earliest, found.latest-1)
	// Gaps that were there before the damage are no loss.
	if certain := r.check.Certain(); certain != nil {
		var before extent
		var had store.Spans
		before, err = p.extentIn(certain)
		err = cmp.Or(err, p.scanIndex(certain, 0, func(entry indexEntry) bool {
			for _, each := range entry.runs {
				had.Add(each.offset, each.end()-1)
			}
			return true
		}))
		oldGaps.Add(0, before.latest-1)
		oldGaps = oldGaps.Without(had.Tidy())
	}
	missing := all.Without(kept).Without(oldGaps).Without(loss.Lost)
	if *r.Settings.Compact || found.transactional {
		loss.Doubtful = missing
	} else {
		loss.Lost = append(loss.Lost, missing...).Tidy()
	}
	return err
}

// extentIn reads the partition's extent from a snapshot. A damaged one is treated as missing.
func (p *partition) extentIn(snapshot *store.Snapshot) (extent, error) {
	value, err := snapshot.Get(p.key(tableExtent))
	if e, ok := decodeExtent(value); ok {
		return e, err
	}
	return extent{}, err
}

// repairGroupOffset moves a committed offset that lies beyond its partition's end back to that end.
func (r *logRepair) repairGroupOffset(key string, value []byte) error {
	if store.KeyNumber(key, 1) != partPartitions {
		return nil
	}
	index := min(store.KeyNumber(key, 2), math.MaxInt32)
	if int(index) >= len(r.partitions) {
		r.check.Set(key, nil)
		return nil
	}
	d := core.Decode(value)
	committed := d.Int()
	if latest := r.partitions[index].staged.latest; committed > latest {
		const noOwner = ""
		r.check.Set(key, core.AppendSized(core.AppendUvarints(nil, uint64(latest)), noOwner))
	}
	return nil
}
