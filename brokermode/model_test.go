package brokermode_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
)

// queueMachine does the same to the engine and to the model, and compares them after each step.
type queueMachine struct {
	*queueRig
	t      *rapid.T
	draws  uint64
	queues []*modelQueue
	// stale has some receipts that are no longer valid.
	stale        []api.Receipt
	subscription *modelSubscription
	// answer has the deliveries of this step.
	answer *[]*modelDelivery
}

type modelSubscription struct {
	*brokermode.Subscription
	queue            *modelQueue
	prefetch, colour int
	sent             int
}

// The pattern covers the first two queues. Only the third may be exclusive.
const modelPattern = "pool.*"

func TestQueuesAgreeWithAModel(t *testing.T) {
	rig := newQueueRig(t)
	nextBatch := store.BatchID(1)
	rapid.Check(t, func(t *rapid.T) {
		rig.reporter = t
		m := &queueMachine{queueRig: rig, t: t}
		defer m.deleteQueues()
		for _, name := range []string{"pool.a", "pool.b", "solo"} {
			q := &modelQueue{name: name, now: rig.clock.Uptime, presentUntil: map[string]time.Duration{}}
			q.workers = map[string]*[]*modelDelivery{}
			m.queues = append(m.queues, q)
			m.configure(q)
		}
		// Most steps go to one queue, so that its history gets deep.
		favourite := oneOf(m, "favourite", m.queues...)
		steps := []func(*modelQueue){
			m.publishSome, m.publishSome, m.publishSome, m.receiveSome, m.receiveSome, m.receiveSome,
			m.settleSome, m.settleSome, m.settleSome, m.passTime, m.passTime, m.redrive, m.redrive,
			m.purge, m.peekSome, m.configure, m.receiveByPattern, m.waitForAPublish,
			m.useSubscription, m.useSubscription, m.restartOrReclaim,
		}
		t.Repeat(map[string]func(*rapid.T){"step": func(*rapid.T) {
			// rapid favours the first choices; a generator of our own does not.
			for range 3 {
				random := m.newRandom()
				q := favourite
				if random.IntN(5) == 0 {
					q = m.queues[random.IntN(len(m.queues))]
				}
				m.answer = new([]*modelDelivery)
				steps[random.IntN(len(steps))](q)
				m.compare(q)
			}
		}})
		m.closeSubscription()
		for _, q := range m.queues {
			m.compare(q)
			m.empty(q)
		}
		m.reclaim()
		nextBatch = m.wantSpaceBack(nextBatch)
	})
}

func oneOf[T any](m *queueMachine, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(m.t, label)
}

func (m *queueMachine) deleteQueues() {
	for _, q := range m.queues {
		// The error does not matter: a run that failed has said why.
		_ = m.inQueue(q.name, func(tx *store.Tx, q *brokermode.Queue) error {
			q.Delete(tx)
			return nil
		})
	}
}

// compare checks every message and every count.
func (m *queueMachine) compare(q *modelQueue) {
	m.tick()
	for _, each := range m.queues {
		each.catchUp()
		m.dropOldest(each)
	}
	got, want := m.stats(q.name), q.stats()
	got.Consumers, got.Oldest = 0, nil
	if got != want {
		m.Fatalf("%s:\n got %+v\nwant %+v", q.name, got, want)
	}
	sum := got.Ready + got.Leased + got.Delayed + got.Dead + got.Acked + got.Purged + got.Dropped
	if sum != got.Published {
		m.Fatalf("%s accounts for %d of %d messages", q.name, sum, got.Published)
	}
	m.wantShown(m.peek(q.name, api.PeekRequest{Max: 10_000}), q.messages)
	leasedKeys := map[string]bool{}
	for _, message := range q.where(func(m *modelMessage) bool { return m.state == api.Leased && m.key != "" }) {
		if leasedKeys[message.key] {
			m.Fatalf("key %s has two leases", message.key)
		}
		leasedKeys[message.key] = true
	}
}

func (m *queueMachine) wantShown(shown []api.Delivery, want []*modelMessage) {
	slices.SortFunc(shown, func(a, b api.Delivery) int { return int(a.Seq - b.Seq) })
	if len(shown) != len(want) {
		m.Fatalf("a peek shows %d messages, want %d", len(shown), len(want))
	}
	for i, d := range shown {
		w, attempt := want[i], want[i].attempts+1
		if !w.isWaiting() {
			attempt = max(1, w.attempts)
		}
		if d.Seq != w.seq || string(d.Body) != w.body || d.Standing.State != w.state || d.Attempt != attempt ||
			w.state == api.Dead && d.Standing.Dead.Reason != w.reason {
			m.Fatalf("a peek shows seq %d at attempt %d, %+v, %s; want %+v", d.Seq, d.Attempt, d.Standing, d.Body, *w)
		}
	}
}

func (m *queueMachine) statesOf(q *modelQueue) map[int64]api.State {
	states := map[int64]api.State{}
	for _, d := range m.peek(q.name, api.PeekRequest{Max: 10_000}) {
		states[d.Seq] = d.Standing.State
	}
	return states
}

// dropOldest knows which messages go if all are deliverable. Otherwise it checks that enough went, and no more.
func (m *queueMachine) dropOldest(q *modelQueue) {
	if *q.Overflow != api.DropOldest || q.hasRoomFor() {
		return
	}
	mayGo := func(m *modelMessage) bool { return m.isWaiting() && m.seq != q.published }
	waiting, alive := q.where((*modelMessage).isWaiting), q.where((*modelMessage).isAlive)
	var gone []*modelMessage
	if slices.ContainsFunc(waiting, func(m *modelMessage) bool { return m.blocked || m.state == api.Delayed }) {
		states := m.statesOf(q)
		gone = slices.DeleteFunc(waiting, func(m *modelMessage) bool { return states[m.seq] != "" })
	} else {
		count, bytes := len(alive), sizeOf(alive)
		for ; len(gone) < len(waiting) && mayGo(waiting[len(gone)]) && !q.allows(count, bytes); count-- {
			gone = waiting[:len(gone)+1]
			bytes -= gone[len(gone)-1].size
		}
	}
	if slices.ContainsFunc(gone, func(m *modelMessage) bool { return m.seq == q.published }) {
		m.Fatalf("%s dropped its newest message", q.name)
	}
	q.remove(&q.dropped, gone...)
	if !q.hasRoomFor() && len(q.where(mayGo)) > 0 {
		m.Fatalf("%s stays over its limits", q.name)
	}
	if len(gone) > 0 &&
		q.hasRoomFor(slices.MaxFunc(gone, func(a, b *modelMessage) int { return int(a.size - b.size) })) {
		m.Fatalf("%s dropped more than it had to", q.name)
	}
	q.catchUp()
}

// empty acks all that can be delivered, which shows that no message is stranded, and purges the dead.
func (m *queueMachine) empty(q *modelQueue) {
	if len(q.messages) > 300 {
		m.purgeWhere(q, api.AllStates, 0, nil)
	}
	m.applySettings(q, `{"ordered":`+fmt.Sprint(*q.Ordered)+`}`)
	m.pass(time.Hour)
	m.compare(q)
	for len(q.where((*modelMessage).isAlive)) > 0 {
		m.receiveAs(q, "a", 10_000, 0, 0)
		m.settle(q, "ack", q.heldBy("a"))
		q.catchUp()
	}
	request := api.PurgeRequest{RedriveRequest: selection(q, 0, nil), State: api.Dead}
	_, err := m.engine.Purge(context.Background(), &request)
	m.must(err)
	q.remove(&q.purged, q.messages...)
	m.compare(q)
}

// wantSpaceBack checks that no batch has a holder left, and that the journal's files are gone.
func (m *queueMachine) wantSpaceBack(from store.BatchID) (next store.BatchID) {
	m.must(m.store.Do(func(tx *store.Tx) error {
		next = tx.Add(m.store.Pack([]byte{0}, 1, false))
		return nil
	}))
	snapshot := m.store.Snapshot()
	defer snapshot.Close()
	for id := from; id < next; id++ {
		if use, err := snapshot.Use(id); err != nil || use.References != 0 {
			m.Fatalf("batch %d is still held: %+v, %v", id, use, err)
		}
	}
	if files := len(m.disk.Files()); files > 2 {
		m.Fatalf("empty queues have %d journal files", files)
	}
	return next
}
