package logmode

import "encoding/binary"

// partitionOf agrees with Kafka's Java client, so that a migrated key stays in its partition.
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

// spreader deals keyless messages out evenly, in stretches, so that each partition gets one batch.
type spreader struct {
	partitions int
	// Each partition gets share messages, and the first extra get one more.
	share, extra int
	// at is the current partition, and left what it still gets.
	at, left int
}

func newSpreader(messages, partitions, start int) spreader {
	return spreader{
		partitions: partitions, share: messages / partitions, extra: messages % partitions,
		at: start - 1,
	}
}

func (s *spreader) next() int {
	if s.left == 0 {
		s.at, s.left = (s.at+1)%s.partitions, s.share
		if s.extra > 0 {
			s.extra, s.left = s.extra-1, s.left+1
		}
	}
	s.left--
	return s.at
}
