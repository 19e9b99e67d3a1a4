package logmode

import (
	"maps"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// A producer's transaction appends its records at once, so they get their final offsets among those of other
// transactions and of plain publishes. What hides them is the partition's stable offset: the first offset of the oldest
// transaction that is not over. No reader goes beyond it, so all that lies before it is committed, and a reader needs
// to know nothing else of transactions.
//
// For each partition that it has written, a transaction has a claim, which lists its offsets there.
//
//   - A commit deletes the claims, all in one journal entry. The stable offsets move on, and no offset is used.
//   - An abort marks the claims, all in one journal entry. The background then removes their records (abort.go), and
//     deletes each claim together with the last of them. Readers find a gap, as after compaction.
//
// A claim is stored under its first offset, and its value has only the newest spans of offsets. Older ones are moved
// to keys of their own, which only an abort reads. So memory and each write stay small however long a transaction is.

// spansPerKey is the most spans of offsets that one stored value has.
const spansPerKey = 64

// TransactionID identifies one transaction of a producer, and never another. It comes from store.Tx.NewID.
type TransactionID = store.ResourceID

// isHeld reports whether a transaction keeps readers from the partition's end.
func (e extent) isHeld() bool { return e.claims > 0 }

// stable is the offset up to which the partition may be read.
func (e extent) stable() int64 {
	if e.isHeld() {
		return e.heldAt
	}
	return e.latest
}

// upTo returns the extent as it is for a reader that stops at an offset, or else at the stable offset.
func (e extent) upTo(end int64) extent {
	e.latest = min(end, e.stable())
	e.claims = 0
	return e
}

// claim is what one transaction has appended to one partition.
type claim struct {
	partition   *partition
	transaction TransactionID
	// first is the offset of its first record.
	first int64
	// spans has its newest offsets. spills counts the keys in tableClaimSpans that have the older ones.
	spans  store.Spans
	spills int64
	// aborted is set once the transaction has been aborted. Its records before removedTo have been removed.
	aborted   bool
	removedTo int64
	// stored is set once its key has been staged, released once it has ended, and dirty while a Flush is due.
	stored, released, dirty bool
}

// EndTransaction commits or aborts a transaction in all logs. It does nothing if the transaction has no records or has
// ended. Its work grows with the number of partitions, and not with that of the records.
func (e *Engine) EndTransaction(tx *store.Tx, id TransactionID, commit bool) {
	claims := slices.Collect(maps.Values(e.transactions[id]))
	delete(e.transactions, id)
	for _, c := range claims {
		if commit {
			c.release(tx)
		} else {
			c.aborted = true
			c.touch(tx)
		}
	}
	if !commit && len(claims) > 0 {
		// Removal is planned on snapshots, which show all the records only once this entry is on disk.
		tx.OnDurable(func() { e.aborts.add(claims...) })
	}
}

// OpenTransactions lists the transactions that have records in some log and have not ended. Call it under the write
// lock.
func (e *Engine) OpenTransactions() []TransactionID { return slices.Sorted(maps.Keys(e.transactions)) }

// claimNext notes that the partition's next count offsets belong to a transaction.
func (p *partition) claimNext(tx *store.Tx, id TransactionID, count int) {
	next := p.staged.latest
	c := p.log.engine.transactions[id][p]
	if c == nil {
		c = &claim{partition: p, transaction: id, first: next}
		c.register()
		p.updateStable(tx)
	}
	if len(c.spans) == spansPerKey {
		tx.Insert(c.spansKey(uint64(c.last())), appendSpans(nil, c.spans))
		c.spans = nil
		c.spills++
	}
	c.spans.Add(next, next+int64(count)-1)
	c.touch(tx)
}

// register adds a new or loaded claim to its partition, and to the engine's open transactions or its aborts.
func (c *claim) register() {
	p, e := c.partition, c.partition.log.engine
	p.claims = append(p.claims, c)
	if c.aborted {
		e.aborts.add(c)
		return
	}
	if e.transactions[c.transaction] == nil {
		e.transactions[c.transaction] = map[*partition]*claim{}
	}
	e.transactions[c.transaction][p] = c
}

// release ends a claim, which makes what is left of its records ordinary messages.
func (c *claim) release(tx *store.Tx) {
	p := c.partition
	if c.spills > 0 {
		tx.Drop(c.spansKey(), store.PrefixEnd(c.spansKey()))
	}
	c.released = true
	c.touch(tx)
	at := slices.Index(p.claims, c)
	p.claims = slices.Delete(p.claims, at, at+1)
	p.updateStable(tx)
}

// updateStable holds the partition's readers at its oldest claim.
func (p *partition) updateStable(tx *store.Tx) {
	p.staged.transactional = true
	p.staged.holdAtFirst(p.claims)
	p.touch(tx)
}

func (e *extent) holdAtFirst(claims []*claim) {
	e.claims = int64(len(claims))
	e.heldAt = 0
	if e.isHeld() {
		e.heldAt = max(claims[0].first, e.earliest) // only a salvage leaves a claim before the earliest offset
	}
}

// forgetClaims takes a deleted log's partition out of the open transactions, which go on in other logs.
func (p *partition) forgetClaims() {
	open := p.log.engine.transactions
	for _, c := range p.claims {
		delete(open[c.transaction], p)
		if len(open[c.transaction]) == 0 {
			delete(open, c.transaction)
		}
	}
}

// last is the offset of the claim's newest record.
func (c *claim) last() int64 { return c.spans[len(c.spans)-1].Last }

func (c *claim) key() string { return c.partition.key(tableClaims, uint64(c.first)) }

// spansKey returns the key of the spilled spans that end at an offset, or without one the prefix of all such keys.
func (c *claim) spansKey(last ...uint64) string {
	return c.partition.key(tableClaimSpans, append([]uint64{uint64(c.first)}, last...)...)
}

// touch makes the store call Flush before it seals the current journal entry.
func (c *claim) touch(tx *store.Tx) {
	if !c.dirty {
		c.dirty = true
		tx.BeforeSeal(c)
	}
}

// Flush implements store.Flusher.
func (c *claim) Flush(tx *store.Tx) {
	c.dirty = false
	switch {
	case c.partition.log.deleted, c.released && !c.stored:
	case c.released:
		tx.Delete(c.key())
	case c.stored:
		tx.Put(c.key(), c.encode())
	default:
		tx.Insert(c.key(), c.encode())
		c.stored = true
	}
}

func (c *claim) encode() []byte {
	aborted := uint64(0)
	if c.aborted {
		aborted = 1
	}
	value := core.AppendUvarints(make([]byte, 0, 32),
		uint64(c.transaction), uint64(c.spills), aborted, uint64(c.removedTo))
	return appendSpans(value, c.spans)
}

func (p *partition) decodeClaim(key string, value []byte) (*claim, bool) {
	d := core.Decode(value)
	c := &claim{partition: p, first: int64(store.KeyNumber(key, 0)), stored: true}
	c.transaction = TransactionID(d.Uint())
	c.spills = d.Int()
	c.aborted = d.Uint() != 0
	c.removedTo = d.Int()
	var ok bool
	c.spans, ok = decodeSpans(d.Rest())
	return c, ok && d.OK()
}

// appendSpans writes each span as its distance from the one before, and its length less one.
func appendSpans(dst []byte, spans store.Spans) []byte {
	before := int64(0)
	for _, span := range spans {
		dst = core.AppendUvarints(dst, uint64(span.First-before), uint64(span.Last-span.First))
		before = span.Last
	}
	return dst
}

func decodeSpans(value []byte) (spans store.Spans, ok bool) {
	d := core.Decode(value)
	before := int64(0)
	for d.More() {
		first := before + d.Int()
		before = first + d.Int()
		spans = append(spans, store.Span{First: first, Last: before})
	}
	return spans, d.OK() && len(spans) > 0
}

// loadClaims loads the claims of a partition whose extent says that it has some.
func (p *partition) loadClaims(tx *store.Tx) error {
	intact := true
	tx.Scan(p.key(tableClaims), "", func(key string, value []byte) bool {
		var c *claim
		c, intact = p.decodeClaim(key, value)
		if intact {
			c.register()
		}
		return intact
	})
	if !intact || int64(len(p.claims)) != p.staged.claims {
		return store.Damagef("the record of a transaction in partition %d is damaged", p.index)
	}
	return nil
}
