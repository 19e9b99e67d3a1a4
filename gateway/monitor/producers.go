package monitor

import "github.com/tandem-mq/tandem/core/store"

func (m *Monitor) reportProducers(s *Scrape) error {
	_, err := m.bridge.Store.Inspect(func(tx *store.Tx) error {
		stats := m.bridge.Producers.Stats(tx)
		s.Gauge("transactional_ids", "Transactional ids of Kafka's producers.", float64(stats.IDs))
		s.Gauge("open_transactions", "Transactions of Kafka's producers that are open.", float64(stats.Open))
		s.Gauge("open_transactions_oldest_seconds", "The age of the oldest of them, or 0.", stats.Oldest.Seconds())
		return nil
	})
	return err
}
