package store

import (
	"container/list"
	"sync"

	"github.com/tandem-mq/tandem/core"
)

// batchCache keeps the most recently read batches, so that consumers who take
// a message at a time, or follow the same tail, read and verify each once.
type batchCache struct {
	mu    sync.Mutex
	byID  map[BatchID]*list.Element
	order list.List
	bytes int
}

type cachedBatch struct {
	id    BatchID
	batch *core.Batch
	// It had references in the views with these indexes, and so in all between them.
	first, last uint64
}

func newBatchCache() *batchCache { return &batchCache{byID: map[BatchID]*list.Element{}} }

func cacheCost(batch *core.Batch) int {
	const bookkeeping = 192
	return cap(batch.Data) + 4*len(batch.Ends) + bookkeeping
}

// get returns a batch or nil, and whether the view with that index is known to hold it.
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

// put notes that the view with that index holds the batch.
func (c *batchCache) put(id BatchID, index uint64, batch *core.Batch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if element := c.byID[id]; element != nil {
		cached := element.Value.(*cachedBatch)
		cached.first, cached.last = min(cached.first, index), max(cached.last, index)
		return
	}
	c.byID[id] = c.order.PushFront(&cachedBatch{id: id, batch: batch, first: index, last: index})
	for c.bytes += cacheCost(batch); c.bytes > core.CacheBytes; {
		oldest := c.order.Remove(c.order.Back()).(*cachedBatch)
		delete(c.byID, oldest.id)
		c.bytes -= cacheCost(oldest.batch)
	}
}
