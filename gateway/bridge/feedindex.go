package bridge

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tandem-mq/tandem/core/api"
)

// feedIndex finds the feeds that have a log or a queue at one of their ends.
type feedIndex map[api.Destination]map[*feed]struct{}

func (x feedIndex) add(end api.Destination, f *feed) {
	if x[end] == nil {
		x[end] = map[*feed]struct{}{}
	}
	x[end][f] = struct{}{}
}

func (x feedIndex) remove(end api.Destination, f *feed) {
	delete(x[end], f)
	if len(x[end]) == 0 {
		delete(x, end)
	}
}

func (x feedIndex) sorted(end api.Destination) []*feed {
	return slices.SortedFunc(maps.Keys(x[end]), byFeedName)
}

func byFeedName(a, b *feed) int { return cmp.Compare(a.Name, b.Name) }

func (f *feed) source() api.Destination { return api.Destination{Log: f.Settings.Log} }

func (b *Bridge) indexFeed(f *feed) {
	b.feedsFrom.add(f.source(), f)
	b.feedsInto.add(f.Settings.To, f)
}

// feedsUsing returns the feeds from or into a resource, by name. None is listed twice, since a feed's ends differ.
func (b *Bridge) feedsUsing(what api.Destination) []*feed {
	feeds := slices.Collect(maps.Keys(b.feedsFrom[what]))
	feeds = slices.AppendSeq(feeds, maps.Keys(b.feedsInto[what]))
	slices.SortFunc(feeds, byFeedName)
	return feeds
}
