package followers

import (
	"maps"
	"strconv"

	"github.com/tandem-mq/tandem/core/store"
)

// Consumer holds leases, in any number of followers.
type Consumer struct {
	name string
	// used has the followers in which it may hold some.
	used map[*Follower]struct{}
	// turn counts its fetches, so that each begins with another log and partition.
	turn int
	// gone is closed by Close.
	gone     chan struct{}
	isClosed bool
}

// NewConsumer returns a consumer that holds nothing.
func (s *Set) NewConsumer() *Consumer {
	s.consumers++
	name := strconv.FormatUint(s.consumers, 10)
	return &Consumer{name: name, used: map[*Follower]struct{}{}, gone: make(chan struct{})}
}

// Name is what the followers know the consumer by.
func (c *Consumer) Name() string { return c.name }

func (c *Consumer) use(wants []Want) {
	maps.DeleteFunc(c.used, func(f *Follower, _ struct{}) bool { return f.Queue().IsDeleted() })
	for _, want := range wants {
		c.used[want.Follower] = struct{}{}
	}
}

// Close ends the consumer's fetches, and gives its messages to others. Call it once.
func (c *Consumer) Close(tx *store.Tx) {
	c.isClosed = true
	close(c.gone)
	for f := range c.used {
		f.EndLeases(tx, c.name)
	}
	c.used = nil
}
