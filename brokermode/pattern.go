package brokermode

import (
	"math"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// A receive by pattern finds its queues in Engine.stocked, which has those that may have something
// to deliver, the one served longest ago first. A queue joins it when it gets a message, and leaves
// only when a search finds it empty, so that receives by name do not pay for the index.
// In the other direction, a queue finds the calls that wait on it through a trie of their patterns.

// stock lets patterns find the queue.
func (q *Queue) stock() {
	if !q.stocked {
		q.stocked = true
		q.engine.stocked.add(q, q.lastServed)
	}
}

func (q *Queue) unstock() {
	if q.stocked {
		q.stocked = false
		q.engine.stocked.remove(q, q.lastServed)
	}
}

// setServed gives the queue its place in the line for patterns.
func (q *Queue) setServed(turn uint64) {
	wasStocked := q.stocked
	q.unstock()
	q.lastServed = turn
	if wasStocked {
		q.stock()
	}
}

func (q *Queue) serveLast() {
	q.engine.turns++
	q.setServed(q.engine.turns)
}

func (q *Queue) serveFirst() { q.setServed(0) }

// searchStocked starts a search for nextStocked. Like any operation, it does not wait for Tick to run the timers that are due.
func (e *Engine) searchStocked(tx *store.Tx, pattern *core.Pattern) nameSearch {
	for _, q := range e.dueQueues(tx) {
		if pattern.Match(q.Name) {
			q.advance(tx)
		}
	}
	return e.stocked.search(pattern, e.turns)
}

// nextStocked returns the next queue that has something to deliver, or nil.
func nextStocked(search *nameSearch) *Queue {
	for {
		q := search.next()
		if q == nil || !*q.Settings.Paused && (q.readyCount() > 0 || len(q.arrivals.list) > 0) {
			return q
		}
		q.unstock()
	}
}

// fillByPattern gives the queues that have waited longest an even share. A second round hands out what some did not use.
func (e *Engine) fillByPattern(tx *store.Tx, o *order, budget *api.Budget) (picks []pick) {
	if budget.Spent() {
		return nil
	}
	if s := o.consumer.subscription; s != nil {
		s.blockOn(nil)
		if s.leases.holdsSolo() {
			return nil // every queue would refuse it
		}
	}
	search := e.searchStocked(tx, o.selector.pattern)
	var sources []*Queue
	findSource := func() bool {
		q := nextStocked(&search)
		if q != nil {
			sources = append(sources, q)
		}
		return q != nil
	}
	for more := true; more && len(sources) < core.DrawnQueues; {
		more = findSource()
	}
	for round, share := range []int{max(1, budget.Messages/max(1, len(sources))), budget.Messages} {
		for i := 0; !budget.Spent() && (i < len(sources) || round == 0 && findSource()); i++ {
			q, before := sources[i], len(picks)
			q.advance(tx)
			var heldBack bool
			picks, heldBack = q.lease(tx, o, budget, share, picks)
			// One that got only what the others left goes first next time.
			gotLeftovers := round == 0 && i > 0 && budget.Spent() && messagesIn(picks[before:]) < share
			if !gotLeftovers && !heldBack {
				q.serveLast()
			}
		}
	}
	return picks
}

func messagesIn(picks []pick) (count int) {
	for i := range picks {
		count += picks[i].Count
	}
	return count
}

// audience is the calls that wait on one pattern. They cover the queues that are made later too.
type audience struct {
	pattern  *core.Pattern
	waiters  waiterList
	watchers map[*watcher]struct{}
}

// audienceOf finds or adds a pattern's audience. Call dropIfEmpty after leaving it.
func (e *Engine) audienceOf(pattern *core.Pattern) *audience {
	a := e.audiences[pattern.String()]
	if a == nil {
		a = &audience{pattern: pattern, watchers: map[*watcher]struct{}{}}
		e.audiences[pattern.String()] = a
		e.audiencePatterns.Add(pattern.Words(), a)
	}
	return a
}

func (e *Engine) dropIfEmpty(pattern *core.Pattern) {
	if a := e.audiences[pattern.String()]; a != nil && a.waiters.first == nil && len(a.watchers) == 0 {
		delete(e.audiences, pattern.String())
		e.audiencePatterns.Remove(pattern.Words(), a)
	}
}

// audiences returns those whose patterns cover the queue.
func (q *Queue) audiences() []*audience {
	if len(q.engine.audiences) == 0 {
		return nil
	}
	matched, _ := q.engine.audiencePatterns.Match(q.Name, math.MaxInt)
	return matched
}
