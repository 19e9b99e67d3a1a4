package monitor

import (
	"cmp"
	"errors"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// seriesLimit limits how many resources of a kind get Prometheus series of their own. The first by name do, which keeps
// the choice steady between scrapes. Temporary resources get none, since each would leave a new label value behind.
type seriesLimit struct {
	kind          string
	room, omitted int
}

func (l *seriesLimit) admits(temporary bool) bool {
	if temporary || l.room == 0 {
		l.omitted++
		return false
	}
	l.room--
	return true
}

func (l *seriesLimit) report(s *Scrape) {
	s.Gauge("metrics_omitted",
		"Things that have no series of their own: temporary ones, and those past --metrics-names.",
		float64(l.omitted), "kind", l.kind)
}

// ScrapeRequest says how many logs, groups, queues, exchanges and feeds each get series of their own.
type ScrapeRequest struct{ Names int }

// Scrape reads the metrics of all that is stored.
func (m *Monitor) Scrape(request *ScrapeRequest) (*Scrape, error) {
	s := &Scrape{}
	err := errors.Join(
		m.reportLogs(s, request.Names),
		m.reportQueues(s, request.Names),
		m.reportRouting(s, request.Names),
		m.reportPrepared(s),
		m.reportProducers(s),
	)
	return s, err
}

func (m *Monitor) reportLogs(s *Scrape, names int) error {
	readings, err := m.readAll(api.KindLogs)
	logs := seriesLimit{kind: "logs", room: names}
	groups := seriesLimit{kind: "groups", room: names}
	var sum api.Counts
	for _, r := range readings {
		addCounts(&sum, r.Counts, 1)
		if !logs.admits(r.temporary) {
			groups.omitted += int(r.Groups)
			continue
		}
		s.Counter("log_published_total", "Messages appended to the log.", r.flow.In, "log", r.name)
		s.Counter("log_read_total", "Messages read from the log since the server started.", r.flow.Out, "log", r.name)
		s.Gauge("log_messages", "Messages that the log holds.", float64(r.Messages), "log", r.name)
		s.Gauge("log_bytes", "Their size.", float64(r.Bytes), "log", r.name)
		if r.Groups > 0 {
			err = cmp.Or(err, m.reportGroups(s, r.name, &groups))
		}
	}

	s.Gauge("logs", "Logs that exist.", float64(len(readings)))
	s.Gauge("logs_bytes", "The size of all logs together.", float64(sum.Bytes))
	s.Gauge("logs_lag", "The lag of all groups together.", float64(sum.Backlog))
	logs.report(s)
	groups.report(s)
	return err
}

func (m *Monitor) reportGroups(s *Scrape, log string, groups *seriesLimit) error {
	lags := map[string]int64{}
	_, err := m.bridge.Store.Inspect(func(*store.Tx) error {
		if l, err := m.bridge.Logs.Find(log); err == nil {
			for group, lag := range l.Lags {
				if groups.admits(false) {
					lags[group] = lag
				}
			}
		}
		return nil
	})
	for group, lag := range lags {
		s.Gauge("group_lag", "Offsets that the group has yet to commit.", float64(lag), "log", log, "group", group)
	}
	return err
}

func (m *Monitor) reportQueues(s *Scrape, names int) error {
	readings, err := m.readAll(api.KindQueues)
	queues := seriesLimit{kind: "queues", room: names}
	var sum api.Counts
	var named []string
	for _, r := range readings {
		addCounts(&sum, r.Counts, 1)
		if queues.admits(r.temporary) {
			named = append(named, r.name)
		}
	}

	var described []api.Queue
	err = cmp.Or(err, m.describe(named, func(q api.Queue) { described = append(described, q) }))
	now := m.bridge.Store.Clock().Wall()
	for _, q := range described {
		reportQueue(s, q, now)
		err = cmp.Or(err, m.reportShareLag(s, q))
	}

	for state, count := range byState(sum.Ready, sum.Leased, sum.Delayed, sum.Dead) {
		s.Gauge("queues_messages", "Messages in all queues together, by state.", float64(count), "state", string(state))
	}
	s.Gauge("queues", "Queues that exist.", float64(len(readings)))
	queues.report(s)
	return err
}

func reportQueue(s *Scrape, q api.Queue, now time.Time) {
	stats := q.Stats
	var oldest time.Duration
	if stats.Oldest != nil {
		oldest = max(0, now.Sub(*stats.Oldest))
	}

	for state, count := range byState(stats.Ready, stats.Leased, stats.Delayed, stats.Dead) {
		s.Gauge("queue_messages", "Messages in the queue, by state.",
			float64(count), "queue", q.Name, "state", string(state))
	}
	s.Counter("queue_published_total", "Messages published to the queue.", stats.Published, "queue", q.Name)
	s.Counter("queue_acked_total", "Messages acked in the queue.", stats.Acked, "queue", q.Name)
	s.Counter("queue_dropped_total", "Messages that on_expiry, dead_ttl or overflow removed.",
		stats.Dropped, "queue", q.Name)
	s.Gauge("queue_bytes", "The size of the queue's messages that are not dead.", float64(stats.Bytes), "queue", q.Name)
	s.Gauge("queue_consumers", "The queue's consumers.", float64(stats.Consumers), "queue", q.Name)
	s.Gauge("queue_oldest_seconds", "The age of the longest-waiting ready message, or 0.",
		oldest.Seconds(), "queue", q.Name)
}

func byState(ready, leased, delayed, dead int64) map[api.State]int64 {
	return map[api.State]int64{api.Ready: ready, api.Leased: leased, api.Delayed: delayed, api.Dead: dead}
}

// everyPage calls use for each item of a paged list. page runs under the write lock, and use outside it.
func everyPage[T any](m *Monitor, page func(*store.Tx, api.ListRequest) (*api.List[T], error), use func(T)) error {
	request := api.ListRequest{Max: core.MaxListItems / 4}
	for {
		var list *api.List[T]
		_, err := m.bridge.Store.Inspect(func(tx *store.Tx) (err error) {
			list, err = page(tx, request)
			return err
		})
		if err != nil {
			return err
		}
		for _, item := range list.Items {
			use(item)
		}
		if list.Next == nil {
			return nil
		}
		request.After = *list.Next
	}
}

func (m *Monitor) reportRouting(s *Scrape, names int) error {
	exchanges := seriesLimit{kind: "exchanges", room: names}
	listExchanges := func(_ *store.Tx, page api.ListRequest) (*api.List[api.Exchange], error) {
		return m.bridge.Router.List(&page), nil
	}
	exchangesErr := everyPage(m, listExchanges, func(x api.Exchange) {
		if exchanges.admits(x.IdleTimeout != nil) {
			s.Counter("exchange_published_total", "Messages that came to the exchange since the server started.",
				x.Stats.Published, "exchange", x.Name)
			s.Counter("exchange_unrouted_total", "Those of them that no binding took.",
				x.Stats.Unrouted, "exchange", x.Name)
		}
	})

	feeds := seriesLimit{kind: "feeds", room: names}
	failed := 0
	listFeeds := func(tx *store.Tx, page api.ListRequest) (*api.List[api.Feed], error) {
		return m.bridge.ListFeeds(tx, &page)
	}
	feedsErr := everyPage(m, listFeeds, func(f api.Feed) {
		if f.Stats.State == api.FeedFailed {
			failed++
		}
		if feeds.admits(f.Until != nil) {
			s.Gauge("feed_lag", "Offsets that the feed has yet to look at.", float64(f.Stats.Lag), "feed", f.Name)
			s.Counter("feed_moved_total", "Messages that the feed has stored.", f.Stats.Moved, "feed", f.Name)
		}
	})

	s.Gauge("feeds_failed", "Feeds that have stopped on a failure.", float64(failed))
	exchanges.report(s)
	feeds.report(s)
	return errors.Join(exchangesErr, feedsErr)
}

func (m *Monitor) reportPrepared(s *Scrape) error {
	count := 0
	var oldest api.Duration
	list := func(tx *store.Tx, page api.ListRequest) (*api.List[api.Transaction], error) {
		return m.bridge.ListTransactions(tx, &api.TransactionListRequest{ListRequest: page})
	}
	err := everyPage(m, list, func(t api.Transaction) {
		count++
		oldest = max(oldest, *t.Age)
	})
	s.Gauge("prepared_transactions", "Transactions that wait for a commit or a rollback.", float64(count))
	s.Gauge("prepared_oldest_seconds", "The age of the oldest of them, or 0.", time.Duration(oldest).Seconds())
	return err
}
