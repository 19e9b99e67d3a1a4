package brokermode

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/tidwall/btree"

	"github.com/tandem-mq/tandem/core"
)

// nameIndex finds the queues whose names match a pattern. It is an inverted index: each queue is listed under every
// token of its name, and a search goes through only the list of the pattern's rarest token.
type nameIndex struct {
	entries *btree.BTreeG[nameEntry]
	counts  map[string]int // the queues under each token
}

// nameEntry is a queue under one token. rank orders the queues of a token.
type nameEntry struct {
	token string
	rank  uint64
	id    uint64
	queue *Queue
}

// Besides its words, a name has two tokens that no word can be: anyName, and the number of its words.
const anyName = ""

func lengthToken(words int) string { return "." + strconv.Itoa(words) }

func tokensOf(name string) []string {
	words := core.Words(name)
	return append(words, anyName, lengthToken(len(words)))
}

func newNameIndex() nameIndex {
	less := func(a, b nameEntry) bool {
		return cmp.Or(strings.Compare(a.token, b.token), cmp.Compare(a.rank, b.rank), cmp.Compare(a.id, b.id)) < 0
	}
	return nameIndex{entries: btree.NewBTreeGOptions(less, btree.Options{NoLocks: true}), counts: map[string]int{}}
}

func (x *nameIndex) add(q *Queue, rank uint64) {
	for _, token := range tokensOf(q.Name) {
		if _, had := x.entries.Set(nameEntry{token, rank, uint64(q.ID), q}); !had {
			x.counts[token]++
		}
	}
}

func (x *nameIndex) remove(q *Queue, rank uint64) {
	for _, token := range tokensOf(q.Name) {
		if _, had := x.entries.Delete(nameEntry{token, rank, uint64(q.ID), q}); had {
			x.counts[token]--
		}
		if x.counts[token] == 0 {
			delete(x.counts, token)
		}
	}
}

// nameSearch goes through the matches of a pattern in the order of their ranks. The index may change between its
// steps.
type nameSearch struct {
	index   *nameIndex
	pattern *core.Pattern
	from    nameEntry
	// lastRank ends the search, so that it does not meet again a queue that has moved to the back.
	lastRank uint64
}

func (x *nameIndex) search(pattern *core.Pattern, lastRank uint64) nameSearch {
	rarest := anyName
	length := lengthToken(len(pattern.Words()))
	for _, word := range pattern.Words() {
		if word == core.AnyWords {
			length = anyName
		} else if word != core.OneWord && x.counts[word] < x.counts[rarest] {
			rarest = word
		}
	}
	if x.counts[length] < x.counts[rarest] {
		rarest = length
	}
	return nameSearch{index: x, pattern: pattern, from: nameEntry{token: rarest}, lastRank: lastRank}
}

// next returns nil at the end.
func (s *nameSearch) next() (found *Queue) {
	s.index.entries.Ascend(s.from, func(entry nameEntry) bool {
		if entry.token != s.from.token || entry.rank > s.lastRank {
			return false
		}
		s.from.rank, s.from.id = entry.rank, entry.id+1
		if s.pattern.Match(entry.queue.Name) {
			found = entry.queue
		}
		return found == nil
	})
	return found
}
