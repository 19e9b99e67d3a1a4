package store

import (
	"container/list"
	"sync"

	"github.com/tandem-mq/tandem/core"
)

// batchCache keeps the most recently read batches, so that consumers who take
// a message at a time, or follow the same tail, read and verify each once.
//
// Without it, replaying a keyed log of 100 partitions runs at 0.28x, and receiving one message at a time at 0.80x.
type batchCache struct {
	mu    sync.Mutex
	byID  map[BatchID]*list.Element
	order list.List
	bytes int
}

type cachedBatch struct {
	id    BatchID
	batch *core.Batch
	// The batch is known to be live in the views with indexes from first to last. A hit in that range need not look up
	// its location. With that lookup, replaying a keyed log of 100 partitions runs at 0.77x.
	first, last uint64
}

func newBatchCache() *batchCache { return &batchCache{byID: map[BatchID]*list.Element{}} }

func cacheCost(batch *core.Batch) int {
	const bookkeeping = 192
	return cap(batch.Data) + 4*len(batch.Ends) + bookkeeping
}

// get returns a cached batch or nil, and whether it is known to be live in the view with that index.
func (c *batchCache) get(id BatchID, index uint64) (batch *core.Batch, live bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element := c.byID[id]
	if element == nil {
		return nil, false
	}
	c.order.MoveToFront(element)
	cached := element.Value.(*cachedBatch)
	return cached.batch, cached.first <= index && index <= cached.last
}

// put caches a batch, and records that it is live in the view with that index.
func (c *batchCache) put(id BatchID, index uint64, batch *core.Batch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if element := c.byID[id]; element != nil {
		cached := element.Value.(*cachedBatch)
		cached.first = min(cached.first, index)
		cached.last = max(cached.last, index)
		return
	}

	c.byID[id] = c.order.PushFront(&cachedBatch{id: id, batch: batch, first: index, last: index})
	c.bytes += cacheCost(batch)
	for c.bytes > core.CacheBytes {
		oldest := c.order.Remove(c.order.Back()).(*cachedBatch)
		delete(c.byID, oldest.id)
		c.bytes -= cacheCost(oldest.batch)
	}
}
