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
}

func newBatchCache() *batchCache { return &batchCache{byID: map[BatchID]*list.Element{}} }

func cacheCost(batch *core.Batch) int {
	const bookkeeping = 192
	return cap(batch.Data) + 4*len(batch.Ends) + bookkeeping
}

func (c *batchCache) get(id BatchID) *core.Batch {
	c.mu.Lock()
	defer c.mu.Unlock()
	element := c.byID[id]
	if element == nil {
		return nil
	}
	c.order.MoveToFront(element)
	return element.Value.(cachedBatch).batch
}

func (c *batchCache) put(id BatchID, batch *core.Batch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byID[id] != nil {
		return
	}
	c.byID[id] = c.order.PushFront(cachedBatch{id, batch})
	for c.bytes += cacheCost(batch); c.bytes > core.CacheBytes; {
		oldest := c.order.Remove(c.order.Back()).(cachedBatch)
		delete(c.byID, oldest.id)
		c.bytes -= cacheCost(oldest.batch)
	}
}
