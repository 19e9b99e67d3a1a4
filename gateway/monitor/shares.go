package monitor

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// reportShareLag reports how far behind the share group of a queue is, if it has one. The queue's own counts cannot
// tell that the group has stopped, since what nobody has fetched stays in the log.
func (m *Monitor) reportShareLag(s *Scrape, q api.Queue) error {
	log, _, group, isFollower := core.SplitFollowerName(q.Name)
	if !isFollower {
		return nil
	}
	lag := q.Stats.Ready + q.Stats.Leased
	_, err := m.bridge.Store.Inspect(func(*store.Tx) error {
		if f := m.bridge.Followers.Find(q.Name); f != nil {
			lag += f.Unread()
		}
		return nil
	})
	s.Gauge("share_group_lag", "Offsets that the share group has yet to accept or give up.",
		float64(lag), "log", log, "group", group)
	return err
}
