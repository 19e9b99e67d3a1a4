package brokermode

import "github.com/tandem-mq/tandem/core/api"

// noteCapture records a change to an exchange that captures subjects, or did before. To capture a subject is to
// take in what is published to it over NATS; the gateway does that, and follows these changes.
func (r *Router) noteCapture(exchange string, before, after []string) {
	if len(before)+len(after) == 0 {
		return
	}
	if r.changedCaptures == nil {
		r.changedCaptures = map[string]struct{}{}
	}
	r.changedCaptures[exchange] = struct{}{}
}

// TakeChangedCaptures returns the settings of the exchanges that capture subjects, or did, and have changed since
// the last call. Those of a deleted exchange are empty. Call it under the write lock.
func (r *Router) TakeChangedCaptures() map[string]api.ExchangeSettings {
	changed := make(map[string]api.ExchangeSettings, len(r.changedCaptures))
	for name := range r.changedCaptures {
		changed[name] = api.ExchangeSettings{}
		if x := r.findUnlocked(name); x != nil {
			changed[name] = x.Settings
		}
	}
	r.changedCaptures = nil
	return changed
}
