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
	keys, field := sortKeys(), cmp.Or(request.Sort, "name")
	if err := cmp.Or(checkKind(request.Kind), core.OneOf("sort", field, slices.Sorted(maps.Keys(keys))...)); err != nil {
		return nil, err
	}
	readings, err := m.survey(request.Kind)
	if err != nil {
		return nil, err
	}
	page, rows := m.tabulate(request, readings)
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

// tabulate sums up what the caller may view, and returns the rows that the search keeps.
func (m *Monitor) tabulate(request *api.ActivityRequest, readings []reading) (page *api.ActivityPage, rows []*row) {
	m.mu.Lock()
	defer m.mu.Unlock()
	page = &api.ActivityPage{Items: []api.Activity{}, Sums: api.Activity{Trend: []float32{}}}
	search := strings.ToLower(request.Search)
	for _, found := range readings {
		if !request.Shows(found.name) {
			continue
		}
		r := &row{id: found.id, Activity: api.Activity{Name: found.name, Counts: found.Counts, Consumers: found.members}}
		var recent [rateSteps]values
		m.kinds[request.Kind].byID[found.id].addTo(recent[:], m.step)
		for _, v := range recent {
			r.In, r.Out = r.In+float64(v[columnIn]), r.Out+float64(v[columnOut])
		}
		// The very first sample has no rate.
		samples := float64(min(max(m.step, 1), rateSteps))
		r.In, r.Out = hundredths(r.In/samples), hundredths(r.Out/samples)
		page.Total, page.Sums.In, page.Sums.Out = page.Total+1, hundredths(page.Sums.In+r.In), hundredths(page.Sums.Out+r.Out)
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

// sortRows takes rows that are in the order of their names.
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
		r.Consumers, r.Oldest, r.Paused = q.Stats.Consumers, q.Stats.Oldest, *q.Paused
	})
}
