package logmode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// Draft is what the checked but not yet applied parts of one request would do
// to the logs, so that each later part is checked against them. The zero Draft is empty.
type Draft struct {
	appended  map[*partition]int64
	keys      map[string]int64
	committed map[*slot]int64
	// spans counts the partitions that the commits name.
	spans int
}

// append checks each message's expectations and notes its offset.
func (d *Draft) append(tx *store.Tx, a *Append) error {
	if d.appended == nil {
		d.appended, d.keys = map[*partition]int64{}, map[string]int64{}
	}
	l, batch := a.log, a.cargo.Batch
	hasFields := batch.Uses.Has(core.FieldKey, core.FieldExpectOffset, core.FieldExpectKeyOffset)
	for n := range a.cargo.Len() {
		i := a.cargo.Index(n)
		p := a.partition(n)
		offset := p.staged.latest + d.appended[p]
		d.appended[p]++
		if !hasFields {
			continue
		}
		fields := batch.Record(i).Fields
		if expected, given := fields.Number(core.FieldExpectOffset); given && expected != offset {
			return core.InMessage(core.Errorf(core.Conflict,
				"it expects offset %d but would get %d in partition %d of log %q; read what was appended meanwhile, then try again",
				expected, offset, p.index, l.Name).With("partition", p.index).With("latest", offset), i)
		}
		key := fields.Get(core.FieldKey)
		if expected, given := fields.Number(core.FieldExpectKeyOffset); given {
			if err := d.checkKey(tx, l, key, expected); err != nil {
				return core.InMessage(err, i)
			}
		}
		if key != nil && *l.Settings.IndexKeys {
			d.keys[l.index.keyOf(key)] = offset
		}
	}
	return nil
}

func (d *Draft) checkKey(tx *store.Tx, l *Log, key []byte, expected int64) error {
	switch {
	case !*l.Settings.IndexKeys:
		return l.errNoIndex("expect_key_offset")
	case key == nil:
		return core.Errorf(core.Invalid, `"expect_key_offset" needs a "key"; add one, or use "expect_offset"`)
	case !l.index.isComplete():
		return core.Errorf(core.Busy, "the key index of log %q is still being built; try again shortly", l.Name)
	}
	newest, drafted := d.keys[l.index.keyOf(key)]
	if !drafted {
		newest = -1
		if entry, ok := l.index.get(tx, l.index.keyOf(key)); ok {
			newest = entry.offset
		}
	}
	if newest == expected {
		return nil
	}
	return core.Errorf(core.Conflict, "it expects key %s to stand at offset %d, but it stands at %d (-1 is none); read the key's newer messages, then try again",
		core.Quote(key), expected, newest).With("key_offset", newest)
}
