// Package trie finds the patterns that match a route or a name.
package trie

import (
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/core"
)

// Trie holds items under patterns, and finds those whose patterns match a route. A search costs in proportion to
// the route and the matches, not to the number of patterns. The zero Trie is empty. It has no lock of its own.
type Trie[T comparable] struct {
	// words has the children for literal words, one the child for *, and any the child for #.
	words    map[string]*Trie[T]
	one, any *Trie[T]
	// loops is set in the child for a #, which can consume any number of words and stay where it is.
	loops bool
	// items are those whose patterns end here. It is a set, since very many may share a pattern and be removed at
	// once.
	items map[T]struct{}
}

func (t *Trie[T]) child(word string) *Trie[T] {
	switch word {
	case core.OneWord:
		return t.one
	case core.AnyWords:
		return t.any
	}
	return t.words[word]
}

func (t *Trie[T]) setChild(word string, child *Trie[T]) {
	switch {
	case word == core.OneWord:
		t.one = child
	case word == core.AnyWords:
		t.any = child
	case child == nil:
		delete(t.words, word)
	case t.words == nil:
		t.words = map[string]*Trie[T]{word: child}
	default:
		t.words[word] = child
	}
}

// Add puts an item under the words of a pattern.
func (t *Trie[T]) Add(words []string, item T) {
	for _, word := range words {
		if t.child(word) == nil {
			t.setChild(word, &Trie[T]{loops: word == core.AnyWords})
		}
		t = t.child(word)
	}
	if t.items == nil {
		t.items = map[T]struct{}{}
	}
	t.items[item] = struct{}{}
}

// Remove undoes Add, and prunes the nodes that no longer lead to an item.
func (t *Trie[T]) Remove(words []string, item T) {
	if len(words) == 0 {
		delete(t.items, item)
	} else if child := t.child(words[0]); child != nil {
		child.Remove(words[1:], item)
		if child.IsEmpty() {
			t.setChild(words[0], nil)
		}
	}
}

// IsEmpty reports whether the trie has no item.
func (t *Trie[T]) IsEmpty() bool {
	return len(t.items)+len(t.words) == 0 && t.one == nil && t.any == nil
}

// Match returns the items whose patterns match a route, in no order. It follows all paths at once, word by word, so
// it visits each node at most once for each word, however many # there are. steps counts the visits and the items.
// If the visits pass limit, it gives up and returns no items.
func (t *Trie[T]) Match(route string, limit int) (items []T, steps int) {
	var now, next frontier[T]
	now.add(t)
	for word := range strings.SplitSeq(route, ".") {
		if route == "" || len(now.nodes) == 0 {
			break
		}
		steps += len(now.nodes)
		if steps > limit {
			return nil, steps
		}
		next = frontier[T]{nodes: next.nodes[:0]}

		for _, node := range now.nodes {
			if node.loops {
				next.add(node)
			}
			next.add(node.words[word])
			next.add(node.one)
		}
		now, next = next, now
	}
	for _, node := range now.nodes {
		for item := range node.items {
			items = append(items, item)
		}
	}
	return items, steps + len(items)
}

// frontier is the set of nodes that the words so far lead to. Only the child for a # can be reached twice.
type frontier[T comparable] struct {
	nodes []*Trie[T]
	// looping finds duplicates once nodes is too long to search.
	looping map[*Trie[T]]bool
}

// add also adds the chain of # below the node, since a # matches no words too.
func (f *frontier[T]) add(node *Trie[T]) {
	const searchable = 16
	for ; node != nil; node = node.any {
		if node.loops && f.looping == nil && len(f.nodes) > searchable {
			f.looping = map[*Trie[T]]bool{}
			for _, known := range f.nodes {
				f.looping[known] = true
			}
		}
		if node.loops && (f.looping[node] || f.looping == nil && slices.Contains(f.nodes, node)) {
			return
		}
		f.nodes = append(f.nodes, node)
		if f.looping != nil {
			f.looping[node] = true
		}
	}
}

// Each calls visit for every item.
func (t *Trie[T]) Each(visit func(T)) {
	if t == nil {
		return
	}
	for item := range t.items {
		visit(item)
	}
	for _, child := range t.words {
		child.Each(visit)
	}
	t.one.Each(visit)
	t.any.Each(visit)
}
