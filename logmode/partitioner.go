package logmode

import (
	"encoding/binary"
	"sync"
	"time"
)

// partitionOf picks a key's partition as Kafka's Java client does, so that a migrated key stays in its partition.
func partitionOf(key []byte, partitions int) int {
	return int(murmur2(key)&0x7fffffff) % partitions
}

// murmur2 is 32-bit MurmurHash2 with Kafka's seed.
func murmur2(data []byte) uint32 {
	const seed, multiplier = 0x9747b28c, 0x5bd1e995
	hash := seed ^ uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		word := binary.LittleEndian.Uint32(data) * multiplier
		hash = hash*multiplier ^ (word^word>>24)*multiplier
	}
	if len(data) > 0 {
		var tail [4]byte
		copy(tail[:], data)
		hash = (hash ^ binary.LittleEndian.Uint32(tail[:])) * multiplier
	}
	hash = (hash ^ hash>>13) * multiplier
	return hash ^ hash>>15
}

// The sticky partitioner sends a quota of messages to one partition before it moves to the next. The quota is at most
// 1/evenness of what each partition has had so far, which bounds how uneven they get, and is small enough for
// roundsPerSecond rounds over all partitions. Above maxQuota the saving in index entries no longer matters.
const (
	evenness        = 50
	roundsPerSecond = 10
	maxQuota        = 1024
)

// stickyPartitioner spreads one log's keyless messages evenly over its partitions. At a low rate it splits each publish
// among all of them. That costs an index entry in each, so at a high rate it sticks to one partition for a while.
// It has its own lock, since it is also used outside the write lock.
type stickyPartitioner struct {
	mu sync.Mutex
	// total counts all messages, current those of this second, and previous those of the second before.
	total, current, previous int
	// second is the uptime, in whole seconds, that current belongs to.
	second time.Duration
	// next is the partition at which the next even split starts.
	next int
	// In a sticky round each partition gets quota messages. Partition at is being filled, and still gets left.
	at, left, quota int
}

// spread divides that many messages, and calls give for each series of them that goes to one partition.
func (s *stickyPartitioner) spread(messages, partitions int, now time.Duration, give func(partition, count int)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if second := now / time.Second; second != s.second {
		s.previous = s.current
		if second != s.second+1 {
			s.previous = 0
		}
		s.current = 0
		s.second = second
	}
	rate := max(s.current, s.previous)
	quota := min(s.total/evenness, rate/roundsPerSecond) / partitions
	quota = min(quota, maxQuota)
	s.total += messages
	s.current += messages

	if quota > max(1, messages/partitions) {
		s.spreadSticky(messages, partitions, quota, give)
		return
	}
	share, extra := messages/partitions, messages%partitions
	for i := range min(messages, partitions) {
		if i < extra {
			give((s.next+i)%partitions, share+1)
		} else {
			give((s.next+i)%partitions, share)
		}
	}
	s.next = (s.next + extra) % partitions
}

// spreadSticky takes up a new quota only between rounds, so that each round is even.
func (s *stickyPartitioner) spreadSticky(messages, partitions, quota int, give func(partition, count int)) {
	for messages > 0 {
		// at may be well past the end: a publish that was prepared before the log grew knows fewer partitions.
		if s.at >= partitions || s.quota == 0 {
			s.at = 0
			s.quota = quota
			s.left = quota
		}
		count := min(messages, s.left)
		give(s.at, count)
		messages -= count
		s.left -= count
		if s.left == 0 {
			s.at++
			s.left = s.quota
		}
	}
}
