package bridge

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/expr"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/logmode"
)

// tableProgress has one key for each feed. It changes in the same entry as the
// messages that the feed moves, which is what makes each move happen once.
const tableProgress store.Table = 0x03

type feedProgress struct {
	logmode.Progress
	Passed int64 `json:"passed"`
	Moved  int64 `json:"moved"`
	// Failure is why the feed has stopped, if it has.
	Failure string `json:"failure,omitempty"`
}

// feed is guarded by the writer's turn.
type feed struct {
	store.Definition[api.FeedSettings]
	log      *logmode.Log
	progress feedProgress
	waiting  string
	// stop ends the current mover, whose turns then do nothing.
	stop context.CancelFunc
}

// feedRules are a feed's settings, compiled.
type feedRules struct {
	to        brokermode.Target
	filter    *expr.Filter
	transform *expr.Transform
}

func compileFeed(settings api.FeedSettings, limits *core.Limits) (r feedRules, err error) {
	var faults [4]error
	r.to.Mode, r.to.Name, err = settings.To.One(api.QueueMode, api.LogMode)
	faults[0], faults[1] = inField("log", core.CheckName(settings.Log)), inField("to", err)
	r.filter, faults[2] = expr.Optional("filter", settings.Filter, limits, expr.CompileFilter)
	r.transform, faults[3] = expr.Optional("transform", settings.Transform, limits, expr.CompileTransform)
	return r, cmp.Or(faults[:]...)
}

// saveProgress fits in one value: the most partitions that a log can have would each need offsets of 15 digits to fill it.
func (f *feed) saveProgress(tx *store.Tx) {
	value, err := json.Marshal(f.progress)
	tx.Must(err)
	tx.Put(store.Key(f.ID, 0, tableProgress), value)
	f.log.LastUse().Stamp()
}

func (b *Bridge) loadFeeds(tx *store.Tx) error {
	return b.feeds.Load(tx, func(definition store.Definition[api.FeedSettings]) (f *feed, err error) {
		definition.Settings = definition.Settings.WithDefaults()
		f = &feed{Definition: definition}
		f.log, err = b.Logs.Find(f.Settings.Log)
		if err != nil {
			return nil, err
		}
		rules, err := compileFeed(f.Settings, expr.ForStored(b.Limits))
		if err = cmp.Or(err, json.Unmarshal(tx.Get(store.Key(f.ID, 0, tableProgress)), &f.progress)); err == nil {
			b.indexFeed(f)
			b.restart(f, rules)
		}
		return f, err
	})
}

// PutFeed creates a feed or changes it. A change keeps the progress, and restarts a feed that has failed.
func (b *Bridge) PutFeed(edit *api.FeedEdit) (described *api.Feed, err error) {
	// The first turn finds that the feed is new; its bounds are then resolved outside one.
	for made := (*feed)(nil); ; {
		err = b.Store.Do(func(tx *store.Tx) error {
			f, err := b.feeds.Find(edit.Name)
			switch {
			case err == nil:
				err = b.changeFeed(tx, f, edit)
			case edit.Patch:
			case made == nil:
				return nil
			default:
				f, err = made, b.addFeed(tx, edit.Name, made)
			}
			if err == nil {
				described = new(f.describe())
				described.New = f == made
			}
			return err
		})
		if err != nil || described != nil {
			return described, err
		}
		if made, err = b.resolveFeed(edit.WithDefaults()); err != nil {
			return nil, err
		}
	}
}

func (b *Bridge) resolveFeed(settings api.FeedSettings) (f *feed, err error) {
	if _, err := compileFeed(settings, b.Limits); err != nil {
		return nil, err
	}
	f = &feed{Definition: store.Definition[api.FeedSettings]{Settings: settings}}
	f.log, f.progress.Next, err = b.Logs.Resolve(settings.Log, "from", *settings.From)
	if err != nil || settings.Until == nil {
		return f, err
	}
	_, f.progress.Until, err = b.Logs.Resolve(settings.Log, "until", *settings.Until)
	for i := 0; err == nil && i < min(len(f.progress.Next), len(f.progress.Until)); i++ {
		if f.progress.Until[i] < f.progress.Next[i] {
			return nil, core.Errorf(core.Invalid, `"until" lies before "from" in partition %d; swap them`, i)
		}
	}
	return f, err
}

func (b *Bridge) addFeed(tx *store.Tx, name string, f *feed) error {
	rules, err := compileFeed(f.Settings, b.Limits)
	if err != nil {
		return err
	}
	if current, err := b.Logs.Find(f.Settings.Log); err != nil {
		return err
	} else if current != f.log {
		return core.Errorf(core.Conflict, "log %q was deleted and made again meanwhile; repeat the request", current.Name)
	}
	if err := cmp.Or(b.checkExists(rules.to), b.checkFeedCycle(f.Settings.Log, f.Settings.To.Log)); err != nil {
		return inField("to", err)
	}
	if b.feeds.Len() >= core.Feeds {
		return core.Errorf(core.Conflict, "there are %d feeds, which is the limit; delete those that are done", core.Feeds)
	}
	storable, err := b.feeds.Check(f.Settings)
	if err != nil {
		return err
	}
	f.Definition = b.feeds.Define(tx, name, f.Settings)
	b.feeds.Put(tx, f.Definition, storable, f)
	b.indexFeed(f)
	f.saveProgress(tx)
	b.restart(f, rules)
	return nil
}

func (b *Bridge) changeFeed(tx *store.Tx, f *feed, edit *api.FeedEdit) error {
	if len(edit.Given) == 0 {
		return nil
	}
	settings, before := api.Apply(&edit.Edit, edit.FeedSettings, f.Settings), f.Settings
	// What cannot change need not be repeated.
	settings.Log, settings.To, settings.From = cmp.Or(settings.Log, before.Log), cmp.Or(settings.To, before.To), cmp.Or(settings.From, before.From)
	if !slices.Contains(edit.Given, "until") {
		settings.Until = before.Until
	}
	settings = settings.WithDefaults()
	rules, err := compileFeed(settings, b.Limits)
	if err != nil {
		return err
	}
	sameUntil := (settings.Until == nil) == (before.Until == nil) && (settings.Until == nil || *settings.Until == *before.Until)
	if settings.Log != before.Log || settings.To != before.To || *settings.From != *before.From || !sameUntil {
		return core.Errorf(core.Conflict, `"log", "to", "from" and "until" of feed %q were fixed when it was made; delete it and make it again, or make another`, f.Name)
	}
	storable, err := b.feeds.Check(settings)
	if err != nil {
		return err
	}
	f.Settings, f.progress.Failure = settings, ""
	b.feeds.Put(tx, f.Definition, storable, f)
	f.saveProgress(tx)
	b.restart(f, rules)
	return nil
}

// checkFeedCycle refuses a feed from one log to another that already leads back to it.
func (b *Bridge) checkFeedCycle(from, to string) error {
	if to == "" {
		return nil
	}
	path := core.Cycle(from, to, func(log string) (sources []string) {
		for _, f := range b.feedsInto.sorted(api.Destination{Log: log}) {
			sources = append(sources, f.Settings.Log)
		}
		return sources
	})
	if path != nil {
		return core.Errorf(core.Invalid, "this would close a cycle of feeds (%s); delete one of the others first", strings.Join(path, " -> "))
	}
	return nil
}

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

// feedsUsing is in the order of their names. No feed has the same log at both ends.
func (b *Bridge) feedsUsing(what api.Destination) []*feed {
	feeds := slices.AppendSeq(slices.Collect(maps.Keys(b.feedsFrom[what])), maps.Keys(b.feedsInto[what]))
	slices.SortFunc(feeds, byFeedName)
	return feeds
}

func (b *Bridge) removeFeed(tx *store.Tx, f *feed) {
	f.stop()
	f.log.LastUse().Stamp()
	b.feedsFrom.remove(f.source(), f)
	b.feedsInto.remove(f.Settings.To, f)
	b.feeds.Remove(tx, f.Definition)
	tx.Spend(1)
}

// DeleteFeed stops a feed and forgets its progress. What it has moved stays.
func (b *Bridge) DeleteFeed(tx *store.Tx, request *api.DeleteRequest) (*api.Deleted, error) {
	f, err := b.feeds.Find(request.Name)
	if err != nil {
		return nil, err
	}
	b.removeFeed(tx, f)
	return &api.Deleted{Deleted: f.Name}, nil
}

// GetFeed describes a feed.
func (b *Bridge) GetFeed(_ *store.Tx, request *api.Target) (*api.Feed, error) {
	f, err := b.feeds.Find(request.Name)
	if err != nil {
		return nil, err
	}
	return new(f.describe()), nil
}

// ListFeeds describes one page of feeds.
func (b *Bridge) ListFeeds(_ *store.Tx, request *api.ListRequest) (*api.List[api.Feed], error) {
	return api.Page(request, b.feeds, (*feed).describe), nil
}

func (f *feed) describe() api.Feed {
	stats := api.FeedStats{State: api.FeedRunning, Lag: f.log.Lag(f.progress.Progress), Passed: f.progress.Passed, Moved: f.progress.Moved}
	switch overtaken := f.log.CheckIntact(f.progress.Progress); {
	case f.progress.Failure != "":
		stats.State, stats.Error = api.FeedFailed, new(f.progress.Failure)
	case overtaken != nil: // a paused feed has no mover to notice
		stats.State, stats.Error = api.FeedFailed, new(overtaken.Error())
	case f.progress.Until != nil && stats.Lag == 0:
		stats.State = api.FeedDone
	case f.waiting != "":
		stats.Waiting = new(f.waiting)
	}
	return api.Feed{Identity: api.Identity{Name: f.Name, Created: core.Time(f.Created)}, FeedSettings: f.Settings, Stats: stats}
}
