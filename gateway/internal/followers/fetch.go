package followers

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/brokermode"
	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/internal/memory"
	"github.com/tandem-mq/tandem/logmode"
)

// No goroutine feeds a follower. The fetch that wants messages does so itself, in rounds:
//
//  1. Under the write lock, it leases the messages that wait for another delivery, and those that the round before has
//     read. If that gives it nothing, it notes in which partitions the logs have more.
//  2. Outside the lock, it reads those partitions, and keeps only where the messages lie and how large they are. If
//     there are none, it waits instead, until one of its logs or queues changes.
//
// Fetches do not wait for each other, so several may read the same messages. The first to come back gets them, and
// the others go round again.

// lostRounds is how often in a row a fetch may read in vain before it answers with nothing.
const lostRounds = 32

// Want is the partitions of one log from which a fetch takes messages. They exist, and are sorted.
type Want struct {
	*Follower
	Partitions []int
}

// pull is what one round reads of one log.
type pull struct {
	*Follower
	spans []logmode.Span
	// room is how many messages the follower can take.
	room     int
	excerpts []brokermode.Excerpt
}

// Fetch is one consumer's request for messages, whose first round has begun. Finish must be called.
type Fetch struct {
	set      *Set
	consumer *Consumer
	wants    []Want
	budget   api.Budget
	deadline store.Patience
	leases   *brokermode.Leases

	// The last step under the write lock has set these. With neither pulls nor changes, the fetch is over.
	pulls   []pull
	changes []<-chan struct{}
	isStale bool

	// Failures has the logs that could not be read. Finish sets it.
	Failures map[*Follower]error
}

// Fetch begins to get messages for a consumer, which is not closed.
func (s *Set) Fetch(tx *store.Tx, c *Consumer, wants []Want, budget api.Budget, wait time.Duration) *Fetch {
	c.use(wants)
	c.turn++
	f := &Fetch{set: s, consumer: c, wants: rotate(wants, c.turn), budget: budget, deadline: s.store.Patience(wait)}
	f.leases = s.queues.NewLeases(c.name, budget)
	f.Failures = map[*Follower]error{}
	f.step(tx)
	return f
}

func rotate[T any](list []T, by int) []T {
	if len(list) < 2 {
		return list
	}
	by %= len(list)
	return slices.Concat(list[by:], list[:by])
}

// step is the part of a round that is done under the write lock.
func (f *Fetch) step(tx *store.Tx) {
	pulled := f.pulls
	f.pulls, f.changes, f.isStale = nil, nil, false
	isDeleted := func(want Want) bool { return want.Queue().IsDeleted() }
	if f.consumer.isClosed || len(f.wants) == 0 || slices.ContainsFunc(f.wants, isDeleted) {
		return
	}

	for _, want := range f.wants {
		want.LeaseReady(tx, f.leases, want.Partitions)
	}
	for _, p := range pulled {
		for i := range p.excerpts {
			isStale := p.LeaseNew(tx, f.leases, &p.excerpts[i])
			f.isStale = f.isStale || isStale
		}
	}
	if f.leases.IsEmpty() && len(f.Failures) == 0 {
		f.plan()
	}
}

// plan chooses what to read next, or else what to wait for.
func (f *Fetch) plan() {
	for _, want := range f.wants {
		p := pull{Follower: want.Follower, room: want.Room(f.consumer.name)}
		if p.room > 0 {
			p.spans = rotate(want.unread(), f.consumer.turn)
		}
		if len(p.spans) > 0 {
			f.pulls = append(f.pulls, p)
		}
		if len(f.pulls) == core.DrawnQueues {
			break
		}
	}
	if len(f.pulls) > 0 {
		return
	}

	f.changes = append(f.changes, f.consumer.gone)
	for _, want := range f.wants {
		f.changes = append(f.changes, want.Log.AwaitChange(), want.Queue().AwaitRoom())
	}
}

// unread returns where to go on in each partition that may have more.
func (want Want) unread() (spans []logmode.Span) {
	for _, partition := range want.Partitions {
		place := want.Place(partition)
		if _, end := want.Log.Readable(partition); place.Since != 0 || place.Next < end {
			spans = append(spans, logmode.Span{Partition: partition, From: place.Next, Since: place.Since})
		}
	}
	return spans
}

// Finish returns the messages once their leases are on disk, or none when the wait is over. It takes the write lock
// itself. ticket is that of the transaction in which the fetch began.
func (f *Fetch) Finish(ctx context.Context, ticket store.Ticket) ([]api.Run, error) {
	defer f.deadline.Stop()
	var err error
	for lost := 0; err == nil && lost < lostRounds; {
		goesOn := true
		if len(f.pulls) > 0 {
			lost++
			err = f.read(ctx, ticket)
		} else {
			lost = 0
			goesOn, err = f.await(ctx)
		}
		if !goesOn || err != nil {
			break
		}
		ticket, err = f.set.store.Update(func(tx *store.Tx) error {
			f.step(tx)
			return nil
		})
	}

	if err := cmp.Or(ticket.Wait(), err); err != nil {
		return nil, err
	}
	if f.leases.IsEmpty() {
		return nil, nil
	}
	return f.leases.Read(ctx)
}

// read fills in the pulls' excerpts, as far as one answer has room.
func (f *Fetch) read(ctx context.Context, ticket store.Ticket) error {
	if f.isStale {
		if err := ticket.Wait(); err != nil {
			return err
		}
	}
	reserved := memory.HoldOf(ctx).Messages()
	left := f.budget
	for i := 0; i < len(f.pulls) && !left.Spent(); i++ {
		p := &f.pulls[i]
		budget := left
		budget.Messages = min(budget.Messages, p.room)
		err := reserved.Scan(ctx, f.set.limits, func() error { return p.read(budget, &left, reserved) })
		reserved.Release()
		if ctx.Err() != nil {
			return store.Interrupted(ctx)
		}
		if err != nil {
			f.Failures[p.Follower] = err
		}
	}
	return nil
}

// read reads within a budget, and charges what it has found to left.
func (p *pull) read(budget api.Budget, left *api.Budget, reserved *memory.Reservation) error {
	haul, err := p.Log.Follow(p.spans, budget, reserved)
	if err != nil {
		return err
	}

	stretches := map[int][]brokermode.Stretch{}
	for i := range haul.Runs {
		run := &haul.Runs[i]
		s := brokermode.Stretch{Partition: run.Partition, Offset: run.First, Time: run.Time, Slot: haul.Slots[i]}
		records, _ := core.IndexBatch(run.Records, run.Count) // they were checked when they were published
		s.Sizes = make([]uint32, run.Count)
		for n := range s.Sizes {
			s.Sizes[n] = uint32(records.Size(n))
			left.Take(records.Size(n))
		}
		stretches[run.Partition] = append(stretches[run.Partition], s)
	}
	for _, span := range p.spans {
		p.excerpts = append(p.excerpts, brokermode.Excerpt{
			Partition: span.Partition, From: span.From, To: span.To, Since: span.Since,
			Stretches: stretches[span.Partition],
		})
	}
	return nil
}

// await reports whether one of the changes has come before the deadline.
func (f *Fetch) await(ctx context.Context) (bool, error) {
	if len(f.changes) == 0 {
		return false, nil
	}
	changed := make(chan struct{})
	over := make(chan struct{})
	defer close(over)
	var cases []reflect.SelectCase
	for _, change := range append(f.changes, over) {
		cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(change)})
	}
	go func() {
		reflect.Select(cases)
		close(changed)
	}()
	return f.deadline.Await(ctx, changed)
}
