package brokermode

import (
	"errors"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

const (
	// A look at a queue costs a read for each parcel, so it waits until this much has left for each, and in all.
	looseBytesPerParcel = 256
	leastLooseBytes     = 64 << 10
	// A parcel moves if it uses less than this share of its part of a batch, and the batch is worth it.
	sparseShare        = 4
	smallestWorthwhile = 4 << 10
	// A lease this young may still be on its way out, reading the batch that it was granted in.
	settledLease = 2 * time.Second
)

// Repack moves the few messages that keep a large batch alive into a new one, so that the others' space comes back.
func (e *Engine) Repack() error {
	var due []*browser
	err := e.store.Do(func(tx *store.Tx) error {
		for _, q := range e.All {
			if q.looseBytes >= max(leastLooseBytes, looseBytesPerParcel*q.looseParcels) {
				q.closeArrivals(tx)
				q.looseBytes = 0
				due = append(due, &browser{queue: q, sections: q.sections(api.AllStates), wanted: func(*parcel) bool { return true }})
			}
		}
		return nil
	})
	for _, b := range due {
		err = errors.Join(err, b.repack())
	}
	return err
}

// survivors is one new batch in the making.
type survivors struct {
	// parcels are copies from a snapshot, each member with its record in the new batch.
	parcels []*parcel
	records []byte
	count   int
	// uses saves a read for each further parcel of a batch.
	uses map[store.BatchID]store.BatchUse
}

func (b *browser) repack() error {
	q, seen := b.queue, int64(0)
	var damage error
	for len(b.sections) > 0 {
		moving := survivors{uses: map[store.BatchID]store.BatchUse{}}
		snapshot := q.engine.store.Snapshot()
		err := b.slice(snapshot, func(p *parcel, members []member) int {
			if len(moving.records) >= core.BatchBytes || moving.count+len(p.members) > core.BatchRecords || len(moving.parcels) == core.TimerParcels {
				return 0
			}
			if err := moving.consider(snapshot, p); err != nil {
				damage = err
			}
			seen++
			return len(members)
		})
		snapshot.Close()
		if err != nil {
			return err
		}
		if err := q.engine.store.AdmitRewrite(); err != nil {
			return errors.Join(err, q.engine.store.Do(func(*store.Tx) error { q.repackLater(); return nil }))
		}
		pack := q.engine.store.Pack(moving.records, moving.count, false)
		err = q.engine.store.Do(func(tx *store.Tx) error {
			if q.looseParcels = seen; !q.deleted && moving.count > 0 {
				q.swapBatch(tx, moving.parcels, tx.Add(pack))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return damage
}

func (s *survivors) consider(snapshot *store.Snapshot, p *parcel) error {
	use, known := s.uses[p.batch]
	if !known {
		var err error
		if use, err = snapshot.Use(p.batch); err != nil {
			return err
		}
		s.uses[p.batch] = use
	}
	if use.Bytes < smallestWorthwhile || sparseShare*p.bytes*int64(use.References) >= int64(use.Bytes) {
		return nil
	}
	batch, err := snapshot.Batch(p.batch)
	if err != nil {
		return err
	}
	for i, m := range p.members {
		s.records = append(s.records, batch.Slice(int(m.record), int(m.record)+1)...)
		p.members[i].record = uint16(s.count)
		s.count++
	}
	s.parcels = append(s.parcels, p)
	return nil
}

// swapBatch points each parcel that is still as it was copied, or has only shrunk, at the new batch.
func (q *Queue) swapBatch(tx *store.Tx, copies []*parcel, batch store.BatchID) {
	for _, copied := range copies {
		p := q.fetch(tx, copied.stored.key)
		if p == nil || p.batch != copied.batch || !copied.hasAllOf(p) || p.state == leased && tx.Uptime() < p.until-p.lease+settledLease {
			q.repackLater()
			continue
		}
		for i, m := range p.members {
			at, _ := copied.find(m.seq)
			p.members[i].record = copied.members[at].record
		}
		p.batch = batch
		q.touch(tx, p)
	}
}

func (q *Queue) repackLater() {
	q.looseBytes = max(q.looseBytes, leastLooseBytes, looseBytesPerParcel*q.looseParcels)
}

func (p *parcel) hasAllOf(other *parcel) bool {
	for _, m := range other.members {
		if _, found := p.find(m.seq); !found {
			return false
		}
	}
	return true
}
