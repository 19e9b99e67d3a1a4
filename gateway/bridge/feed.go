package bridge

import (
	"cmp"
	"context"
	"encoding/json"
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

// feedProgress is stored as JSON in tableProgress.
type feedProgress struct {
	logmode.Progress
	// Passed counts the offsets that the feed has gone past, and Moved the messages that it has stored.
	Passed int64 `json:"passed"`
	Moved  int64 `json:"moved"`
	// Failure is why the feed has stopped, if it has.
	Failure string `json:"failure,omitempty"`
}

// feed is a feed's definition and state. It is guarded by the write lock.
type feed struct {
	store.Definition[api.FeedSettings]
	log      *logmode.Log
	progress feedProgress
	// waiting says why the destination has no room, while the feed waits for some. It is not stored.
	waiting string
	// stop cancels the current feed worker, which changes nothing after that.
	stop context.CancelFunc
}

// feedRules are a feed's settings, compiled.
type feedRules struct {
	to        brokermode.Target
	filter    *expr.Filter
	transform *expr.Transform
}

func compileFeed(settings api.FeedSettings, limits *core.Limits) (r feedRules, err error) {
	var toErr, filterErr, transformErr error
	logErr := core.CheckName(settings.Log)
	r.to.Mode, r.to.Name, toErr = settings.To.One(api.QueueMode, api.LogMode)
	r.filter, filterErr = expr.Optional("filter", settings.Filter, limits, expr.CompileFilter)
	r.transform, transformErr = expr.Optional("transform", settings.Transform, limits, expr.CompileTransform)
	return r, cmp.Or(inField("log", logErr), inField("to", toErr), filterErr, transformErr)
}

// saveProgress stores the progress as one value. It fits unless a log with the most partitions allowed has offsets of
// 15 digits in all of them.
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

		rules, rulesErr := compileFeed(f.Settings, expr.ForStored(b.Limits))
		progressErr := json.Unmarshal(tx.Get(store.Key(f.ID, 0, tableProgress)), &f.progress)
		if err := cmp.Or(rulesErr, progressErr); err != nil {
			return f, err
		}
		b.indexFeed(f)
		b.restartWorker(f, rules)
		return f, nil
	})
}

// PutFeed creates a feed or changes it. A change keeps the progress, and restarts a feed that has failed.
func (b *Bridge) PutFeed(edit *api.FeedEdit) (described *api.Feed, err error) {
	// Creating a feed takes two passes. The first finds that it does not exist. Its "from" and "until" are then
	// resolved outside the write lock, since that may read the log, and the second pass adds it.
	var created *feed
	for {
		err = b.Store.Do(func(tx *store.Tx) error {
			f, err := b.feeds.Find(edit.Name)
			switch {
			case err == nil:
				err = b.changeFeed(tx, f, edit)
			case edit.Patch: // there is nothing to patch, and err says so
			case created == nil:
				return nil
			default:
				f = created
				err = b.addFeed(tx, edit.Name, created)
			}
			if err == nil {
				described = new(f.describe())
				described.New = f == created
			}
			return err
		})
		if err != nil || described != nil {
			return described, err
		}

		created, err = b.resolveFeed(edit.WithDefaults())
		if err != nil {
			return nil, err
		}
	}
}

// resolveFeed builds a new feed, with its "from" and "until" turned into offsets. It runs outside the write lock.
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
	if err != nil {
		return f, err
	}
	for i := range min(len(f.progress.Next), len(f.progress.Until)) {
		if f.progress.Until[i] < f.progress.Next[i] {
			return nil, core.Errorf(core.Invalid, `"until" lies before "from" in partition %d; swap them`, i)
		}
	}
	return f, nil
}

func (b *Bridge) addFeed(tx *store.Tx, name string, f *feed) error {
	rules, err := compileFeed(f.Settings, b.Limits)
	if err != nil {
		return err
	}
	current, err := b.Logs.Find(f.Settings.Log)
	if err != nil {
		return err
	}
	if current != f.log {
		return core.Errorf(core.Conflict,
			"log %q was deleted and made again meanwhile; repeat the request", current.Name)
	}
	if err := cmp.Or(b.checkExists(rules.to), b.checkFeedCycle(f.Settings.Log, f.Settings.To.Log)); err != nil {
		return inField("to", err)
	}
	if b.feeds.Len() >= core.Feeds {
		return core.Errorf(core.Conflict,
			"there are %d feeds, which is the limit; delete those that are done", core.Feeds)
	}
	storable, err := b.feeds.Check(f.Settings)
	if err != nil {
		return err
	}
	if err := b.requireFeedFormat(tx, name, f.Settings); err != nil {
		return err
	}

	f.Definition = b.feeds.Define(tx, name, f.Settings)
	b.feeds.Put(tx, f.Definition, storable, f)
	b.indexFeed(f)
	f.saveProgress(tx)
	b.restartWorker(f, rules)
	return nil
}

func (b *Bridge) requireFeedFormat(tx *store.Tx, name string, s api.FeedSettings) error {
	return tx.RequireWideIf(core.IsEscapedName(name) || expr.NeedsWideFormat(b.Limits, s.Filter, s.Transform))
}

func (b *Bridge) changeFeed(tx *store.Tx, f *feed, edit *api.FeedEdit) error {
	if len(edit.Given) == 0 {
		return nil
	}

	before := f.Settings
	settings := api.Apply(&edit.Edit, edit.FeedSettings, before)
	// A request may leave out the settings that cannot change.
	settings.Log = cmp.Or(settings.Log, before.Log)
	settings.To = cmp.Or(settings.To, before.To)
	settings.From = cmp.Or(settings.From, before.From)
	if !slices.Contains(edit.Given, "until") {
		settings.Until = before.Until
	}
	settings = settings.WithDefaults()

	rules, err := compileFeed(settings, b.Limits)
	if err != nil {
		return err
	}
	sameUntil := (settings.Until == nil) == (before.Until == nil) &&
		(settings.Until == nil || *settings.Until == *before.Until)
	if settings.Log != before.Log || settings.To != before.To || *settings.From != *before.From || !sameUntil {
		return core.Errorf(core.Conflict, `"log", "to", "from" and "until" of feed %q were fixed when it was made; `+
			`delete it and make it again, or make another`, f.Name)
	}
	storable, err := b.feeds.Check(settings)
	if err != nil {
		return err
	}
	if err := b.requireFeedFormat(tx, f.Name, settings); err != nil {
		return err
	}

	f.Settings = settings
	f.progress.Failure = ""
	b.feeds.Put(tx, f.Definition, storable, f)
	f.saveProgress(tx)
	b.restartWorker(f, rules)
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
		return core.Errorf(core.Invalid,
			"this would close a cycle of feeds (%s); delete one of the others first", strings.Join(path, " -> "))
	}
	return nil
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
	stats := api.FeedStats{
		State:  api.FeedRunning,
		Lag:    f.log.Lag(f.progress.Progress),
		Passed: f.progress.Passed,
		Moved:  f.progress.Moved,
	}
	// The log may have deleted messages that the feed has not moved. A paused feed has no worker to notice that.
	truncatedErr := f.log.CheckIntact(f.progress.Progress)
	switch {
	case f.progress.Failure != "":
		stats.State = api.FeedFailed
		stats.Error = new(f.progress.Failure)
	case truncatedErr != nil:
		stats.State = api.FeedFailed
		stats.Error = new(truncatedErr.Error())
	case f.progress.Until != nil && stats.Lag == 0:
		stats.State = api.FeedDone
	case f.waiting != "":
		stats.Waiting = new(f.waiting)
	}
	identity := api.Identity{Name: f.Name, Created: core.Time(f.Created)}
	return api.Feed{Identity: identity, FeedSettings: f.Settings, Stats: stats}
}
