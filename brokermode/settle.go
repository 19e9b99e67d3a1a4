package brokermode

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// settleAction attaches or discards a detached parcel whose receipts were presented.
type settleAction func(tx *store.Tx, q *Queue, p *parcel)

// Ack removes messages for good.
func (e *Engine) Ack(tx *store.Tx, request *api.AckRequest) (*api.Settled, error) {
	return e.settleRequest(tx, request, ack)
}

func ack(tx *store.Tx, q *Queue, p *parcel) { q.discard(tx, p, acked) }

// Nack has messages delivered again, at once or after a delay, or dead-letters them.
func (e *Engine) Nack(tx *store.Tx, request *api.NackRequest) (*api.Settled, error) {
	action, err := nack(request)
	if err != nil {
		return nil, err
	}
	return e.settleRequest(tx, &request.AckRequest, action)
}

// nack checks a request, and returns the action that it asks for.
func nack(request *api.NackRequest) (settleAction, error) {
	switch {
	case request.Dead && request.Release, request.Delay != nil && (request.Dead || request.Release):
		return nil, core.Errorf(core.Invalid, `"delay", "dead" and "release" exclude each other; give one of them`)
	case request.Release:
		return release, nil
	}
	detail := core.Shorten(request.Reason, core.MaxReasonBytes)
	return func(tx *store.Tx, q *Queue, p *parcel) {
		delay := q.backoff(p.attempts)
		if request.Delay != nil {
			delay = time.Duration(*request.Delay)
		}
		switch {
		case request.Dead:
			q.deadLetter(tx, p, reasonRejected, detail)
		case q.isOutOfAttempts(p):
			q.deadLetter(tx, p, reasonAttempts, detail)
		case delay == 0:
			q.attach(tx, p, ready)
		default:
			p.at = tx.Now() + int64(delay)
			q.attach(tx, p, delayed)
		}
	}, nil
}

// release is the nack that does not spend an attempt.
func release(tx *store.Tx, q *Queue, p *parcel) {
	p.attempts--
	q.attach(tx, p, ready)
}

// backoff is the delay before a retry. It doubles with each attempt, with a jitter of up to a fifth, and stays
// within the queue's bounds.
func (q *Queue) backoff(attempts int) time.Duration {
	shortest, longest := time.Duration(*q.Settings.Backoff.Min), time.Duration(*q.Settings.Backoff.Max)
	pause := shortest
	for ; attempts > 1 && 0 < pause && pause < longest; attempts-- {
		pause = min(2*pause, longest)
	}
	low, high := max(shortest, pause-pause/5), min(longest, pause+pause/5)
	return low + rand.N(high-low+1)
}

// Extend starts leases afresh, even expired ones whose messages have not been delivered again.
func (e *Engine) Extend(tx *store.Tx, request *api.ExtendRequest) (*api.Settled, error) {
	return e.settleRequest(tx, &request.AckRequest, extend(request.Lease))
}

// extend returns the action that starts a lease of that length, or for 0 of the length that it had.
func extend(lease api.Duration) settleAction {
	return func(tx *store.Tx, q *Queue, p *parcel) {
		p.lease = cmp.Or(time.Duration(lease), p.lease)
		p.until = tx.Uptime() + p.lease
		q.attach(tx, p, leased)
	}
}

// settleRequest checks an ack, a nack or an extend, and applies its action. It fails if all its receipts are stale.
func (e *Engine) settleRequest(tx *store.Tx, request *api.AckRequest, action settleAction) (*api.Settled, error) {
	s, err := e.checkAckRequest(request)
	if err != nil {
		return nil, err
	}
	if e.pinnedReceipts > 0 {
		for _, r := range request.Receipts {
			q, p := e.parcelOfReceipt(tx, s, r)
			if p != nil && p.state == pinned {
				return nil, q.errPinned()
			}
		}
	}

	settled := e.settle(tx, s, request.Receipts, action)
	if settled.Done == 0 && len(settled.Stale) > 0 {
		return nil, errStale(settled.Stale)
	}
	return &settled, nil
}

func (e *Engine) checkAckRequest(request *api.AckRequest) (selector, error) {
	s, err := parseSelector(request.Name)
	if err != nil {
		return s, err
	}
	if _, err := e.named(s); err != nil {
		return s, err
	}
	if request.Receipts == nil {
		return s, core.Errorf(core.Invalid,
			`"receipts" is missing; send the "receipt" of each message, as in {"receipts":["..."]}`)
	}
	return s, nil
}

func errStale(stale []api.Receipt) error {
	return core.Errorf(core.StaleReceipt, "the receipt no longer holds: "+
		"its message was acked, nacked, delivered again or is dead, or belongs to another queue; "+
		"if leases run out during the work, extend them or ask for longer ones").With("stale", stale)
}

// settle passes the messages whose receipts are valid to the action, a parcel at a time.
func (e *Engine) settle(tx *store.Tx, s selector, receipts []api.Receipt, action settleAction) api.Settled {
	return e.settleWhere(tx, s, receipts, false, action)
}

// settleWhere settles only pinned messages, or only the others. The remaining receipts count as stale.
func (e *Engine) settleWhere(
	tx *store.Tx, s selector, receipts []api.Receipt, arePinned bool, action settleAction,
) api.Settled {
	settled := api.Settled{Stale: []api.Receipt{}}
	// Receipts mostly come in the order of delivery, so neighbours are settled together.
	for len(receipts) > 0 {
		q, p := e.parcelOfReceipt(tx, s, receipts[0])
		if p == nil || arePinned != (p.state == pinned) {
			e.renewForStale(tx, s, receipts[0])
			settled.Stale = append(settled.Stale, receipts[0])
			receipts = receipts[1:]
			continue
		}

		count := 0
		for count < len(receipts) {
			marked := p.mark(q, receipts[count], count)
			if !marked {
				break
			}
			count++
		}
		if p.holder != nil {
			p.holder.markSeen(tx)
		}
		part := q.detachMarked(tx, p, count)

		// The action may clear what these are read from.
		subscription := part.sent.to
		after := position{part.sent.ordinal, part.first()}
		action(tx, q, part)
		// An extend leaves its messages leased. It is no sign of progress, so it renews no others.
		isExtended := part.state == leased && len(part.messages) > 0
		if subscription != nil && !isExtended {
			subscription.renew(tx, after)
		}
		settled.Done += count
		receipts = receipts[count:]
	}
	e.saveIfBehind(tx)
	return settled
}

// parcelOfReceipt returns the parcel of a receipt's message, or nil if the receipt is stale. It first expires the
// lease if that is overdue.
func (e *Engine) parcelOfReceipt(tx *store.Tx, s selector, r api.Receipt) (*Queue, *parcel) {
	q := e.byID[store.ResourceID(r.Queue)]
	if q == nil || !s.covers(q) {
		return nil, nil
	}
	p := q.held[r.Seq]
	if p != nil && p.state == leased && p.until <= tx.Uptime() {
		q.reviewLease(tx, p)
		p = q.held[r.Seq]
	}
	if p == nil || p.deliveryCount != r.Delivery {
		return nil, nil
	}
	return q, p
}

// mark marks the receipt's message, and reports false if the parcel does not have it or it is marked already. guess
// is the index to try first. Without it, publishing, receiving and acking 500 messages takes 1.2 times the CPU.
func (p *parcel) mark(q *Queue, r api.Receipt, guess int) bool {
	if r.Queue != uint64(q.ID) || r.Delivery != p.deliveryCount {
		return false
	}
	at := guess
	found := guess < len(p.messages) && p.messages[guess].seq == r.Seq
	if !found {
		at, found = p.find(r.Seq)
	}
	if !found || p.messages[at].marked {
		return false
	}
	p.messages[at].marked = true
	return true
}
