package brokermode

import (
	"cmp"
	"context"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
)

// Leases is one answer to one consumer, which may take from several followers.
type Leases struct {
	engine     *Engine
	request    receiveRequest
	deliveries []delivery
}

// NewLeases returns an empty answer. The consumer's name must be its own, and not empty.
func (e *Engine) NewLeases(consumer string, budget api.Budget) *Leases {
	return &Leases{engine: e, request: receiveRequest{consumer: consumerKey{name: consumer}, budget: budget}}
}

// IsEmpty reports that nothing has been leased.
func (l *Leases) IsEmpty() bool { return len(l.deliveries) == 0 }

// Room is how many more messages the follower may take from its log for a consumer.
func (f *Follower) Room(consumer string) int {
	return min(f.leasable(consumer), core.FollowerMessages-int(f.queue.alive().messages))
}

func (f *Follower) leasable(consumer string) int {
	q := f.queue
	if *q.Settings.Paused || q.deleted {
		return 0
	}
	room := core.FollowerLeases
	if c := q.consumers[consumerKey{name: consumer}]; c != nil {
		room -= c.leased
	}
	return min(room, core.LeasedMessages-q.engine.followerLeases)
}

// LeaseReady adds messages that wait in the queue for another delivery, from the partitions in a sorted list. A message
// whose last attempt must be solo gets an answer of its own, but its consumer may hold others, since one that fetches
// ahead always does.
func (f *Follower) LeaseReady(tx *store.Tx, l *Leases, partitions []int) {
	q := f.queue
	defer q.engine.saveIfBehind(tx)
	q.advance(tx)
	q.consumer(tx, l.request.consumer)
	budget := &l.request.budget
	most := min(budget.Messages, f.leasable(l.request.consumer.name))

	for _, p := range f.findReady(tx, partitions, most) {
		isLeft := f.dropVoid(tx, p)
		isSolo := q.needsSolo(p)
		if !isLeft || isSolo && !l.IsEmpty() {
			continue
		}
		if isSolo {
			most = 1
			budget.Messages = 1
		}

		count := 0
		for count < min(most, len(p.messages)) && budget.Take(int(p.messages[count].size)) {
			count++
		}
		if count == 0 {
			return
		}
		most -= count
		l.deliveries = q.startLease(tx, &l.request, q.detachFirst(tx, p, count), l.deliveries)
	}
}

// findReady returns deliverable parcels of those partitions, oldest first, with enough messages if there are as many.
// It looks past a bounded number of others.
func (f *Follower) findReady(tx *store.Tx, partitions []int, messages int) (found []*parcel) {
	q := f.queue
	if messages <= 0 || q.readyCount() == 0 {
		return nil
	}
	missing, looked := messages, 0
	visit := func(p *parcel) bool {
		if _, isWanted := slices.BinarySearch(partitions, p.origin.partition); isWanted {
			found = append(found, q.inMemory(p))
			missing -= len(p.messages) - f.countVoid(p)
		}
		looked++
		return missing > 0 && looked < core.SweepKeys
	}

	level := &q.levels[0]
	q.head(tx, 0) // fills the window
	goesOn := true
	for i := 0; goesOn && i < len(level.window); i++ {
		goesOn = visit(level.window[i])
	}
	if goesOn && level.diskFrom != 0 {
		q.scan(tx, q.key(tableReady, 0), q.key(tableReady, 0, uint64(level.diskFrom)), visit)
	}
	tx.Spend(looked)
	return found
}

// Stretch is consecutive messages of a log's partition that have one time, and lie together in one batch.
type Stretch struct {
	Partition int
	// Offset and Slot are those of the first message.
	Offset, Time int64
	Slot         store.Slot
	Sizes        []uint32
}

// Excerpt is all the messages of a partition from one offset up to another.
type Excerpt struct {
	Partition int
	From, To  int64
	// Since is that of the [Place] for which From was looked up, or 0.
	Since     int64
	Stretches []Stretch
}

// LeaseNew takes messages from the log into the queue, and adds them to an answer. The excerpt was read outside the
// write lock, so it leaves out those that another consumer has taken meanwhile. isStale reports that the log has moved
// the records in a change that is not on disk yet, so that they must be read again after the next sync.
func (f *Follower) LeaseNew(tx *store.Tx, l *Leases, excerpt *Excerpt) (isStale bool) {
	defer f.queue.engine.saveIfBehind(tx)
	before := f.Place(excerpt.Partition)
	next := before.Next
	if before.Since != 0 {
		next = max(next, excerpt.From)
	}
	if before.Since != 0 && before.Since != excerpt.Since || next < excerpt.From {
		return false // a seek has come between
	}

	isWhole := true
	for i := 0; isWhole && i < len(excerpt.Stretches); i++ {
		s := &excerpt.Stretches[i]
		end := s.Offset + int64(len(s.Sizes))
		if end <= next {
			continue
		}
		isStale = !tx.Holds(s.Slot.Batch)
		if !isStale {
			next = f.leaseStretch(tx, l, s, max(next, s.Offset))
		}
		isWhole = next == end
	}
	if isWhole {
		next = max(next, excerpt.To)
	}
	if after := (Place{Next: next}); after != before {
		f.move(tx, excerpt.Partition, after)
	}
	return isStale
}

// leaseStretch leases as much as fits of a stretch, from an offset on, and returns the offset after the last.
func (f *Follower) leaseStretch(tx *store.Tx, l *Leases, s *Stretch, offset int64) int64 {
	q := f.queue
	from := &origin{partition: s.Partition, shift: offset - q.nextSeq}
	for {
		first := int(offset - s.Offset)
		most := min(len(s.Sizes)-first, core.ParcelMessages, f.Room(l.request.consumer.name))
		p := &parcel{batch: s.Slot.Batch, time: s.Time, at: s.Time, origin: from}
		p.deliveryCount = q.engine.firstDelivery
		for i := first; i < first+most && l.request.budget.Take(int(s.Sizes[i])); i++ {
			m := message{seq: q.nextSeq, record: uint16(s.Slot.Record + i), size: s.Sizes[i]}
			p.messages = append(p.messages, m)
			p.bytes += int64(m.size)
			q.nextSeq++
			offset++
		}
		if len(p.messages) == 0 {
			return offset
		}
		l.deliveries = q.startLease(tx, &l.request, p, l.deliveries)
	}
}

// Read returns the messages as a read of their logs would, but with their attempts, and in no order. Call it without
// the write lock, once the leases are on disk. If ctx has ended, they are given back without spending an attempt.
func (l *Leases) Read(ctx context.Context) ([]api.Run, error) {
	reserved := memory.HoldOf(ctx).Messages()
	err := reserved.Await(ctx, bytesToRead(l.deliveries))
	if err == nil && ctx.Err() != nil {
		err = store.Interrupted(ctx)
	}
	if err != nil {
		releaseErr := l.engine.releaseUnseen(selector{followers: true}, l.deliveries)
		return nil, cmp.Or(releaseErr, err)
	}
	messages, err := l.engine.readLeased(l.deliveries, reserved)

	// The runs are in the order of the deliveries, but some may have been split or left out.
	rest := l.deliveries
	for i := range messages.Runs {
		run := &messages.Runs[i]
		for !rest[0].has(run.Queue, run.First) {
			rest = rest[1:]
		}
		run.Mode = api.LogMode
		run.Source, _, _, _ = core.SplitFollowerName(run.Source)
		run.Partition = rest[0].origin.partition
		run.First += rest[0].origin.shift
		run.Queue, run.Delivery = 0, 0
	}
	return messages.Runs, err
}

func (d *delivery) has(queue uint64, seq int64) bool {
	return d.Queue == queue && d.First <= seq && seq < d.First+int64(d.Count)
}
