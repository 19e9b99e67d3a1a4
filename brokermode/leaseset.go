package brokermode

import "slices"

// leaseSet is the leases that one worker holds, and would lose together if it crashed. A worker
// is a subscription, over all its queues, or the receives that give one consumer name at one queue.
type leaseSet struct {
	parcels []*parcel
	cohort  *cohort
}

func (l *leaseSet) add(p *parcel) {
	p.place = len(l.parcels)
	l.parcels = append(l.parcels, p)
}

func (l *leaseSet) remove(p *parcel) {
	last := len(l.parcels) - 1
	l.parcels[p.place] = l.parcels[last]
	l.parcels[p.place].place = p.place
	l.parcels = slices.Delete(l.parcels, last, last+1)
}

// isEmpty is true of nil, which stands for a worker that the server cannot tell from others.
func (l *leaseSet) isEmpty() bool { return l == nil || len(l.parcels) == 0 }

// leaseSet is nil for a consumer without a name.
func (c *consumer) leaseSet() *leaseSet {
	switch {
	case c.subscription != nil:
		return &c.subscription.leases
	case c.name != "":
		return &c.leases
	}
	return nil
}

// leaseSetOf returns what the worker behind an order holds, or nil.
func (q *Queue) leaseSetOf(o *order) *leaseSet {
	if s := o.consumer.subscription; s != nil {
		return &s.leases
	}
	if c := q.consumers[o.consumer]; c != nil {
		return c.leaseSet()
	}
	return nil
}
