package logmode

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/internal/protoapi"
	"github.com/tandem-mq/tandem/internal/reason"
)

// A guest's offset that is part of a transaction is pending until that ends. Of several commits for one partition, the
// one that arrived last wins, in whatever order their transactions end. So whenever an offset takes effect, those that
// have been pending for longer are dropped.

const (
	// pendingOffsetBytes is what a pending offset counts toward the limits, beside its metadata.
	pendingOffsetBytes = 256
	// transactionPendingBytes bounds the work of ending one transaction, and serverPendingBytes the memory of all.
	transactionPendingBytes = 8 << 20
	serverPendingBytes      = 64 << 20
	// tokenPendingBytes keeps one named token from holding up the transactions of all others.
	tokenPendingBytes = serverPendingBytes / 2
)

// pendingOffset is what memory holds of one. The offset itself is read from the store when it takes effect.
type pendingOffset struct {
	transaction TransactionID
	// order rises with each arrival in the partition.
	order uint64
	bytes int
}

// pendingOffsets finds the pending offsets of all logs by their transaction.
type pendingOffsets struct {
	byTransaction map[TransactionID]*pendingSet
	bytes         int
	account       *memory.Account
}

type pendingSet struct {
	places map[pendingPlace]struct{}
	bytes  int
}

type pendingPlace struct {
	group     *group
	partition int
}

func (all *pendingOffsets) add(place pendingPlace, p pendingOffset) {
	if all.byTransaction == nil {
		all.byTransaction = map[TransactionID]*pendingSet{}
	}
	set := all.byTransaction[p.transaction]
	if set == nil {
		set = &pendingSet{places: map[pendingPlace]struct{}{}}
		all.byTransaction[p.transaction] = set
	}
	set.places[place] = struct{}{}
	set.bytes += p.bytes
	all.bytes += p.bytes
	all.account.Set(all.bytes)
}

func (all *pendingOffsets) remove(place pendingPlace, p pendingOffset) {
	set := all.byTransaction[p.transaction]
	delete(set.places, place)
	set.bytes -= p.bytes
	all.bytes -= p.bytes
	all.account.Set(all.bytes)
	if len(set.places) == 0 {
		delete(all.byTransaction, p.transaction)
	}
}

func (all *pendingOffsets) bytesOf(counts func(TransactionID) bool) (bytes int) {
	for transaction, set := range all.byTransaction {
		if counts(transaction) {
			bytes += set.bytes
		}
	}
	return bytes
}

// CheckPending refuses offsets for which a transaction, its token or the server has no room. isOwn reports whether a
// transaction counts toward that token's limit.
func (e *Engine) CheckPending(
	transaction TransactionID, offsets []protoapi.GroupOffset, isOwn func(TransactionID) bool,
) error {
	added := 0
	for _, offset := range offsets {
		added += pendingOffsetBytes + len(offset.Metadata)
	}
	held := 0
	if set := e.pending.byTransaction[transaction]; set != nil {
		held = set.bytes
	}
	if held+added > transactionPendingBytes {
		return reason.MetadataTooLarge.Errorf(core.TooLarge, "the offsets of a transaction take at most %d bytes, "+
			"at %d each and their metadata; commit fewer in each", transactionPendingBytes, pendingOffsetBytes)
	}
	all := e.pending.bytes + added
	if all > serverPendingBytes || all > tokenPendingBytes && e.pending.bytesOf(isOwn)+added > tokenPendingBytes {
		return core.Errorf(core.Busy, "open transactions hold too many offsets; try again when some have ended")
	}
	return e.pending.account.Check(added)
}

// CountPendingIn charges the pending offsets to an account from now on, beginning with those that have been loaded.
func (e *Engine) CountPendingIn(account *memory.Account) {
	e.pending.account = account
	account.Set(e.pending.bytes)
}

// PendingTransactions lists the transactions that have pending offsets.
func (e *Engine) PendingTransactions() []TransactionID {
	return slices.Sorted(maps.Keys(e.pending.byTransaction))
}

// EndPending commits or drops the offsets that are pending in a transaction.
func (e *Engine) EndPending(tx *store.Tx, transaction TransactionID, commit bool) {
	set := e.pending.byTransaction[transaction]
	if set == nil {
		return
	}
	touched := map[*group]bool{}
	for place := range set.places {
		g := place.group
		touched[g] = true
		at := g.findPending(place.partition, transaction)
		if !commit {
			g.removePending(tx, place.partition, at)
			continue
		}
		offset, _, intact := decodePending(tx.Get(g.pendingKey(place.partition, transaction)))
		g.dropPending(tx, place.partition, at+1)
		if intact {
			offset.Partition = place.partition
			g.setOffset(tx, offset)
		}
	}
	for g := range touched {
		g.removeIfUnused(tx)
	}
}

func (g *group) pendingKey(partition int, transaction TransactionID) string {
	return g.log.key(tablePending, uint64(g.id), uint64(partition), uint64(transaction))
}

func (g *group) findPending(partition int, transaction TransactionID) int {
	return slices.IndexFunc(g.pending[partition], func(p pendingOffset) bool { return p.transaction == transaction })
}

func (g *group) addPending(tx *store.Tx, transaction TransactionID, offset protoapi.GroupOffset) {
	if at := g.findPending(offset.Partition, transaction); at >= 0 {
		g.removePending(tx, offset.Partition, at)
	}
	p := pendingOffset{transaction: transaction, bytes: pendingOffsetBytes + len(offset.Metadata)}
	if earlier := g.pending[offset.Partition]; len(earlier) > 0 {
		p.order = earlier[len(earlier)-1].order + 1
	}
	g.rememberPending(offset.Partition, p)

	value := core.AppendUvarints(nil, p.order, uint64(offset.Offset), uint64(noteOf(offset).epoch))
	tx.Put(g.pendingKey(offset.Partition, transaction), core.AppendSized(value, offset.Metadata))
}

func decodePending(value []byte) (offset protoapi.GroupOffset, order uint64, intact bool) {
	d := core.Decode(value)
	order = d.Uint()
	offset.Offset = int64(d.Uint())
	offset.LeaderEpoch = int32(d.Uint() - 1)
	offset.Metadata = string(d.Sized())
	return offset, order, d.OK()
}

// rememberPending keeps each partition's pending offsets in the order of their arrival.
func (g *group) rememberPending(partition int, p pendingOffset) {
	if g.pending == nil {
		g.pending = map[int][]pendingOffset{}
	}
	at, _ := slices.BinarySearchFunc(g.pending[partition], p, func(a, b pendingOffset) int {
		return cmp.Compare(a.order, b.order)
	})
	g.pending[partition] = slices.Insert(g.pending[partition], at, p)
	g.log.engine.pending.add(pendingPlace{g, partition}, p)
}

func (g *group) removePending(tx *store.Tx, partition, at int) {
	p := g.pending[partition][at]
	tx.Delete(g.pendingKey(partition, p.transaction))
	g.log.engine.pending.remove(pendingPlace{g, partition}, p)
	g.pending[partition] = slices.Delete(g.pending[partition], at, at+1)
	if len(g.pending[partition]) == 0 {
		delete(g.pending, partition)
	}
}

// dropPending removes that many of a partition's oldest pending offsets.
func (g *group) dropPending(tx *store.Tx, partition, count int) {
	for at := count - 1; at >= 0; at-- {
		g.removePending(tx, partition, at)
	}
}

// unlist takes a group out of the engine's indexes, and leaves its keys alone.
func (g *group) unlist() {
	e := g.log.engine
	e.activeGroups.Delete(g)
	e.groupsByName.Delete(g.nameKey())
	for partition, pending := range g.pending {
		for _, p := range pending {
			e.pending.remove(pendingPlace{g, partition}, p)
		}
	}
	g.pending = nil
}

// loadPending passes over a record that it cannot read. The group then reads those messages again.
func (g *group) loadPending(tx *store.Tx) {
	tx.Scan(g.log.key(tablePending, uint64(g.id)), "", func(key string, value []byte) bool {
		offset, order, intact := decodePending(value)
		partition := store.KeyNumber(key, 1)
		if intact && partition < uint64(len(g.partitions)) {
			transaction := TransactionID(store.KeyNumber(key, 2))
			bytes := pendingOffsetBytes + len(offset.Metadata)
			g.rememberPending(int(partition), pendingOffset{transaction, order, bytes})
		}
		return true
	})
}
