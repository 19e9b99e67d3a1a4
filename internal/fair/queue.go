// Package fair has a queue in which owners take turns.
package fair

import "container/list"

// Queue is first in, first out for each owner, and round robin between owners.
// The zero Queue is empty. It is not safe for concurrent use.
type Queue[T any] struct {
	// rotation has a *line for each owner with items. The first is served next.
	rotation list.List
	lines    map[any]*line
}

// line is one owner's items.
type line struct {
	owner any
	items list.List
	place *list.Element
}

// Place is where an item stands, so that it can leave early.
type Place struct {
	line *line
	item *list.Element
}

// IsEmpty reports that nothing waits.
func (q *Queue[T]) IsEmpty() bool { return q.rotation.Len() == 0 }

// Has reports whether any of the owner's items wait.
func (q *Queue[T]) Has(owner any) bool { return q.lines[owner] != nil }

// Push adds an item behind its owner's others. The owner must be comparable, and may be nil.
func (q *Queue[T]) Push(owner any, item T) Place {
	l := q.lines[owner]
	if l == nil {
		if q.lines == nil {
			q.lines = map[any]*line{}
		}
		l = &line{owner: owner}
		l.place = q.rotation.PushBack(l)
		q.lines[owner] = l
	}
	return Place{l, l.items.PushBack(item)}
}

// Peek returns the item that Pop would. The queue must not be empty.
func (q *Queue[T]) Peek() T { return q.rotation.Front().Value.(*line).items.Front().Value.(T) }

// Pop takes the next item, and sends its owner to the back. The queue must not be empty.
func (q *Queue[T]) Pop() T {
	l := q.rotation.Front().Value.(*line)
	first := l.items.Front()
	q.rotation.MoveToBack(l.place)
	q.Remove(Place{l, first})
	return first.Value.(T)
}

// Remove takes out an item that is still in the queue.
func (q *Queue[T]) Remove(p Place) {
	p.line.items.Remove(p.item)
	if p.line.items.Len() == 0 {
		q.rotation.Remove(p.line.place)
		delete(q.lines, p.line.owner)
	}
}
