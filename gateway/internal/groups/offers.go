package groups

import (
	"time"

	"github.com/tandem-mq/tandem/core/store"
)

// offers has the member ids that were handed out and have not been used yet. A client takes its id before it joins, so
// that a join that it has to repeat leaves no second member behind. One whose offer is gone asks for another.
type offers struct {
	expiry map[offer]time.Duration
	due    store.Deadlines[offer, time.Duration]
}

type offer struct{ group, id string }

func (all *offers) add(o offer, expiry time.Duration) {
	if all.expiry == nil {
		all.expiry = map[offer]time.Duration{}
	}
	if len(all.expiry) >= maxOffers {
		first, _, _ := all.due.First()
		all.remove(first)
	}
	all.expiry[o] = expiry
	all.due.Set(o, expiry)
}

func (all *offers) has(o offer, now time.Duration) bool { return now < all.expiry[o] }

func (all *offers) remove(o offer) {
	delete(all.expiry, o)
	all.due.Remove(o)
}

// expire only frees memory, so it need not be called on time.
func (all *offers) expire(now time.Duration) {
	for _, o := range all.due.Due(now, maxOffers) {
		all.remove(o)
	}
}
