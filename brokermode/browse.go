package brokermode

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/expr"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// section is a stretch of a queue's keys that a peek or a purge goes through.
type section struct {
	// number is the section's place among all of them, which a peek's cursor holds.
	number       int
	prefix, from string
}

// The sections, in the order of a peek. The lanes follow sectionLanes, highest priority first.
const (
	sectionHeld = iota
	sectionLanes
	sectionBlocked = iota + core.MaxPriority
	sectionDelayed
	sectionDead
)

// sections lists where messages in a state may lie, leaving out what is empty. The keys must be up to date.
func (q *Queue) sections(want api.State) (sections []section) {
	add := func(number int, holds api.State, messages int64, prefix, from string) {
		if messages > 0 && (want == api.AllStates || want == holds) {
			sections = append(sections, section{number, prefix, from})
		}
	}
	add(sectionHeld, api.Leased, q.inState(api.Leased).messages, q.key(tableHeld), "")
	if len(sections) == 0 {
		add(sectionHeld, api.Ready, q.tallies[lapsed].messages, q.key(tableHeld), "")
	}
	for priority := core.MaxPriority; priority >= 0; priority-- {
		shelf, floor := q.key(tableReady, uint64(priority)), q.lanes[priority].floor()
		add(sectionLanes+core.MaxPriority-priority, api.Ready, floor, shelf, withSeq(shelf, floor))
	}
	add(sectionBlocked, api.Ready, q.tallies[blocked].messages, q.key(tableBlocked), "")
	add(sectionDelayed, api.Delayed, q.tallies[delayed].messages, q.key(tableDelayed), q.floorKey(&q.delayed))
	add(sectionDead, api.Dead, q.tallies[dead].messages, q.key(tableDead), q.floorKey(&q.dead))
	return sections
}

func checkState(state api.State) error {
	return core.OneOf("state", string(state), string(api.Ready), string(api.Leased), string(api.Delayed), string(api.Dead), string(api.AllStates))
}

func (p *parcel) isIn(want api.State) bool { return want == api.AllStates || p.state.public() == want }

// browser goes through sections in slices, each on a snapshot of its own.
type browser struct {
	queue    *Queue
	sections []section
	// resume is the seq to go on from, within the parcel that the first section's from names.
	resume int64
	wanted func(*parcel) bool
	sifter sifter
}

// browse finds a queue, and waits until its keys are on disk. also runs in the same turn.
func (e *Engine) browse(owner *memory.Reservation, name string, want api.State, filter string, seqs []int64, also func(*store.Tx, *browser) error) (*browser, error) {
	b := &browser{wanted: func(p *parcel) bool { return p.isIn(want) }, sifter: sifter{owner: owner}}
	err := checkState(want)
	if err != nil {
		return nil, err
	}
	b.sifter.filter, err = expr.Optional("filter", &filter, e.limits, expr.CompileFilter)
	if err != nil {
		return nil, err
	}
	if seqs != nil {
		b.sifter.seqs = slices.Compact(append([]int64{}, slices.Sorted(slices.Values(seqs))...))
	}
	return b, e.store.Do(func(tx *store.Tx) (err error) {
		b.queue, err = e.Find(name)
		if err != nil {
			return err
		}
		b.queue.advance(tx)
		b.sections = b.queue.sections(want)
		return also(tx, b)
	})
}

// slice passes the next matches to visit, which says how many of them it took.
// It ends when visit takes fewer than all, or after a bounded amount of work.
func (b *browser) slice(snapshot *store.Snapshot, visit func(p *parcel, members []member) int) error {
	defer b.sifter.beginScan(b.queue.engine.limits)()
	b.sifter.startSlice()
	for len(b.sections) > 0 {
		s, stopped := &b.sections[0], false
		err := b.queue.scanSnapshot(snapshot, s.prefix, s.from, func(p *parcel) (bool, error) {
			if p.stored.key != s.from {
				s.from, b.resume = p.stored.key, 0
			}
			stopped = b.sifter.isTired()
			if stopped || !b.wanted(p) {
				b.sifter.scanned += core.ScanOverhead
				return !stopped, nil
			}
			passed, resume, err := b.sifter.sift(snapshot, p, b.resume, len(p.members), b.sifter.filter != nil)
			if err != nil {
				return false, err
			}
			if len(passed) > 0 {
				if taken := visit(p, passed); taken < len(passed) {
					resume = passed[taken].seq
				}
			}
			b.resume, stopped = resume, resume != 0
			return !stopped, nil
		})
		if stopped || err != nil {
			return err
		}
		b.sections, b.resume = b.sections[1:], 0
	}
	return nil
}
