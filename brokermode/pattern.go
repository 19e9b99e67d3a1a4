package brokermode

import (
	"math"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// A receive by pattern finds its queues in Engine.nonEmpty, which lists those that may have something to deliver,
// the one served longest ago first. A queue is listed when it gets a message, and unlisted only when a search finds
// it empty, so that receives by name do not pay for the index. In the other direction, a queue finds the calls that
// wait on it through a trie of their patterns.

// listNonEmpty lets receives by pattern find the queue.
func (q *Queue) listNonEmpty() {
	if !q.isListed && q.follower == nil {
		q.isListed = true
		q.engine.nonEmpty.add(q, q.lastServed)
	}
}

func (q *Queue) unlistNonEmpty() {
	if q.isListed {
		q.isListed = false
		q.engine.nonEmpty.remove(q, q.lastServed)
	}
}

// setServed sets the queue's place in the round-robin among a pattern's queues. The lowest goes first.
func (q *Queue) setServed(logicalTime uint64) {
	wasListed := q.isListed
	q.unlistNonEmpty()
	q.lastServed = logicalTime
	if wasListed {
		q.listNonEmpty()
	}
}

func (q *Queue) serveLast() {
	q.engine.logicalTime++
	q.setServed(q.engine.logicalTime)
}

func (q *Queue) serveFirst() { q.setServed(0) }

// searchNonEmpty starts a search for nextNonEmpty. It first runs the matching queues' timers that are due, since
// those may make messages ready.
func (e *Engine) searchNonEmpty(tx *store.Tx, pattern *core.Pattern) nameSearch {
	for _, q := range e.dueQueues(tx) {
		if pattern.Match(q.Name) {
			q.advance(tx)
		}
	}
	return e.nonEmpty.search(pattern, e.logicalTime)
}

// nextNonEmpty returns the next queue that has something to deliver, or nil.
func nextNonEmpty(search *nameSearch) *Queue {
	for {
		q := search.next()
		if q == nil || !*q.Settings.Paused && (q.readyCount() > 0 || len(q.arrivals.list) > 0) {
			return q
		}
		q.unlistNonEmpty()
	}
}

// leaseByPattern gives an even share of the answer to the queues that were served longest ago. A second round hands
// out what some of them did not use.
func (e *Engine) leaseByPattern(tx *store.Tx, req *receiveRequest, budget *api.Budget) (deliveries []delivery) {
	if budget.Spent() {
		return nil
	}
	if s := req.consumer.subscription; s != nil {
		s.waitForSolo(nil)
		if s.leases.holdsSolo() {
			return nil // every queue would refuse it
		}
	}

	search := e.searchNonEmpty(tx, req.selector.pattern)
	var sources []*Queue
	findSource := func() bool {
		q := nextNonEmpty(&search)
		if q != nil {
			sources = append(sources, q)
		}
		return q != nil
	}
	for len(sources) < core.DrawnQueues {
		found := findSource()
		if !found {
			break
		}
	}

	evenShare := max(1, budget.Messages/max(1, len(sources)))
	for round, share := range []int{evenShare, budget.Messages} {
		for i := 0; !budget.Spent(); i++ {
			// The first round goes on to more queues while the answer has room.
			if i == len(sources) && round == 0 {
				findSource()
			}
			if i == len(sources) {
				break
			}

			q := sources[i]
			before := len(deliveries)
			q.advance(tx)
			var heldBack bool
			deliveries, heldBack = q.lease(tx, req, budget, share, deliveries)
			// A queue that got only what the others left keeps its place, and so goes first next time.
			gotLeftovers := round == 0 && i > 0 && budget.Spent() && messagesIn(deliveries[before:]) < share
			if !gotLeftovers && !heldBack {
				q.serveLast()
			}
		}
	}
	return deliveries
}

func messagesIn(deliveries []delivery) (count int) {
	for i := range deliveries {
		count += deliveries[i].Count
	}
	return count
}

// patternWaiters is the calls that wait on one pattern. They also cover queues that are made later.
type patternWaiters struct {
	pattern  *core.Pattern
	waiters  waiterList
	filtered map[*filteredConsumer]struct{}
}

// waitersOn finds or adds the waiters of a pattern. Call dropIfEmpty after removing one.
func (e *Engine) waitersOn(pattern *core.Pattern) *patternWaiters {
	pw := e.waitersByPattern[pattern.String()]
	if pw == nil {
		pw = &patternWaiters{pattern: pattern, filtered: map[*filteredConsumer]struct{}{}}
		e.waitersByPattern[pattern.String()] = pw
		e.waitedPatterns.Add(pattern.Words(), pw)
	}
	return pw
}

func (e *Engine) dropIfEmpty(pattern *core.Pattern) {
	if pw := e.waitersByPattern[pattern.String()]; pw != nil && pw.waiters.first == nil && len(pw.filtered) == 0 {
		delete(e.waitersByPattern, pattern.String())
		e.waitedPatterns.Remove(pattern.Words(), pw)
	}
}

// matchingPatterns returns the waiters of each pattern that matches the queue's name.
func (q *Queue) matchingPatterns() []*patternWaiters {
	if len(q.engine.waitersByPattern) == 0 || q.follower != nil {
		return nil
	}
	matched, _ := q.engine.waitedPatterns.Match(q.Name, math.MaxInt)
	return matched
}

// selector is the queues that a receive or an ack covers: one by name, or all that match a pattern.
type selector struct {
	name    string
	pattern *core.Pattern
	// followers selects all the queues that follow a log, which no name or pattern does.
	followers bool
}

func parseSelector(name string) (selector, error) {
	if isFollowerName(name) && !core.HasWildcard(name) {
		return selector{}, errFollower(name, "join that group to consume it, or peek at its messages")
	}
	if !core.HasWildcard(name) {
		return selector{name: name}, core.CheckName(name)
	}
	pattern, err := core.ParsePattern(name)
	return selector{name: name, pattern: &pattern}, err
}

func (s selector) covers(q *Queue) bool {
	if q.follower != nil {
		return s.followers
	}
	if s.pattern == nil {
		return q.Name == s.name
	}
	return s.pattern.Match(q.Name)
}

// named returns the selector's one queue, or nil for a pattern.
func (e *Engine) named(s selector) (*Queue, error) {
	if s.pattern != nil {
		return nil, nil
	}
	return e.queues.Find(s.name)
}
