package monitor

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// row is one log or queue in a listing of activity.
type row struct {
	api.Activity
	id store.ResourceID
}

// sortKeys gives each sortable field as a number. Names break ties.
func sortKeys() map[string]func(*row) float64 {
	return map[string]func(*row) float64{
		"name":       nil,
		"in":         func(r *row) float64 { return r.In },
		"out":        func(r *row) float64 { return r.Out },
		"backlog":    func(r *row) float64 { return float64(r.Backlog) },
		"messages":   func(r *row) float64 { return float64(r.Messages) },
		"bytes":      func(r *row) float64 { return float64(r.Bytes) },
		"ready":      func(r *row) float64 { return float64(r.Ready) },
		"leased":     func(r *row) float64 { return float64(r.Leased) },
		"delayed":    func(r *row) float64 { return float64(r.Delayed) },
		"dead":       func(r *row) float64 { return float64(r.Dead) },
		"groups":     func(r *row) float64 { return float64(r.Groups) },
		"partitions": func(r *row) float64 { return float64(r.Partitions) },
		"consumers":  func(r *row) float64 { return float64(r.Consumers) },
		// By age, so that descending puts the longest wait first and the empty queues last.
		"oldest": func(r *row) float64 {
			if r.Oldest == nil {
				return math.Inf(-1)
			}
			return -float64(r.Oldest.UnixMilli())
		},
	}
}

// Activity lists logs or queues with their counts as of now and their recent rates.
func (m *Monitor) Activity(request *api.ActivityRequest) (*api.ActivityPage, error) {
	keys := sortKeys()
	field := cmp.Or(request.Sort, "name")
	sortErr := core.OneOf("sort", field, slices.Sorted(maps.Keys(keys))...)
	if err := cmp.Or(checkKind(request.Kind), sortErr); err != nil {
		return nil, err
	}
	readings, err := m.readAll(request.Kind)
	if err != nil {
		return nil, err
	}

	page, rows := m.buildRows(request, readings)
	// Details are costly, so they are read only for the page's rows unless the order depends on them.
	sortsByDetail := field == "consumers" || field == "oldest"
	if sortsByDetail {
		err = m.addDetails(request.Kind, rows)
	}

	sortRows(rows, keys[field], request.Desc)
	rows = rows[min(request.Skip, len(rows)):]
	rows = rows[:min(len(rows), api.PageSize(request.Max))]
	if !sortsByDetail {
		err = m.addDetails(request.Kind, rows)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range rows {
		trend := make([]values, trendSteps)
		m.kinds[request.Kind].byID[r.id].addTo(trend, m.step)
		r.Trend = columnOf(trend, columnIn)
		page.Items = append(page.Items, r.Activity)
	}
	return page, err
}

// buildRows sums up what the caller may view, and returns the rows that the search keeps.
func (m *Monitor) buildRows(request *api.ActivityRequest, readings []reading) (page *api.ActivityPage, rows []*row) {
	m.mu.Lock()
	defer m.mu.Unlock()
	page = &api.ActivityPage{Items: []api.Activity{}, Sums: api.Activity{Trend: []float32{}}}
	search := strings.ToLower(request.Search)

	for _, found := range readings {
		if !request.Shows(found.name) {
			continue
		}
		activity := api.Activity{Name: found.name, Counts: found.Counts, Consumers: found.members}
		r := &row{id: found.id, Activity: activity}
		var recent [rateSteps]values
		m.kinds[request.Kind].byID[found.id].addTo(recent[:], m.step)
		for _, v := range recent {
			r.In += float64(v[columnIn])
			r.Out += float64(v[columnOut])
		}
		// The very first sample has no rate.
		samples := float64(min(max(m.step, 1), rateSteps))
		r.In = hundredths(r.In / samples)
		r.Out = hundredths(r.Out / samples)

		page.Total++
		page.Sums.In = hundredths(page.Sums.In + r.In)
		page.Sums.Out = hundredths(page.Sums.Out + r.Out)
		addCounts(&page.Sums.Counts, r.Counts, 1)
		if strings.Contains(strings.ToLower(r.Name), search) {
			rows = append(rows, r)
		}
	}
	page.Matched = len(rows)
	return page, rows
}

func hundredths(rate float64) float64 { return math.Round(rate*100) / 100 }

func addCounts(sum *api.Counts, c api.Counts, sign int64) {
	sum.Backlog += sign * c.Backlog
	sum.Messages += sign * c.Messages
	sum.Bytes += sign * c.Bytes
	sum.Ready += sign * c.Ready
	sum.Leased += sign * c.Leased
	sum.Delayed += sign * c.Delayed
	sum.Dead += sign * c.Dead
	sum.Groups += sign * c.Groups
	sum.Partitions += sign * c.Partitions
}

// sortRows sorts rows that are already in name order, which thus breaks ties. A nil key sorts by name.
func sortRows(rows []*row, key func(*row) float64, descending bool) {
	switch {
	case key != nil && descending:
		slices.SortStableFunc(rows, func(a, b *row) int { return cmp.Compare(key(b), key(a)) })
	case key != nil:
		slices.SortStableFunc(rows, func(a, b *row) int { return cmp.Compare(key(a), key(b)) })
	case descending:
		slices.Reverse(rows)
	}
}

// addDetails fills in the fields that need a queue's full description. Logs have none.
func (m *Monitor) addDetails(kind string, rows []*row) error {
	if kind != api.KindQueues {
		return nil
	}
	byName := make(map[string]*row, len(rows))
	for _, r := range rows {
		byName[r.Name] = r
	}
	return m.describe(slices.Collect(maps.Keys(byName)), func(q api.Queue) {
		r := byName[q.Name]
		r.Consumers = q.Stats.Consumers
		r.Oldest = q.Stats.Oldest
		r.Paused = *q.Paused
	})
}
