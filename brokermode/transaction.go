package brokermode

import (
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/remedy"
)

// Draft is what a transaction's operations would do to the queues, as far as they have been checked. Nothing is
// applied until all are, so each one is checked against the draft. The zero Draft is empty.
type Draft struct {
	// used has the receipts that are settled, since each may be used only once.
	used map[api.Receipt]struct{}
	// changes has by how much each queue with a limit grows or shrinks.
	changes map[*Queue]tally
}

func (d *Draft) change(q *Queue) tally {
	if d == nil {
		return tally{}
	}
	return d.changes[q]
}

func (d *Draft) add(q *Queue, amount tally, sign int64) {
	if d == nil {
		return
	}
	if d.changes == nil {
		d.changes = map[*Queue]tally{}
	}
	d.changes[q] = d.changes[q].plus(amount, sign)
}

// Settlement is an ack or a nack within a transaction.
type Settlement struct {
	engine   *Engine
	request  *api.NackRequest
	isAck    bool
	selector selector
	action   settleAction
}

// NewSettlement makes an ack or a nack for a transaction, and checks all that it can without the write lock.
func (e *Engine) NewSettlement(request *api.NackRequest, isAck bool) (s *Settlement, err error) {
	s = &Settlement{engine: e, request: request, isAck: isAck, action: ack}
	s.selector, err = parseSelector(request.Name)
	if err == nil && !isAck {
		s.action, err = nack(request)
	}
	return s, err
}

// Check refuses the settlement unless every receipt is valid. It then cannot fail until the write lock is released.
func (s *Settlement) Check(tx *store.Tx, draft *Draft) error {
	if _, err := s.engine.checkAckRequest(&s.request.AckRequest); err != nil {
		return err
	}
	if draft.used == nil {
		draft.used = make(map[api.Receipt]struct{}, len(s.request.Receipts))
	}

	var stale []api.Receipt
	for _, r := range s.request.Receipts {
		q, p := s.engine.parcelOfReceipt(tx, s.selector, r)
		if _, used := draft.used[r]; used || p == nil {
			s.engine.renewForStale(tx, s.selector, r)
			stale = append(stale, r)
			continue
		}
		if p.state == pinned {
			return q.errPinned()
		}
		draft.used[r] = struct{}{}
		// A message that is acked or dead-lettered makes room for the transaction's publishes.
		ends := s.isAck || s.request.Dead || !s.request.Release && q.isOutOfAttempts(p)
		if ends && q.isLimited() {
			at, _ := p.find(r.Seq)
			draft.add(q, tally{1, int64(p.messages[at].size)}, -1)
		}
	}
	if stale != nil {
		return errStale(stale)
	}
	return nil
}

// Apply settles the messages of a checked settlement and returns their number. It must come before the
// transaction's publishes, which may make room by dropping a message whose lease has expired.
func (s *Settlement) Apply(tx *store.Tx) int {
	return s.engine.settle(tx, s.selector, s.request.Receipts, s.action).Done
}

// Pin holds the messages of a checked settlement for a prepared transaction. Their leases do not expire until
// Unpin.
func (s *Settlement) Pin(tx *store.Tx) {
	s.engine.settle(tx, s.selector, s.request.Receipts, func(tx *store.Tx, q *Queue, p *parcel) {
		q.attach(tx, p, pinned)
	})
	s.Restore()
}

// Restore is Pin after a restart, when the messages are pinned already.
func (s *Settlement) Restore() { s.engine.pinnedReceipts += len(s.request.Receipts) }

// Unpin gives the messages fresh leases. Their receipts stay valid.
func (s *Settlement) Unpin(tx *store.Tx) {
	s.engine.pinnedReceipts -= len(s.request.Receipts)
	s.engine.settleWhere(tx, s.selector, s.request.Receipts, true, func(tx *store.Tx, q *Queue, p *parcel) {
		p.until = tx.Uptime() + p.lease
		q.attach(tx, p, leased)
	})
}

// Pin keeps the queue from deletion, and reserves room in it, for the publish of a prepared transaction. sign is 1
// for that, and -1 to undo it.
func (e *Enqueue) Pin(sign int) {
	q := e.Queue
	q.pins += sign
	q.reserved = q.reserved.plus(e.amount(), int64(sign))
	q.signalRoom()
}

// CheckUnpinned refuses to delete a queue that a prepared transaction needs.
func (q *Queue) CheckUnpinned() error {
	if q.pins > 0 || q.tallies[pinned].messages > 0 {
		return q.errPinned()
	}
	return nil
}

func (q *Queue) errPinned() error {
	return core.Errorf(core.Conflict, "a prepared transaction holds messages or room in queue %q "+
		"that this would disturb; commit it or roll it back first", q.Name).Suggest(remedy.ListPrepared{})
}
