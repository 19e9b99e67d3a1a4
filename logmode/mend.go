package logmode

import (
	"cmp"
	"math"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// Adopt gives a name and default settings to a log that has lost its own. It reports whether the keys are a log's.
func Adopt(v *store.Survey, n store.Nameless) (bool, error) {
	if n.Holder == "" || store.KeyTable(n.Holder) != tableRefs || len(n.Holder) != len(store.Key(0, 0, tableRefs, 0)) {
		return false, nil
	}
	return true, store.Redefine(v, "log", store.Definition[api.LogSettings]{Name: n.Name(), ID: n.ID, Created: v.Stamp(), Settings: api.LogSettings{}.WithDefaults()})
}

// Place makes a log of a survey's messages whose own log or queue is not known. It returns its name and their number.
func Place(v *store.Survey) (name string, messages int64, err error) {
	if len(v.Unplaced()) == 0 {
		return "", 0, nil
	}
	l := &Log{Definition: store.Definition[api.LogSettings]{Created: v.Stamp(), Settings: api.LogSettings{}.WithDefaults()}}
	l.ID, err = v.NewID()
	if err != nil {
		return "", 0, err
	}
	l.Name = store.Nameless{ID: l.ID}.Name()
	p := &partition{log: l}
	for _, batch := range v.Unplaced() {
		r := ref{batch: batch.ID, bytes: int64(batch.Bytes), runs: []run{{offset: p.staged.latest, count: batch.Records, time: l.Created}}}
		v.Set(p.key(tableRefs, uint64(r.last())), r.encode())
		p.staged = extent{latest: r.last() + 1, messages: r.last() + 1, bytes: p.staged.bytes + r.bytes}
	}
	v.Set(p.key(tableExtent), p.staged.encode())
	return l.Name, p.staged.messages, store.Redefine(v, "log", l.Definition)
}

// Mend makes each log of a survey agree with the messages that can be read, and returns those that cannot.
// Their offsets stay empty, as after compaction.
func Mend(v *store.Survey) (losses []store.Loss, err error) {
	definitions, err := store.Definitions[api.LogSettings](v, "log")
	for i := 0; err == nil && i < len(definitions); i++ {
		m := logMending{survey: v, Log: (&Engine{}).newLog()}
		m.Definition = definitions[i]
		m.Settings = m.Settings.WithDefaults()
		err = m.mend()
		losses = append(losses, m.losses...)
	}
	return losses, err
}

type logMending struct {
	*Log
	survey  *store.Survey
	losses  []store.Loss
	changed bool
}

func (m *logMending) mend() error {
	v, count := m.survey, *m.Settings.Partitions
	// The settings may be older than the partitions.
	err := v.Each(store.ResourcePrefix(m.ID), func(key string, _ []byte) error {
		count = max(count, store.KeyPartition(key)+1)
		return nil
	})
	if count > *m.Settings.Partitions {
		m.Settings.Partitions = &count
		err = cmp.Or(err, store.Redefine(v, "log", m.Definition))
	}
	for index := 0; err == nil && index < count; index++ {
		m.partitions = append(m.partitions, &partition{log: m.Log, index: index})
		err = m.mendPartition(m.partitions[index])
	}
	if err != nil || !m.changed && v.Unknown == nil {
		return err
	}
	// The key index is built again in the background.
	for _, table := range []store.Table{tableIndexState, tableKeys, tableSuperseded, tableTombstones} {
		err = cmp.Or(err, v.Clear(m.key(table)))
	}
	for _, p := range m.partitions {
		p.staged.unindexedFrom, p.staged.unindexedTo = 0, 0
		if *m.Settings.IndexKeys {
			p.staged.unindexedTo = p.staged.latest
		}
		v.Set(p.key(tableExtent), p.staged.encode())
	}
	return cmp.Or(err, v.Each(m.key(tableGroupState), m.mendSlot))
}

func (m *logMending) mendPartition(p *partition) error {
	v := m.survey
	stored, err := p.extentIn(v.Snapshot())
	if err != nil {
		return err
	}
	found := extent{earliest: stored.earliest, latest: stored.latest}
	var kept, lost store.Spans
	// Refs overlap only if one is stale, and then agree on what each offset holds.
	next := stored.earliest
	err = v.Each(p.key(tableRefs), func(key string, value []byte) error {
		r, err := decodeRef(value)
		if err != nil || r.last() < next {
			m.changed = true
			v.Set(key, nil)
			return nil
		}
		if r.runs[0].offset < next {
			r, m.changed = r.without(nil, func(message run) bool { return message.offset < next }), true
			v.Set(key, r.encode())
		}
		into := &kept
		found.latest = max(found.latest, r.last()+1)
		if v.IsLost(r.batch) {
			into, m.changed = &lost, true
			v.Set(key, nil)
		} else {
			found.messages, found.bytes, next = found.messages+r.count(), found.bytes+r.bytes, r.last()+1
		}
		for _, each := range r.runs {
			into.Add(each.offset, each.end()-1)
		}
		return nil
	})
	loss := store.Loss{Log: m.Name, Partition: &p.index, Lost: lost.Tidy().Without(kept)}
	if found.messages+loss.Lost.Count() != stored.messages || found.latest != stored.latest || lost == nil && found.bytes != stored.bytes {
		v.Fault("partition %d of log %q should have %d messages before offset %d, and its index lists %d", p.index, m.Name, stored.messages, stored.latest, found.messages+loss.Lost.Count())
		m.changed = true
		err = cmp.Or(err, m.addUnlisted(p, found, kept, &loss))
	}
	p.staged = found
	if loss.Lost != nil || loss.Doubtful != nil {
		m.losses = append(m.losses, loss)
	}
	return err
}

// addUnlisted adds the offsets whose refs are gone too. Only compaction leaves such holes by right.
func (m *logMending) addUnlisted(p *partition, found extent, kept store.Spans, loss *store.Loss) (err error) {
	var all, known store.Spans
	all.Add(found.earliest, found.latest-1)
	// Holes from before the damage are no loss.
	if certain := m.survey.Certain(); certain != nil {
		var before extent
		var had store.Spans
		before, err = p.extentIn(certain)
		err = cmp.Or(err, p.scanRefs(certain, 0, func(r ref) bool {
			for _, each := range r.runs {
				had.Add(each.offset, each.end()-1)
			}
			return true
		}))
		known.Add(0, before.latest-1)
		known = known.Without(had.Tidy())
	}
	missing := all.Without(kept).Without(known).Without(loss.Lost)
	if *m.Settings.Compact {
		loss.Doubtful = missing
	} else {
		loss.Lost = append(loss.Lost, missing...).Tidy()
	}
	return err
}

// extentIn takes an extent that is damaged for one that is missing.
func (p *partition) extentIn(snapshot *store.Snapshot) (extent, error) {
	value, err := snapshot.Get(p.key(tableExtent))
	if e, ok := decodeExtent(value); ok {
		return e, err
	}
	return extent{}, err
}

// mendSlot keeps a group from standing beyond its log's end.
func (m *logMending) mendSlot(key string, value []byte) error {
	if store.KeyNumber(key, 1) != partSlots {
		return nil
	}
	d, index := core.Decode(value), min(store.KeyNumber(key, 2), math.MaxInt32)
	if int(index) >= len(m.partitions) {
		m.survey.Set(key, nil)
	} else if latest := m.partitions[index].staged.latest; d.Int() > latest {
		m.survey.Set(key, core.AppendSized(core.AppendUvarints(nil, uint64(latest)), ""))
	}
	return nil
}
