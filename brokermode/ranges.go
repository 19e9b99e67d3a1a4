package brokermode

import (
	"slices"

	"github.com/tandem-mq/tandem/core"
)

// seqRange includes both of its ends.
type seqRange struct{ low, high int64 }

// seqRanges is a sorted, bounded cover of some seqs. It may cover more than was added.
type seqRanges []seqRange

func (r *seqRanges) add(low, high int64) {
	all := *r
	from := 0
	for from < len(all) && all[from].high < low-1 {
		from++
	}
	to := from
	for ; to < len(all) && all[to].low-1 <= high; to++ {
		low, high = min(low, all[to].low), max(high, all[to].high)
	}
	all = slices.Replace(all, from, to, seqRange{low, high})
	if len(all) > core.PendingRanges {
		nearest := 1
		for i := 2; i < len(all); i++ {
			if all[i].low-all[i-1].high < all[nearest].low-all[nearest-1].high {
				nearest = i
			}
		}
		all[nearest-1].high = all[nearest].high
		all = slices.Delete(all, nearest, nearest+1)
	}
	*r = all
}
