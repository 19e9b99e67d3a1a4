package transport

import (
	"math"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"
)

// subscriptionBytes is about what the subscriptions of all clients may cost together.
const subscriptionBytes = 96 << 20

// subscriptions bounds the memory of all clients' subscriptions together; the NATS server bounds only each
// connection's. A subscription can end without an UNSUB, so no exact total can be kept. They are counted afresh
// whenever an upper bound passes the limit.
type subscriptions struct {
	server   *Server
	limit    int64
	counting sync.Mutex
	// upperBound is what they cost if none has ended since they were last counted.
	upperBound atomic.Int64
}

// subscriptionCost estimates a subscription's memory. The NATS server has a tree node for each word of a subject, and
// the first few are usually shared.
func subscriptionCost(texts ...string) int64 {
	const node, sharedWords = 512, 3
	size := 0
	words := 1
	for _, text := range texts {
		size += len(text)
		words += strings.Count(text, ".")
	}
	return int64(2*size + node*max(1, words-sharedWords))
}

// add notes a SUB line. Past the limit, it cuts off the clients that hold the most.
func (s *subscriptions) add(line []byte) {
	// The slack keeps a total that stays just below the limit from being counted at every line.
	slack := s.limit / 8
	estimate := s.upperBound.Add(subscriptionCost(string(line)))
	if estimate <= s.limit+slack {
		return
	}

	s.counting.Lock()
	defer s.counting.Unlock()
	before := s.upperBound.Load()
	if before <= s.limit+slack {
		return
	}

	costs, total := s.count()
	for total > s.limit {
		var largest *Client
		for c, cost := range costs {
			if cost > costs[largest] {
				largest = c
			}
		}
		largest.cutOff("it has the most subscriptions, and those of all clients together are at their limit")
		total -= costs[largest]
		delete(costs, largest)
	}
	s.upperBound.Add(total - before)
}

func (s *subscriptions) count() (costs map[*Client]int64, total int64) {
	byID := map[uint64]*Client{}
	for _, c := range s.server.listener.all() {
		byID[c.id] = c
	}
	costs = map[*Client]int64{}
	listed, err := s.server.nats.Subsz(&server.SubszOptions{Subscriptions: true, Limit: math.MaxInt32})
	if err != nil {
		return costs, 0 // it fails only on an invalid Test option
	}
	for _, sub := range listed.Subs {
		if c := byID[sub.Cid]; c != nil {
			cost := subscriptionCost(sub.Subject, sub.Queue, sub.Sid)
			costs[c] += cost
			total += cost
		}
	}
	return costs, total
}
