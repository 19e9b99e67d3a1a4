package brokermode

import (
	"context"
	"errors"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/expr"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// section is a range of a queue's keys that a peek, a purge or a redrive goes through.
type section struct {
	// number is the section's place among all of them, which a peek's cursor holds.
	number int
	// The keys have that prefix, and the scan has got as far as from.
	prefix, from string
}

// The sections' numbers, in the order of a peek. The priority levels start at sectionLevels, highest first.
const (
	sectionHeld = iota
	sectionLevels
	sectionBlocked = iota + core.MaxPriority
	sectionDelayed
	sectionDead
)

// sections lists where messages in a state may be, and leaves out what is empty. The keys must be up to date.
func (q *Queue) sections(want api.State) (sections []section) {
	add := func(number int, holds api.State, messages int64, prefix, from string) {
		if messages > 0 && (want == api.AllStates || want == holds) {
			sections = append(sections, section{number, prefix, from})
		}
	}

	add(sectionHeld, api.Leased, q.inState(api.Leased).messages, q.key(tableHeld), "")
	if len(sections) == 0 {
		add(sectionHeld, api.Ready, q.tallies[leaseExpired].messages, q.key(tableHeld), "")
	}
	for priority := core.MaxPriority; priority >= 0; priority-- {
		prefix := q.key(tableReady, uint64(priority))
		floor := q.levels[priority].floor()
		// The floor stands in for the level's count: it is 0 just if the level has no keys.
		add(sectionLevels+core.MaxPriority-priority, api.Ready, floor, prefix, withSeq(prefix, floor))
	}
	add(sectionBlocked, api.Ready, q.tallies[blocked].messages, q.key(tableBlocked), "")
	add(sectionDelayed, api.Delayed, q.tallies[delayed].messages, q.key(tableDelayed), q.floorKey(&q.delayed))
	add(sectionDead, api.Dead, q.tallies[dead].messages, q.key(tableDead), q.floorKey(&q.dead))
	return sections
}

func checkState(state api.State) error {
	return core.OneOf("state", string(state),
		string(api.Ready), string(api.Leased), string(api.Delayed), string(api.Dead), string(api.AllStates))
}

func (p *parcel) isIn(want api.State) bool { return want == api.AllStates || p.state.public() == want }

// browser goes through a queue's messages outside the write lock. It works in slices of bounded cost, each on a
// snapshot of its own.
type browser struct {
	queue *Queue
	// sections are those that are left; the first is being scanned.
	sections []section
	// resume is the seq to go on from, within the parcel whose key is the first section's from.
	resume  int64
	wanted  func(*parcel) bool
	scanner filterScan
}

// browse returns a browser for a queue's messages in a state, once the queue's keys are on disk. A filter and seqs
// narrow the selection. prepare runs under the same hold of the write lock as finds the sections.
func (e *Engine) browse(
	owner *memory.Reservation, name string, want api.State, filter string, seqs []int64,
	prepare func(*store.Tx, *browser) error,
) (*browser, error) {
	b := &browser{wanted: func(p *parcel) bool { return p.isIn(want) }, scanner: filterScan{owner: owner}}
	err := checkState(want)
	if err != nil {
		return nil, err
	}
	b.scanner.filter, err = expr.Optional("filter", &filter, e.limits, expr.CompileFilter)
	if err != nil {
		return nil, err
	}
	if seqs != nil {
		// An empty list selects nothing, so it must not become nil.
		sorted := slices.Sorted(slices.Values(seqs))
		b.scanner.seqs = slices.Compact(append([]int64{}, sorted...))
	}

	err = e.store.Do(func(tx *store.Tx) (err error) {
		b.queue, err = e.Find(name)
		if err != nil {
			return err
		}
		b.queue.advance(tx)
		b.sections = b.queue.sections(want)
		return prepare(tx, b)
	})
	return b, err
}

// scanSlice passes the next matches to visit, which returns how many of them it took. It ends when visit takes
// fewer than all, or after a bounded amount of work.
func (b *browser) scanSlice(snapshot *store.Snapshot, visit func(p *parcel, messages []message) int) error {
	endScan := b.scanner.beginScan(b.queue.engine.limits)
	defer endScan()
	b.scanner.startSlice()
	for len(b.sections) > 0 {
		s := &b.sections[0]
		stopped := false
		err := b.queue.scanSnapshot(snapshot, s.prefix, s.from, func(p *parcel) (bool, error) {
			if p.stored.key != s.from {
				s.from, b.resume = p.stored.key, 0
			}
			stopped = b.scanner.isBudgetSpent()
			if stopped || !b.wanted(p) {
				b.scanner.scanned += core.ScanOverhead
				return !stopped, nil
			}

			passed, resume, err := b.scanner.match(snapshot, p, b.resume, len(p.messages), b.scanner.filter != nil)
			if err != nil {
				return false, err
			}
			if len(passed) > 0 {
				if taken := visit(p, passed); taken < len(passed) {
					resume = passed[taken].seq
				}
			}
			b.resume = resume
			stopped = resume != 0
			return !stopped, nil
		})
		if stopped || err != nil {
			return err
		}
		b.sections = b.sections[1:]
		b.resume = 0
	}
	return nil
}

// hasMore is false once the browser is at its end, the queue is full, or every seq that was asked for is done.
func (b *browser) hasMore(answer *api.Done) bool {
	return len(b.sections) > 0 && !answer.Full && (b.scanner.seqs == nil || answer.Done < int64(len(b.scanner.seqs)))
}

// modify detaches each message that the browser finds and admits accepts, and passes their parcels to act.
// It works in steps of bounded size: each scans a snapshot, then takes the write lock to make its changes.
func (b *browser) modify(
	ctx context.Context, answer *api.Done, admits func(message) bool, act func(*store.Tx, *parcel),
) error {
	q := b.queue
	for b.hasMore(answer) {
		if ctx.Err() != nil {
			return core.Errorf(core.OutcomeUnknown, "it was interrupted after %d messages; repeat it to do the rest",
				answer.Done).With("done", answer.Done)
		}

		results, err := b.findNext()
		if err == nil && len(results) > 0 {
			err = q.engine.store.Do(func(tx *store.Tx) error {
				if q.deleted {
					return q.errDeleted()
				}
				q.closeArrivals(tx)
				for _, result := range results {
					q.claim(tx, result, b.wanted, admits, func(p *parcel, count int) {
						answer.Done += int64(count)
						act(tx, q.detachMarked(tx, p, count))
					})
				}
				return nil
			})
		}
		if errors.Is(err, core.DiskFull) && answer.Done > 0 {
			return core.Errorf(core.OutcomeUnknown, "it stopped after %d messages, since %v; "+
				"then repeat it to do the rest", answer.Done, err).With("done", answer.Done)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// findNext scans for as many messages as one step of modify may change.
func (b *browser) findNext() (results []scanResult, err error) {
	snapshot := b.queue.engine.store.Snapshot()
	defer snapshot.Close()
	parcels := 0
	err = b.scanSlice(snapshot, func(p *parcel, messages []message) int {
		if parcels >= core.TimerParcels {
			return 0
		}
		parcels++
		// A redrive splits a group's parcel at each gap, so such a parcel counts for more.
		if p.group != "" && messages[len(messages)-1].seq-messages[0].seq >= int64(len(messages)) {
			parcels += len(messages) / 8
		}
		results = append(results, scanResult{key: p.stored.key, messages: messages})
		return len(messages)
	})
	return results, err
}
