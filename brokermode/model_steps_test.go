package brokermode_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// newRandom returns a generator seeded from one draw, whose choices are uniform, as rapid's own are not.
func (m *queueMachine) newRandom() *rand.Rand {
	m.draws++
	return rand.New(rand.NewPCG(rapid.Uint64().Draw(m.t, "seed"), m.draws))
}

func anyOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (m *queueMachine) configure(q *modelQueue) {
	r := m.newRandom()
	pause := anyOf(r, `"0s"`, `"2s"`)
	m.applySettings(q, fmt.Sprintf(`{"lease":%q,"max_attempts":%d,"backoff":{"min":%s,"max":%[3]s},`+
		`"ttl":%s,"on_expiry":%q,"dead_ttl":%s,"ordered":%t,"exclusive":%t,`+
		`"max_messages":%s,"max_bytes":%s,"overflow":%q,"paused":%t}`,
		anyOf(r, "3s", "30s"), anyOf(r, 0, 2, 3), pause,
		anyOf(r, "null", "null", `"6s"`), anyOf(r, "dead", "dead", "drop"), anyOf(r, "null", "null", `"9s"`),
		r.IntN(2) == 0, q.name == "solo" && r.IntN(2) == 0,
		anyOf(r, "null", "null", "null", "8", "60"), anyOf(r, "null", "null", "null", "3000"),
		anyOf(r, "reject", "drop_oldest"), r.IntN(10) == 0))
}

func (m *queueMachine) applySettings(q *modelQueue, settings string) {
	m.t.Logf("put %s %s", q.name, settings)
	described, err := m.tryPut(q.name, settings)
	if len(q.messages) > 0 && strings.Contains(settings, `"ordered":`+fmt.Sprint(!*q.Ordered)) {
		if !errors.Is(err, core.Conflict) {
			m.Fatalf("a queue with messages changed its order: %v", err)
		}
		changed, unchanged := fmt.Sprintf(`"ordered":%t`, !*q.Ordered), fmt.Sprintf(`"ordered":%t`, *q.Ordered)
		m.applySettings(q, strings.Replace(settings, changed, unchanged, 1))
		return
	}
	m.must(err)
	q.QueueSettings = described.QueueSettings
}

// publishSome sometimes sends more messages, or more kinds of them, than a priority level holds in memory.
func (m *queueMachine) publishSome(q *modelQueue) {
	r := m.newRandom()
	count, varied, keys := 1+r.IntN(12), r.IntN(2) == 0, anyOf(r, 1, 3)
	if burst := r.IntN(25); burst == 0 && len(q.messages) < core.WindowMessages {
		count, varied = core.WindowMessages+200, false
	} else if burst <= 2 {
		count, varied, keys = 2*core.WindowParcels, true, anyOf(r, 2, 100)
	}
	m.t.Logf("publish %d to %s", count, q.name)
	var sent []core.Message
	var added []*modelMessage
	var message core.Message
	for i := range count {
		if varied || i == 0 {
			message = core.Message{
				Kind:     core.JSON,
				Priority: anyOf(r, 0, 0, 0, 5),
				Delay:    anyOf(r, 0, 0, 0, 0, 2*time.Second),
				TTL:      anyOf(r, 0, 0, 4*time.Second),
			}
		}
		if count == 2*core.WindowParcels {
			message.TTL = 5*time.Second + time.Duration(i)*time.Second/8
		}
		a := &modelMessage{
			seq:    q.published + int64(i) + 1,
			colour: 1 + r.IntN(3),
			state:  api.Dead,
			due:    q.now() + message.Delay,
			ttl:    message.TTL,
		}
		a.body = fmt.Sprintf(`{"colour":%d,"of":"%s %d %*s"}`, a.colour, q.name, a.seq, r.IntN(80), "")
		message.Body, message.Key = []byte(a.body), nil
		if count > 12 || r.IntN(8) > 0 {
			message.Key = []byte(strings.Repeat("k", r.IntN(keys)))
		}
		if !*q.Ordered {
			a.priority = message.Priority
		} else if message.Key != nil {
			a.key = "=" + string(message.Key)
		}
		if q.TTL != nil {
			a.ttl = min(cmp.Or(a.ttl, time.Hour), time.Duration(*q.TTL))
		}
		a.size = int64(len(message.AppendRecord(nil)))
		sent, added = append(sent, message), append(added, a)
	}
	err := m.publish(q.name, sent...)
	if *q.Overflow == api.Reject && !q.hasRoomFor(added...) {
		if !errors.Is(err, core.QueueFull) {
			m.Fatalf("a full queue answered %v", err)
		}
		return
	}
	m.must(err)
	q.admit(added)
	q.messages, q.published = append(q.messages, added...), q.published+int64(count)
	m.dropOldest(q)
}

func filterFor(colour int) string {
	if colour == 0 {
		return ""
	}
	return fmt.Sprintf("value.colour == %d", colour)
}

func drawMost(r *rand.Rand) int   { return anyOf(r, 1, 2, 5, 5, 20, 100, 1100) }
func drawColour(r *rand.Rand) int { return anyOf(r, 0, 0, 0, 1, 2) }

func (m *queueMachine) receiveSome(q *modelQueue) {
	r := m.newRandom()
	m.receiveAs(q, anyOf(r, "a", "a", "b"), drawMost(r), drawColour(r), anyOf(r, 0, 0, time.Second))
}

func (m *queueMachine) receiveAs(q *modelQueue, consumer string, most, colour int, lease time.Duration) {
	m.t.Logf("%s receives %d of colour %d from %s", consumer, most, colour, q.name)
	q.see(consumer)
	request := api.ReceiveRequest{Max: most, Filter: filterFor(colour), Consumer: consumer, Lease: api.Duration(lease)}
	got := m.receive(q.name, request)
	m.wantDelivered(q, got, consumer, most, colour, lease)
}

func (m *queueMachine) wantDelivered(
	q *modelQueue, got []api.Delivery, consumer string, most, colour int, lease time.Duration,
) {
	want := q.answer(consumer, colour, most)
	if len(got) != len(want) {
		m.Fatalf("%s delivered %d messages, want %d", q.name, len(got), len(want))
	}
	if len(q.heldBy(consumer)) == 0 {
		q.workers[consumer] = new([]*modelDelivery)
	}
	for i, w := range want {
		if d := got[i]; d.Seq != w.seq || string(d.Body) != w.body || d.Attempt != w.attempts+1 ||
			d.Receipt == w.receipt {
			m.Fatalf("delivery %d is seq %d at attempt %d, %s; want %+v", i, d.Seq, d.Attempt, d.Body, *w)
		}
		var to *modelSubscription
		if consumer == subscriber {
			to = m.subscription
			to.sent++
			w.sentAs = to.sent
		}
		w.repeated = to != nil && w.receipt != api.Receipt{} && (w.sentTo == to || w.forgotten)
		w.sentTo, w.forgotten = to, false
		w.deliver(m.answer, q.workers[consumer])
		m.invalidateReceipt(w)
		w.state = api.Leased
		w.receipt = got[i].Receipt
		w.holder = consumer
		w.lease = cmp.Or(lease, time.Duration(*q.Lease))
		w.attempts++
		w.until = q.now() + w.lease
	}
}

func (m *queueMachine) invalidateReceipt(message *modelMessage) {
	if message.receipt != (api.Receipt{}) {
		m.stale = append(m.stale[max(0, len(m.stale)-3):], message.receipt)
	}
	message.receipt = api.Receipt{}
}

func (m *queueMachine) receiveByPattern(*modelQueue) {
	r := m.newRandom()
	most, colour, available := drawMost(r), drawColour(r), 0
	m.t.Logf("receive %d of colour %d by pattern", most, colour)
	got := m.receive(modelPattern, api.ReceiveRequest{Max: most, Filter: filterFor(colour), Consumer: "a"})
	// A solo attempt may end the answer early.
	meetsSolo := false
	for _, q := range m.queues[:2] {
		answer := q.answer("a", colour, most)
		available += len(answer)
		meetsSolo = meetsSolo || slices.ContainsFunc(q.deliverable("a", colour), q.needsSolo)
		own := slices.DeleteFunc(slices.Clone(got), func(d api.Delivery) bool { return d.Queue != q.name })
		if len(own) > 0 && len(answer) > 0 && q.needsSolo(answer[0]) && len(got) > 1 {
			m.Fatalf("a solo attempt came with %d others", len(got)-1)
		}
		m.wantDelivered(q, own, "a", len(own), colour, 0)
	}
	if !meetsSolo && len(got) != min(most, available) || colour == 0 && available > 0 && len(got) == 0 {
		m.Fatalf("the pattern delivered %d of %d messages, with room for %d", len(got), available, most)
	}
}

func (m *queueMachine) waitForAPublish(q *modelQueue) {
	r := m.newRandom()
	most, colour := drawMost(r), drawColour(r)
	if len(q.deliverable("a", colour)) > 0 || *q.Overflow == api.DropOldest || *q.Exclusive {
		return
	}
	q.see("a")
	waiting := m.engine.Receive(&api.ReceiveRequest{
		Target:   api.Target{Name: q.name},
		Max:      most,
		Filter:   filterFor(colour),
		Consumer: "a",
		Wait:     api.Duration(time.Minute),
	})
	m.publishSome(q)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if len(q.answer("a", colour, most)) == 0 {
		cancel()
		_, _ = waiting.Finish(ctx) // the comparison shows whether it took any
		return
	}
	answer, err := waiting.Finish(ctx)
	m.must(err)
	m.wantDelivered(q, deliveriesOf(&answer.Messages), "a", most, colour, 0)
}

func (m *queueMachine) useSubscription(q *modelQueue) {
	r, s := m.newRandom(), m.subscription
	if s != nil && r.IntN(4) == 0 {
		m.closeSubscription()
		return
	}
	if s == nil {
		s = &modelSubscription{queue: q, prefetch: drawMost(r), colour: drawColour(r)}
		var err error
		request := api.ReceiveRequest{Target: api.Target{Name: q.name}, Max: s.prefetch, Filter: filterFor(s.colour)}
		s.Subscription, err = m.engine.NewSubscription(&request)
		m.must(err)
		m.must(m.store.Do(s.Start))
		m.subscription = s
		q.see(subscriber)
	}
	q = s.queue
	if room := s.prefetch - len(q.heldBy(subscriber)); len(q.answer(subscriber, s.colour, room)) > 0 {
		m.t.Logf("the subscription takes %d of colour %d from %s", room, s.colour, q.name)
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		answer, err := s.Next(ctx)
		m.must(err)
		q.see(subscriber)
		m.wantDelivered(q, deliveriesOf(&answer.Messages), subscriber, room, s.colour, 0)
	}
}

func (m *queueMachine) closeSubscription() {
	s := m.subscription
	m.subscription = nil
	if s == nil {
		return
	}
	m.must(m.store.Do(func(tx *store.Tx) error {
		s.Close(tx)
		return nil
	}))
	for _, message := range s.queue.heldBy(subscriber) {
		s.queue.expireLease(message)
	}
	if s.queue.active == subscriber {
		s.queue.active = ""
	}
}

// someOf keeps all, about half, or very few.
func someOf(r *rand.Rand, messages []*modelMessage) []*modelMessage {
	share := anyOf(r, 1, 0.98, 0.5, 0.5, 0.2)
	return slices.DeleteFunc(messages, func(*modelMessage) bool { return r.Float64() >= share })
}

func (m *queueMachine) settleSome(q *modelQueue) {
	r := m.newRandom()
	held := someOf(r, q.where(func(m *modelMessage) bool { return m.receipt != api.Receipt{} }))
	if len(held) < 50 && r.IntN(3) == 0 {
		r.Shuffle(len(held), func(i, j int) { held[i], held[j] = held[j], held[i] })
	}
	m.settle(q, anyOf(r, "ack", "ack", "nack", "delay", "dead", "release", "extend"), held)
}

func (m *queueMachine) settle(q *modelQueue, how string, held []*modelMessage) {
	m.t.Logf("%s %d in %s", how, len(held), q.name)
	request := api.NackRequest{
		AckRequest: api.AckRequest{Target: api.Target{Name: q.name}, Receipts: append([]api.Receipt{}, m.stale...)},
		Dead:       how == "dead",
		Release:    how == "release",
	}
	stale, delay := len(m.stale), time.Duration(*q.Backoff.Min)
	if how == "delay" {
		delay, request.Delay = 5*time.Second, new(api.Duration(5*time.Second))
	}
	isRepeated := func(each *modelMessage) bool { return each.repeated && each.receipt != api.Receipt{} }
	for _, message := range q.where(isRepeated) {
		isForMessage := func(r api.Receipt) bool { return r.Queue == message.receipt.Queue && r.Seq == message.seq }
		if slices.ContainsFunc(m.stale, isForMessage) {
			q.renew(message.sentTo, 0)
		}
	}
	for _, message := range held {
		request.Receipts = append(request.Receipts, message.receipt)
		if message.state != api.Leased {
			message.holder = ""
		} else if _, isKnown := q.presentUntil[message.holder]; isKnown {
			q.presentUntil[message.holder] = q.now() + time.Duration(*q.Lease)
		}
		if how == "extend" {
			message.state, message.until = api.Leased, q.now()+message.lease
			continue
		}
		q.renew(message.sentTo, message.sentAs)
		m.invalidateReceipt(message)
		switch {
		case how == "dead":
			q.deadLetter(message, "rejected")
		case how == "release":
			message.state, message.attempts = api.Ready, message.attempts-1
		case q.isOutOfAttempts(message):
			q.deadLetter(message, "max_attempts")
		default:
			message.due = q.now() + delay
			q.readyWhenDue(message)
		}
	}
	var settled *api.Settled
	err := m.store.Do(func(tx *store.Tx) (err error) {
		switch how {
		case "ack":
			q.remove(&q.acked, held...)
			settled, err = m.engine.Ack(tx, &request.AckRequest)
		case "extend":
			settled, err = m.engine.Extend(tx, &api.ExtendRequest{AckRequest: request.AckRequest})
		default:
			settled, err = m.engine.Nack(tx, &request)
		}
		return err
	})
	if len(held) == 0 && stale > 0 && errors.Is(err, core.StaleReceipt) {
		return
	}
	m.must(err)
	if settled.Done != len(held) || len(settled.Stale) != stale {
		m.Fatalf("%s: %+v, want %d done and %d stale", how, settled, len(held), stale)
	}
}

func (m *queueMachine) passTime(*modelQueue) {
	d := anyOf(m.newRandom(), 1, time.Second, 2*time.Second, 3*time.Second, 7*time.Second, 31*time.Second)
	m.t.Logf("%v pass", d)
	m.pass(d)
}

func (m *queueMachine) restartOrReclaim(*modelQueue) {
	switch m.newRandom().IntN(8) {
	case 0, 1:
		m.t.Log("restart")
		m.restart()
		m.subscription = nil
		restored := new([]*modelDelivery)
		for _, q := range m.queues {
			q.restart(restored)
		}
	case 2:
		m.reclaim()
	default:
		m.must(m.engine.Repack())
	}
}
