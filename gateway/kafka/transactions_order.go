package kafka

import (
	"hash/maphash"
	"math"
	"sync"

	"github.com/tandem-mq/tandem/internal/protoapi"
)

// A partition takes any sequence from a producer that it does not know, since it may have forgotten it. That leaves a
// gap: if a producer's first batch fails, the second, which is already on its way, would be stored in its place. The
// leader cannot close the gap, because the first batch may never have reached it. The connection can, since it has
// seen both. It marks each batch that follows one that is not known to be stored, and a partition takes such a batch
// only from a producer that it knows.

// maxUnconfirmed is how many partitions a connection keeps track of after batches have failed.
const maxUnconfirmed = 1024

// unconfirmedBatches is the batches of one connection that are under way or have failed. It is safe for concurrent use.
type unconfirmedBatches struct {
	mu sync.Mutex
	// earliest has the first such batch of each producer and partition. It is keyed by a hash of those, so that it
	// keeps no request's memory alive.
	earliest map[uint64]batchStart
	// wasLarge is set if earliest must be dropped once it is empty, since a map never shrinks.
	wasLarge bool
	// lostTrack is set once too many have failed. Any batch but a producer's very first may then follow one of them.
	lostTrack bool
}

type batchStart struct {
	epoch    int16
	sequence int32
}

var unconfirmedSeed = maphash.MakeSeed()

func unconfirmedKey(batch *protoapi.ProduceBatch) uint64 {
	type key struct {
		log       protoapi.LogRef
		partition int
		producer  int64
	}
	return maphash.Comparable(unconfirmedSeed, key{batch.Log, batch.Partition, batch.Producer.ID})
}

// precedes compares sequences on a circle, since 0 comes after 2^31-1.
func (b batchStart) precedes(other batchStart) bool {
	distance := (other.sequence - b.sequence) & math.MaxInt32
	return b.epoch == other.epoch && distance > 0 && distance <= math.MaxInt32/2
}

// add notes a batch that has arrived, and sets its Follows. It must see the batches in the order of their arrival,
// including those that are refused before they reach the operation.
func (u *unconfirmedBatches) add(batch *protoapi.ProduceBatch) {
	if batch.Producer.ID < 0 {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.lostTrack {
		batch.Follows = batch.Sequence != 0
		return
	}

	key := unconfirmedKey(batch)
	start := batchStart{batch.Producer.Epoch, batch.Sequence}
	if earliest, found := u.earliest[key]; found && earliest.precedes(start) {
		batch.Follows = true
		return
	}
	if u.earliest == nil {
		u.earliest = map[uint64]batchStart{}
	}
	u.earliest[key] = start
}

// confirm notes that a batch is stored. Its partition knows the producer now, and checks its sequences itself.
func (u *unconfirmedBatches) confirm(batch *protoapi.ProduceBatch) {
	if batch.Producer.ID < 0 {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.wasLarge = u.wasLarge || len(u.earliest) > maxUnconfirmed
	delete(u.earliest, unconfirmedKey(batch))
	if u.wasLarge && len(u.earliest) == 0 {
		u.earliest = nil
		u.wasLarge = false
	}
}

// noteFailure bounds what is kept for failed batches. Those under way are bounded by the memory for requests.
func (u *unconfirmedBatches) noteFailure() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.earliest) > maxUnconfirmed {
		u.earliest = nil
		u.lostTrack = true
	}
}
