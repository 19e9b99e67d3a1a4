// Package fair has a round-robin queue, in which an owner with many items cannot hold up one with few.
package fair

import "container/list"

// Queue is first in, first out for each owner, and round robin between owners.
// The zero Queue is empty. It is not safe for concurrent use.
type Queue[T any] struct {
	// rotation has an *ownerQueue for each owner with items. The first is served next.
	rotation list.List
	byOwner  map[any]*ownerQueue
}

// ownerQueue is one owner's items. place is its element in the rotation.
type ownerQueue struct {
	owner any
	items list.List
	place *list.Element
}

// Place identifies an item in the queue, so that it can be removed early.
type Place struct {
	queue *ownerQueue
	item  *list.Element
}

// IsEmpty reports whether the queue has no items.
func (q *Queue[T]) IsEmpty() bool { return q.rotation.Len() == 0 }

// Has reports whether any of the owner's items wait.
func (q *Queue[T]) Has(owner any) bool { return q.byOwner[owner] != nil }

// Push adds an item behind its owner's others. The owner must be comparable, and may be nil.
func (q *Queue[T]) Push(owner any, item T) Place {
	own := q.byOwner[owner]
	if own == nil {
		if q.byOwner == nil {
			q.byOwner = map[any]*ownerQueue{}
		}
		own = &ownerQueue{owner: owner}
		own.place = q.rotation.PushBack(own)
		q.byOwner[owner] = own
	}
	return Place{own, own.items.PushBack(item)}
}

// Peek returns the item that Pop would. The queue must not be empty.
func (q *Queue[T]) Peek() T {
	own := q.rotation.Front().Value.(*ownerQueue)
	return own.items.Front().Value.(T)
}

// Pop takes the next item, and sends its owner to the back. The queue must not be empty.
func (q *Queue[T]) Pop() T {
	own := q.rotation.Front().Value.(*ownerQueue)
	first := own.items.Front()
	q.rotation.MoveToBack(own.place)
	q.Remove(Place{own, first})
	return first.Value.(T)
}

// Remove takes out an item that is still in the queue.
func (q *Queue[T]) Remove(p Place) {
	p.queue.items.Remove(p.item)
	if p.queue.items.Len() == 0 {
		q.rotation.Remove(p.queue.place)
		delete(q.byOwner, p.queue.owner)
	}
}
