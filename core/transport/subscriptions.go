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

// subscriptions bounds those of all clients together, where the NATS server bounds each connection's.
// Subscriptions also end without a word from the client, so they are counted afresh whenever enough have been made to matter.
type subscriptions struct {
	server   *Server
	limit    int64
	counting sync.Mutex
	// most is what they cost if none has ended since they were last counted.
	most atomic.Int64
}

// subscriptionCost is an estimate. The NATS server has a node for each word, and the first few are usually shared.
func subscriptionCost(texts ...string) int64 {
	const node, sharedWords = 512, 3
	size, words := 0, 1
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
	if s.most.Add(subscriptionCost(string(line))) <= s.limit+slack {
		return
	}
	s.counting.Lock()
	defer s.counting.Unlock()
	before := s.most.Load()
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
	s.most.Add(total - before)
}

func (s *subscriptions) count() (costs map[*Client]int64, total int64) {
	byID := map[uint64]*Client{}
	for _, c := range s.server.listener.all() {
		byID[c.id] = c
	}
	costs = map[*Client]int64{}
	listed, err := s.server.nats.Subsz(&server.SubszOptions{Subscriptions: true, Limit: math.MaxInt32})
	if err != nil {
		return costs, 0 // only a subject to test for can be refused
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
