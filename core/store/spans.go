package store

import (
	"cmp"
	"slices"
	"sort"
)

// Span is an interval of offsets or sequence numbers. It includes both First and Last.
type Span struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
}

// Spans is a set of integers, such as offsets or sequence numbers, kept as intervals. Intervals may be added in any
// order. The other methods need the sorted, disjoint form that Tidy returns.
type Spans []Span

// Add adds the numbers from first to last, both included. It does nothing if last is less than first.
func (s *Spans) Add(first, last int64) {
	if n := len(*s); n > 0 && first <= last && (*s)[n-1].Last+1 == first {
		(*s)[n-1].Last = last
	} else if first <= last {
		*s = append(*s, Span{first, last})
	}
}

// Tidy returns the set in order, with overlapping and adjacent intervals joined. It sorts s in place.
func (s Spans) Tidy() (tidy Spans) {
	slices.SortFunc(s, func(a, b Span) int { return cmp.Compare(a.First, b.First) })
	for _, span := range s {
		if n := len(tidy); n > 0 && span.First <= tidy[n-1].Last+1 {
			tidy[n-1].Last = max(tidy[n-1].Last, span.Last)
		} else {
			tidy = append(tidy, span)
		}
	}
	return tidy
}

// from returns the intervals that end at number or later.
func (s Spans) from(number int64) Spans {
	return s[sort.Search(len(s), func(i int) bool { return s[i].Last >= number }):]
}

// Touches reports whether any number from first to last is in the set.
func (s Spans) Touches(first, last int64) bool {
	rest := s.from(first)
	return len(rest) > 0 && rest[0].First <= last
}

// Without returns the numbers that are not in other.
func (s Spans) Without(other Spans) (rest Spans) {
	for _, span := range s {
		for _, hole := range other.from(span.First) {
			if hole.First > span.Last {
				break
			}
			rest.Add(span.First, hole.First-1)
			span.First = hole.Last + 1
		}
		rest.Add(span.First, span.Last)
	}
	return rest
}

// Count is the size of the set.
func (s Spans) Count() (count int64) {
	for _, span := range s {
		count += span.Last - span.First + 1
	}
	return count
}
