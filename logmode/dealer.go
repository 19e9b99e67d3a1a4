package logmode

import (
	"sync"
	"time"
)

// A stretch is at most a fiftieth of what each partition has been dealt, so they stay that even, and short enough
// for each to have ten turns a second. Past longestStretch its index entries no longer matter.
const (
	evenness       = 50
	turnsASecond   = 10
	longestStretch = 1024
)

// dealer spreads one log's keyless messages evenly. Each partition that a publish touches costs index entries,
// so at a high rate they go round in long stretches. It is also used outside the writer's turn.
type dealer struct {
	mu sync.Mutex
	// total counts all messages, current those since the second began, and previous those of the second before.
	total, current, previous int
	second                   time.Duration
	// next is the partition that an even deal starts at.
	next int
	// In a round of long stretches, partition at still gets left of its stretch.
	at, left, stretch int
}

// deal calls give for each run of the messages that go to one partition.
func (d *dealer) deal(messages, partitions int, now time.Duration, give func(partition, count int)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if second := now / time.Second; second != d.second {
		d.previous = d.current
		if second != d.second+1 {
			d.previous = 0
		}
		d.current, d.second = 0, second
	}
	stretch := min(d.total/evenness, max(d.current, d.previous)/turnsASecond) / partitions
	d.total, d.current = d.total+messages, d.current+messages
	stretch = min(stretch, longestStretch)
	if stretch > max(1, messages/partitions) {
		d.dealInStretches(messages, partitions, stretch, give)
		return
	}
	share, extra := messages/partitions, messages%partitions
	for i := range min(messages, partitions) {
		if i < extra {
			give((d.next+i)%partitions, share+1)
		} else {
			give((d.next+i)%partitions, share)
		}
	}
	d.next = (d.next + extra) % partitions
}

// dealInStretches changes their length only between rounds.
func (d *dealer) dealInStretches(messages, partitions, stretch int, give func(partition, count int)) {
	for messages > 0 {
		// A publish that was prepared before the log grew has fewer partitions.
		if d.at >= partitions || d.stretch == 0 {
			d.at, d.left, d.stretch = 0, stretch, stretch
		}
		count := min(messages, d.left)
		give(d.at, count)
		messages, d.left = messages-count, d.left-count
		if d.left == 0 {
			d.at, d.left = d.at+1, d.stretch
		}
	}
}
