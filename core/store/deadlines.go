package store

import (
	"cmp"
	"container/heap"
)

// Deadlines orders things by when each is next due, so that finding the due ones does not walk the others.
// The zero Deadlines is empty. It is not safe for concurrent use.
type Deadlines[K comparable, T cmp.Ordered] struct {
	heap  deadlineHeap[K, T]
	byKey map[K]*deadline[K, T]
}

type deadline[K comparable, T cmp.Ordered] struct {
	key   K
	at    T
	index int
}

// Set gives a key a deadline, in place of any that it has.
func (d *Deadlines[K, T]) Set(key K, at T) {
	if known := d.byKey[key]; known != nil {
		known.at = at
		heap.Fix(&d.heap, known.index)
		return
	}
	if d.byKey == nil {
		d.byKey = map[K]*deadline[K, T]{}
	}
	added := &deadline[K, T]{key: key, at: at}
	d.byKey[key] = added
	heap.Push(&d.heap, added)
}

// Remove deletes a key's deadline, if it has one.
func (d *Deadlines[K, T]) Remove(key K) {
	if known := d.byKey[key]; known != nil {
		heap.Remove(&d.heap, known.index)
		delete(d.byKey, key)
	}
}

// First returns the key that is due soonest.
func (d *Deadlines[K, T]) First() (key K, at T, ok bool) {
	if len(d.heap) == 0 {
		return key, at, false
	}
	return d.heap[0].key, d.heap[0].at, true
}

// TakeDue removes and returns the key that is due soonest, if it is due by now.
func (d *Deadlines[K, T]) TakeDue(now T) (key K, ok bool) {
	first, at, ok := d.First()
	if !ok || at > now {
		return key, false
	}
	d.Remove(first)
	return first, true
}

// Due returns up to most of the keys that are due by now, in no order, and leaves them in place.
func (d *Deadlines[K, T]) Due(now T, most int) []K {
	return d.heap.appendDue(nil, 0, now, most)
}

type deadlineHeap[K comparable, T cmp.Ordered] []*deadline[K, T]

func (h deadlineHeap[K, T]) appendDue(keys []K, index int, now T, most int) []K {
	if index >= len(h) || h[index].at > now || len(keys) == most {
		return keys
	}
	keys = append(keys, h[index].key)
	keys = h.appendDue(keys, 2*index+1, now, most)
	return h.appendDue(keys, 2*index+2, now, most)
}

func (h deadlineHeap[K, T]) Len() int           { return len(h) }
func (h deadlineHeap[K, T]) Less(i, j int) bool { return h[i].at < h[j].at }

func (h deadlineHeap[K, T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index = i
	h[j].index = j
}

func (h *deadlineHeap[K, T]) Push(item any) {
	added := item.(*deadline[K, T])
	added.index = len(*h)
	*h = append(*h, added)
}

func (h *deadlineHeap[K, T]) Pop() any {
	all := *h
	last := all[len(all)-1]
	all[len(all)-1] = nil
	*h = all[:len(all)-1]
	return last
}
