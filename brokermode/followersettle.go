package brokermode

import (
	"cmp"
	"slices"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// Held is a message of a follower that a consumer has leased.
type Held struct {
	Offset  int64
	Receipt api.Receipt
}

// HeldBy returns a consumer's leases that have not expired, by partition and in the order of their offsets.
func (f *Follower) HeldBy(tx *store.Tx, consumer string) map[int][]Held {
	q := f.queue
	c := q.consumers[consumerKey{name: consumer}]
	if c == nil {
		return nil
	}
	held := map[int][]Held{}
	for _, p := range c.leases.parcels {
		if p.until <= tx.Uptime() {
			continue
		}
		list := held[p.origin.partition]
		for _, m := range p.messages {
			receipt := api.Receipt{Queue: uint64(q.ID), Seq: m.seq, Delivery: p.deliveryCount}
			list = append(list, Held{p.offsetOf(m), receipt})
		}
		held[p.origin.partition] = list
	}
	for _, list := range held {
		slices.SortFunc(list, func(a, b Held) int { return cmp.Compare(a.Offset, b.Offset) })
	}
	return held
}

// Ack removes messages for good.
func (f *Follower) Ack(tx *store.Tx, receipts []api.Receipt) { f.settle(tx, receipts, ack) }

// Nack has messages delivered again at once, or dead-letters them if dead is set or they are out of attempts.
func (f *Follower) Nack(tx *store.Tx, receipts []api.Receipt, dead bool, reason string) {
	action, err := nack(&api.NackRequest{Dead: dead, Reason: reason})
	tx.Must(err) // it refuses only options that exclude each other
	f.settle(tx, receipts, action)
}

// Extend starts leases afresh, with the length that the queue has now.
func (f *Follower) Extend(tx *store.Tx, receipts []api.Receipt) {
	f.settle(tx, receipts, extend(*f.queue.Settings.Lease))
}

func (f *Follower) settle(tx *store.Tx, receipts []api.Receipt, action settleAction) {
	f.queue.engine.settle(tx, selector{followers: true}, receipts, action)
}

// EndLeases expires the leases of a consumer that has gone. Those that it has no time for run out by themselves.
func (f *Follower) EndLeases(tx *store.Tx, consumer string) {
	q := f.queue
	c := q.consumers[consumerKey{name: consumer}]
	if c == nil || q.deleted {
		return
	}
	for len(c.leases.parcels) > 0 && tx.HasTime() {
		tx.Spend(1)
		q.expireLease(tx, q.detachAll(tx, c.leases.parcels[0]), "its consumer went away")
	}
	delete(q.consumers, c.consumerKey)
	q.engine.saveIfBehind(tx)
}
