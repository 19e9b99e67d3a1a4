package brokermode_test

import (
	"cmp"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core/api"
)

// modelMessage is all that the rules say about one message. Times are uptimes.
type modelMessage struct {
	seq, size        int64
	body, key        string
	priority, colour int
	state            api.State
	// blocked waits behind its key, and shows as ready.
	blocked  bool
	attempts int
	// receipt is zero unless it is valid.
	receipt api.Receipt
	holder  string
	reason  string
	// delivery is nil unless it is leased and has not been lost meanwhile.
	delivery       *modelDelivery
	lostWithOthers bool
	// sentTo is the subscription of its last delivery, if any, and sentAs its number among that one's.
	sentTo *modelSubscription
	sentAs int
	// repeated is set if that subscription may have had it before, and forgotten after a restart.
	repeated, forgotten bool

	due, ttl, expires, lease, until, died time.Duration
}

// modelDelivery is one lease of one message.
type modelDelivery struct {
	message *modelMessage
	lost    bool
	// These list the deliveries of its answer, and those that its worker has had since it last held none.
	answer, worker *[]*modelDelivery
}

func (m *modelMessage) deliver(answer, worker *[]*modelDelivery) {
	m.delivery = &modelDelivery{message: m, answer: answer, worker: worker}
	*answer, *worker = append(*answer, m.delivery), append(*worker, m.delivery)
}

func (d *modelDelivery) hasOthers() bool {
	return slices.ContainsFunc(slices.Concat(*d.answer, *d.worker), func(other *modelDelivery) bool {
		return other != d && (other.lost || other.message.state == api.Leased && other.message.delivery == other)
	})
}

// modelQueue is the rules of a queue, a message at a time and with no thought of cost.
type modelQueue struct {
	api.QueueSettings
	name string
	now  func() time.Duration
	// messages are in the order of their seqs.
	messages                          []*modelMessage
	published, acked, purged, dropped int64

	active       string
	presentUntil map[string]time.Duration
	workers      map[string]*[]*modelDelivery
}

// subscriber is the consumer name of a subscription, which is present until it closes.
const subscriber = "subscriber"

func (q *modelQueue) where(wanted func(*modelMessage) bool) []*modelMessage {
	return slices.DeleteFunc(slices.Clone(q.messages), func(m *modelMessage) bool { return !wanted(m) })
}

func (m *modelMessage) isAlive() bool   { return m.state != api.Dead }
func (m *modelMessage) isWaiting() bool { return m.state == api.Ready || m.state == api.Delayed }

func (q *modelQueue) remove(count *int64, gone ...*modelMessage) {
	for _, m := range gone {
		m.state = ""
	}
	*count += int64(len(gone))
	q.messages = q.where(func(m *modelMessage) bool { return m.state != "" })
}

func (q *modelQueue) deadLetter(m *modelMessage, reason string) {
	m.state = api.Dead
	m.blocked = false
	m.receipt = api.Receipt{}
	m.reason = reason
	m.died = q.now()
}

func (q *modelQueue) readyWhenDue(m *modelMessage) {
	m.state, m.blocked = api.Ready, false
	if m.due > q.now() {
		m.state = api.Delayed
	}
}

// admit starts the lives of new or redriven messages, in the order given.
func (q *modelQueue) admit(messages []*modelMessage) {
	led := q.ledKeys()
	for _, m := range messages {
		m.attempts = 0
		m.expires = m.due + m.ttl
		m.lostWithOthers = false
		if led[m.key] {
			m.state, m.blocked = api.Ready, true
		} else {
			q.readyWhenDue(m)
			led[m.key] = m.key != ""
		}
	}
}

func (q *modelQueue) ledKeys() map[string]bool {
	led := map[string]bool{}
	for _, m := range q.messages {
		led[m.key] = led[m.key] || m.key != "" && m.isAlive() && !m.blocked
	}
	return led
}

func (q *modelQueue) isOutOfAttempts(m *modelMessage) bool {
	return *q.MaxAttempts > 0 && m.attempts >= *q.MaxAttempts
}

func (q *modelQueue) expireLease(m *modelMessage) {
	if d := m.delivery; d != nil {
		d.lost, m.lostWithOthers = true, m.lostWithOthers || d.hasOthers()
	}
	m.state, m.delivery = api.Ready, nil
	if q.isOutOfAttempts(m) {
		q.deadLetter(m, "max_attempts")
	}
}

// catchUp does all that time asks for, and gives each key its next message.
func (q *modelQueue) catchUp() {
	now := q.now()
	var gone []*modelMessage
	for _, m := range q.messages {
		if m.state == api.Leased && m.until <= now {
			q.expireLease(m)
		}
		if m.state == api.Delayed && m.due <= now {
			m.state = api.Ready
		}
		hasExpired := m.isWaiting() && m.ttl != 0 && m.expires <= now
		if hasExpired && *q.OnExpiry == api.Drop ||
			m.state == api.Dead && q.DeadTTL != nil && m.died+time.Duration(*q.DeadTTL) <= now {
			gone = append(gone, m)
		} else if hasExpired {
			q.deadLetter(m, "expired")
		}
	}
	q.remove(&q.dropped, gone...)
	led := q.ledKeys()
	for _, m := range q.messages {
		if m.blocked && !led[m.key] {
			q.readyWhenDue(m)
			led[m.key] = true
		}
	}
	if !*q.Exclusive || !q.isPresent(q.active) {
		q.active = ""
	}
}

func sizeOf(messages []*modelMessage) (bytes int64) {
	for _, m := range messages {
		bytes += m.size
	}
	return bytes
}

func (q *modelQueue) allows(count int, bytes int64) bool {
	return (q.MaxMessages == nil || int64(count) <= *q.MaxMessages) &&
		(q.MaxBytes == nil || bytes <= int64(*q.MaxBytes))
}

func (q *modelQueue) hasRoomFor(more ...*modelMessage) bool {
	all := append(q.where((*modelMessage).isAlive), more...)
	return q.allows(len(all), sizeOf(all))
}

// deliverable is in the order of delivery. A colour of 0 takes any.
func (q *modelQueue) deliverable(consumer string, colour int) []*modelMessage {
	if *q.Paused || q.active != "" && q.active != consumer {
		return nil
	}
	ready := q.where(func(m *modelMessage) bool { return m.state == api.Ready && !m.blocked && m.has(colour) })
	slices.SortStableFunc(ready, func(a, b *modelMessage) int { return cmp.Compare(b.priority, a.priority) })
	return ready
}

func (q *modelQueue) needsSolo(m *modelMessage) bool {
	return m.lostWithOthers && *q.MaxAttempts > 0 && m.attempts+1 >= *q.MaxAttempts
}

// answer is what a consumer gets if it asks for most.
func (q *modelQueue) answer(consumer string, colour, most int) []*modelMessage {
	held, ready := q.heldBy(consumer), q.deliverable(consumer, colour)
	if len(held) == 1 && held[0].lostWithOthers && q.isOutOfAttempts(held[0]) {
		return nil
	}
	if solo := slices.IndexFunc(ready, q.needsSolo); solo == 0 && len(held) == 0 {
		ready = ready[:1]
	} else if solo >= 0 {
		ready = ready[:solo]
	}
	return ready[:max(0, min(most, len(ready)))]
}

// renew starts afresh the leases that a subscription got after its delivery with that number.
func (q *modelQueue) renew(s *modelSubscription, after int) {
	for _, m := range q.heldBy(subscriber) {
		if s != nil && m.sentTo == s && m.sentAs > after {
			m.until = q.now() + m.lease
		}
	}
}

func (m *modelMessage) has(colour int) bool { return colour == 0 || m.colour == colour }

func (q *modelQueue) heldBy(consumer string) []*modelMessage {
	return q.where(func(m *modelMessage) bool { return m.state == api.Leased && m.holder == consumer })
}

func (q *modelQueue) isPresent(consumer string) bool {
	return consumer == subscriber || q.now() < q.presentUntil[consumer] || len(q.heldBy(consumer)) > 0
}

func (q *modelQueue) see(consumer string) {
	q.presentUntil[consumer] = q.now() + time.Duration(*q.Lease)
	if *q.Exclusive && q.active == "" {
		q.active = consumer
	}
}

// restart starts each lease afresh. Only an exclusive queue's consumer is remembered.
func (q *modelQueue) restart(restored *[]*modelDelivery) {
	clear(q.presentUntil)
	if q.active == subscriber {
		q.active = "a subscriber from before the restart"
	} else if q.active != "" {
		q.see(q.active)
	}
	q.workers = map[string]*[]*modelDelivery{q.active: {}}
	for _, m := range q.messages {
		m.until, m.holder = q.now()+m.lease, q.active
		m.sentTo = nil
		m.repeated = false
		m.forgotten = true
		if m.state == api.Leased {
			m.deliver(restored, restored)
		}
	}
}

func (q *modelQueue) stats() api.QueueStats {
	count := func(state api.State) int64 {
		return int64(len(q.where(func(m *modelMessage) bool { return m.state == state })))
	}
	return api.QueueStats{
		Ready:     count(api.Ready),
		Leased:    count(api.Leased),
		Delayed:   count(api.Delayed),
		Dead:      count(api.Dead),
		Bytes:     sizeOf(q.where((*modelMessage).isAlive)),
		Published: q.published,
		Acked:     q.acked,
		Purged:    q.purged,
		Dropped:   q.dropped,
	}
}
