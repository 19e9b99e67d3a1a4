package brokermode

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/store"
)

// pendingSeqs is the seqs that a filtered consumer has yet to look at, by queue and priority.
type pendingSeqs map[*Queue]*[core.MaxPriority + 1]store.Spans

func (p pendingSeqs) add(q *Queue, priority int, span store.Span) {
	if p[q] == nil {
		p[q] = new([core.MaxPriority + 1]store.Spans)
	}
	addBounded(&p[q][priority], span.First, span.Last)
}

func (p pendingSeqs) addAll(q *Queue, levels *[core.MaxPriority + 1]store.Spans) {
	for priority, spans := range levels {
		for _, span := range spans {
			p.add(q, priority, span)
		}
	}
}

// addBounded adds the seqs from first to last to a set that is in order, and keeps it so. It works in place, whereas
// [store.Spans.Tidy] would allocate for each parcel that becomes ready.
//
// The set never has more than core.PendingRanges spans: beyond that, the two nearest are joined. It may therefore
// cover more than was added, which costs a filtered consumer only a second look at some messages.
func addBounded(set *store.Spans, first, last int64) {
	spans := *set

	// The new span replaces those that it overlaps or adjoins.
	from := 0
	for from < len(spans) && spans[from].Last < first-1 {
		from++
	}
	to := from
	for to < len(spans) && spans[to].First-1 <= last {
		first, last = min(first, spans[to].First), max(last, spans[to].Last)
		to++
	}
	spans = slices.Replace(spans, from, to, store.Span{First: first, Last: last})

	if len(spans) > core.PendingRanges {
		nearest := 1
		for i := 2; i < len(spans); i++ {
			if spans[i].First-spans[i-1].Last < spans[nearest].First-spans[nearest-1].Last {
				nearest = i
			}
		}
		spans[nearest-1].Last = spans[nearest].Last
		spans = slices.Delete(spans, nearest, nearest+1)
	}
	*set = spans
}
