package store

import "github.com/tandem-mq/tandem/core"

// Cargo is a selection of records: those of one publish that go to one log or queue.
type Cargo struct {
	Batch *core.Batch
	// Picked lists the records to take, in order. Nil takes all.
	Picked []int
	// Slots says where each record of Batch is already staged, when several targets share it. With nil, or a zero
	// Slot, the target stages its own copy.
	Slots []Slot
	// Origins, if set, has the partition that each record of Batch comes from, so that keyless ones stay in order.
	Origins []int
}

// Len is the number of records to take.
func (c *Cargo) Len() int {
	if c.Picked == nil {
		return c.Batch.Len()
	}
	return len(c.Picked)
}

// Index returns the index in Batch of the n-th record to take.
func (c *Cargo) Index(n int) int {
	if c.Picked == nil {
		return n
	}
	return c.Picked[n]
}

// Place returns the address of record i of Batch. If the record is not staged yet, it stages it through own.
func (c *Cargo) Place(tx *Tx, own *Packer, i int) Slot {
	if c.Slots != nil && c.Slots[i].Batch != 0 {
		return c.Slots[i]
	}
	return own.Add(tx, c.Batch, i)
}
