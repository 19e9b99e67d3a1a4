package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// Draft records what the parts of one request that are checked but not yet applied would do to the logs, so that each
// later part is checked as if they had been. The zero Draft is empty.
type Draft struct {
	// appended counts the new messages of each partition.
	appended map[*partition]int64
	// keys has the offset of each key's newest message, by its key in the store.
	keys      map[string]int64
	committed map[*groupPartition]int64
	// commitCount counts the partitions that the commits name.
	commitCount int
}

// append checks each message's expectations and notes its offset.
func (d *Draft) append(tx *store.Tx, a *Append) error {
	if d.appended == nil {
		d.appended = map[*partition]int64{}
		d.keys = map[string]int64{}
	}
	l := a.log
	batch := a.records.Batch
	hasFields := batch.Uses.Has(core.FieldKey, core.FieldExpectOffset, core.FieldExpectKeyOffset)
	for n := range a.records.Len() {
		i := a.records.Index(n)
		p := a.partition(n)
		offset := p.staged.latest + d.appended[p]
		d.appended[p]++
		if !hasFields {
			continue
		}
		fields := batch.Record(i).Fields
		if expected, given := fields.Number(core.FieldExpectOffset); given && expected != offset {
			conflict := core.Errorf(core.Conflict,
				"it expects offset %d but would get %d in partition %d of log %q; "+
					"read what was appended meanwhile, then try again", expected, offset, p.index, l.Name)
			return core.InMessage(conflict.With("partition", p.index).With("latest", offset), i)
		}
		key := fields.Get(core.FieldKey)
		if expected, given := fields.Number(core.FieldExpectKeyOffset); given {
			if err := d.checkKey(tx, p, key, expected); err != nil {
				return core.InMessage(err, i)
			}
		}
		if key != nil && *l.Settings.IndexKeys {
			d.keys[l.keyIndex.keyOf(key, p.index)] = offset
		}
	}
	return nil
}

// checkKey checks a message's expect_key_offset against the offset of its key's newest message. With
// keys_per_partition, that is the newest in p, where the message goes.
func (d *Draft) checkKey(tx *store.Tx, p *partition, key []byte, expected int64) error {
	l := p.log
	switch {
	case !*l.Settings.IndexKeys:
		return l.errNoIndex("expect_key_offset")
	case key == nil:
		return core.Errorf(core.Invalid, `"expect_key_offset" needs a "key"; add one, or use "expect_offset"`)
	case !l.keyIndex.isCompleteFor(p):
		return l.errIndexBehind()
	}
	storeKey := l.keyIndex.keyOf(key, p.index)
	newest, drafted := d.keys[storeKey]
	if !drafted {
		newest = -1
		if entry, ok := l.keyIndex.get(tx, storeKey); ok {
			newest = entry.offset
		}
	}
	if newest == expected {
		return nil
	}
	return core.Errorf(core.Conflict,
		"it expects key %s to stand at offset %d, but it stands at %d (-1 is none); "+
			"read the key's newer messages, then try again",
		core.Quote(key), expected, newest).With("key_offset", newest)
}

// errIndexBehind refuses an expectation that the key index cannot decide yet, and hurries the backfill if it can help.
func (l *Log) errIndexBehind() error {
	if !l.keyIndex.canBackfill() {
		return core.Errorf(core.Busy,
			"a transaction that is not over may change the keys of log %q; try again shortly", l.Name)
	}
	l.engine.compactWanted.Send()
	return core.Errorf(core.Busy, "the key index of log %q is still being built; try again shortly", l.Name)
}
