package bridge

import (
	"encoding/json"
	"slices"

	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// mendFeeds keeps each feed within its log, which damage may have left with fewer partitions or offsets than the feed has seen.
// Those offsets are given out again, and the feed must move the messages that get them.
func (n *Inspection) mendFeeds() error {
	if n.survey.Faults == nil && n.survey.Unknown == nil {
		return nil
	}
	var moved []*feed
	err := n.survey.Try(func(s *store.Store, tx *store.Tx) error {
		b, err := loadAtRest(s, tx)
		if err != nil {
			return err
		}
		b.feeds.Ascend("", func(_ string, f *feed) bool {
			partitions := f.log.Describe().Stats.Partitions
			next, until := withinLog(f.progress.Next, partitions), withinLog(f.progress.Until, partitions)
			if !slices.Equal(next, f.progress.Next) || !slices.Equal(until, f.progress.Until) {
				f.progress.Next, f.progress.Until = next, until
				moved = append(moved, f)
			}
			return true
		})
		return nil
	})
	if err != nil {
		return err
	}
	for _, f := range moved {
		value, err := json.Marshal(f.progress)
		if err != nil {
			return err
		}
		n.survey.Set(store.Key(f.ID, 0, tableProgress), value)
		n.change("feed %q had passed the end of what is left of its log; it is moved back to that end", f.Name)
	}
	return nil
}

// withinLog keeps nil as nil.
func withinLog(offsets []int64, partitions []api.PartitionStats) []int64 {
	offsets = slices.Clone(offsets[:min(len(offsets), len(partitions))])
	for i := range offsets {
		offsets[i] = min(offsets[i], partitions[i].Latest)
	}
	return offsets
}
