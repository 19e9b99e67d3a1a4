// Package monitor watches the logs and queues. It samples their counts every [Step], keeps the last 15 minutes in
// memory, and serves rates (activity.go), histories and Prometheus metrics (metrics.go, scrape.go).
// Start at [Monitor.Sample]. Steps are numbered from the monitor's start.
package monitor

import (
	"sync"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/bridge"
)

// Step is the time between two samples.
const Step = 2 * time.Second

const (
	historySteps = int32(15 * time.Minute / Step)
	// A current rate is the average of the last rateSteps samples, and a trend shows the last trendSteps.
	rateSteps  = 3
	trendSteps = 30
)

// Monitor keeps the recent history of one bridge's logs and queues.
type Monitor struct {
	bridge *bridge.Bridge

	// sampling admits one Sample at a time.
	sampling sync.Mutex
	// mu guards the rest.
	mu sync.Mutex
	// began and sampled are the uptimes of the first and the last sample. step is the number of the last, or -1, and
	// end is its wall time.
	began, sampled time.Duration
	step           int32
	end            time.Time
	kinds          map[string]*kindHistory
}

// Start takes the first sample, and has the store take the others until it closes.
func Start(b *bridge.Bridge) (*Monitor, error) {
	m := &Monitor{bridge: b, began: b.Store.Clock().Uptime(), step: -1, kinds: map[string]*kindHistory{}}
	for _, kind := range []string{api.KindLogs, api.KindQueues} {
		m.kinds[kind] = &kindHistory{byID: map[store.ResourceID]*series{}}
	}
	err := m.Sample()
	b.Store.Schedule(m.began+Step, nil, func() (time.Duration, error) {
		elapsed := b.Store.Clock().Uptime() - m.began
		next := m.began + elapsed/Step*Step + Step
		return next, m.Sample()
	})
	return m, err
}

// Sample records the current counts, unless this step has been sampled already.
func (m *Monitor) Sample() error {
	m.sampling.Lock()
	defer m.sampling.Unlock()
	clock := m.bridge.Store.Clock()
	now := clock.Uptime()
	step := int32((now - m.began) / Step)
	if step == m.step {
		return nil
	}
	logs, queues, err := m.readChanged()
	if err != nil {
		return err
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	// The first sample only finds where the counts stand.
	perSecond := 0.0
	if m.step >= 0 {
		perSecond = 1 / max(now-m.sampled, Step/2).Seconds()
	}
	m.kinds[api.KindLogs].record(logs, m.step+1, step, perSecond)
	m.kinds[api.KindQueues].record(queues, m.step+1, step, perSecond)
	m.sampled = now
	m.step = step
	m.end = clock.Wall().UTC()
	return nil
}

// History returns the history of one log or queue, or the sum over all that the caller may view.
func (m *Monitor) History(request *api.HistoryRequest) (*api.History, error) {
	ids, err := m.resourcesOf(request)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	k := m.kinds[request.Kind]
	rows := make([]values, min(m.step+1, historySteps))
	if request.Name == "" && request.Within == nil {
		k.sum.addTo(rows, m.step)
	}
	for _, id := range ids {
		k.byID[id].addTo(rows, m.step)
	}
	return &api.History{
		End: m.end, StepMS: Step.Milliseconds(), In: columnOf(rows, columnIn), Out: columnOf(rows, columnOut),
		Backlog: columnOf(rows, columnBacklog), Bytes: columnOf(rows, columnBytes), Ready: columnOf(rows, columnReady),
		Leased: columnOf(rows, columnLeased), Delayed: columnOf(rows, columnDelayed), Dead: columnOf(rows, columnDead),
	}, nil
}

// resourcesOf returns the resources whose series add up to a history. It returns none for the sum of all, which has a
// series of its own.
func (m *Monitor) resourcesOf(request *api.HistoryRequest) (ids []store.ResourceID, err error) {
	if err := checkKind(request.Kind); err != nil {
		return nil, err
	}
	switch {
	case request.Name != "":
		id, err := m.find(request.Kind, request.Name)
		return []store.ResourceID{id}, err
	case request.Within != nil:
		readings, err := m.readAll(request.Kind)
		for _, r := range readings {
			if request.Within(r.name) {
				ids = append(ids, r.id)
			}
		}
		return ids, err
	}
	return nil, nil
}

func checkKind(kind string) error {
	if kind == "" {
		return core.Errorf(core.Invalid, `"kind" is missing; give %q or %q`, api.KindLogs, api.KindQueues)
	}
	return core.OneOf("kind", kind, api.KindLogs, api.KindQueues)
}
