package routing

import "github.com/tandem-mq/tandem/core/api"

func (r *Router) noteCapture(exchange string, before, after []string) {
	if len(before)+len(after) == 0 {
		return
	}
	if r.changedCaptures == nil {
		r.changedCaptures = map[string]struct{}{}
	}
	r.changedCaptures[exchange] = struct{}{}
}

// TakeChangedCaptures returns the settings of the exchanges that capture subjects, or did, and have changed since the last call.
// Those of a deleted exchange are empty. Call it under the write lock.
func (r *Router) TakeChangedCaptures() map[string]api.ExchangeSettings {
	changed := make(map[string]api.ExchangeSettings, len(r.changedCaptures))
	for name := range r.changedCaptures {
		changed[name] = api.ExchangeSettings{}
		if x := r.peek(name); x != nil {
			changed[name] = x.Settings
		}
	}
	r.changedCaptures = nil
	return changed
}
