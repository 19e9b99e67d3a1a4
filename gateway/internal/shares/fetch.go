package shares

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/core/store"
	"github.com/tandem-mq/tandem/gateway/internal/followers"
	"github.com/tandem-mq/tandem/internal/protoapi"
)

// fetching is a fetch whose acks have been applied.
type fetching struct {
	answer protoapi.ShareFetchAnswer
	wants  []followers.Want
	// messages is nil if the request wants none.
	messages *followers.Fetch
	ticket   store.Ticket
	err      error
}

// Fetch applies a request's acks, and returns the function that waits for its messages, which must be called. Both
// take the write lock themselves.
func (c *Coordinator) Fetch(
	caller protoapi.Caller, request *protoapi.ShareFetchRequest,
) (func(context.Context) (*protoapi.ShareFetchAnswer, error), error) {
	parts := len(request.Acks)
	for _, list := range slices.Concat(request.Added, request.Forgotten) {
		parts += 1 + len(list.Partitions)
	}
	if err := checkParts(parts / 4); err != nil { // a partition may be in each of the three lists, after its log
		return nil, err
	}

	f := &fetching{}
	f.ticket, f.err = c.store.Update(func(tx *store.Tx) error { return c.beginFetch(tx, caller, request, f) })
	return f.finish, nil
}

func checkParts(partitions int) error {
	if partitions > groupPartitions {
		return core.Errorf(core.Invalid, "a request of a share group names at most %d partitions; split it",
			groupPartitions)
	}
	return nil
}

func (c *Coordinator) beginFetch(
	tx *store.Tx, caller protoapi.Caller, request *protoapi.ShareFetchRequest, f *fetching,
) error {
	wait := min(request.Wait, api.Duration(c.limits.Wait))
	budget, err := api.NewBudget(request.Max, request.MaxBytes, wait, c.limits)
	if err != nil {
		return err
	}
	var s *session
	if request.Session.Epoch == protoapi.ShareBegin {
		s, err = c.beginSession(tx, caller, request)
	} else {
		s, err = c.resumeSession(caller, request)
	}
	if err != nil {
		return err
	}

	s.bind(request.Connection)
	f.answer.ShareAckAnswer = s.settle(tx, caller, &request.ShareAckRequest)
	s.advance(tx, request.Session.Epoch, wait)
	if request.Session.Epoch != protoapi.ShareEnd && request.Max > 0 {
		f.resolve(caller, s)
		f.messages = c.followers.Fetch(tx, s.consumer, f.wants, budget, time.Duration(wait))
	}
	return nil
}

// resolve parts the session's partitions into those to fetch from and those that fail.
func (f *fetching) resolve(caller protoapi.Caller, s *session) {
	f.answer.Sources = map[string]protoapi.ShareSource{}
	for _, id := range slices.Sorted(maps.Keys(s.partitions)) {
		partitions := s.partitions[id]
		queue, err := s.group.queueOn(caller, id)
		if err != nil {
			f.fail(id, partitions, err)
			continue
		}

		from, _ := slices.BinarySearch(partitions, 0)
		to, _ := slices.BinarySearch(partitions, queue.Partitions())
		if missing := slices.Concat(partitions[:from], partitions[to:]); len(missing) > 0 {
			f.fail(id, missing, errNoPartition(queue.Log.Name, queue.Partitions()))
		}
		if from < to {
			f.wants = append(f.wants, followers.Want{Follower: queue, Partitions: partitions[from:to]})
			byAppend := queue.Log.Settings.UseAppendTime
			f.answer.Sources[queue.Log.Name] = protoapi.ShareSource{ID: id, UseAppendTime: byAppend != nil && *byAppend}
		}
	}
}

func (f *fetching) fail(log uint64, partitions []int, err error) {
	where := protoapi.SharePartitions{Log: log, Partitions: partitions}
	f.answer.Failures = append(f.answer.Failures, protoapi.ShareFailure{SharePartitions: where, Err: core.AsError(err)})
}

func (f *fetching) finish(ctx context.Context) (*protoapi.ShareFetchAnswer, error) {
	if f.err != nil || f.messages == nil {
		return &f.answer, cmp.Or(f.ticket.Wait(), f.err)
	}
	runs, err := f.messages.Finish(ctx, f.ticket)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(runs, func(a, b api.Run) int {
		byPartition := cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Partition, b.Partition))
		return cmp.Or(byPartition, cmp.Compare(a.First, b.First))
	})
	f.answer.Runs = runs

	for _, want := range f.wants {
		hasRuns := func(run api.Run) bool { return run.Source == want.Log.Name }
		// A client ignores the messages of a partition that has an error. The next fetch meets the error again.
		if err := f.messages.Failures[want.Follower]; err != nil && !slices.ContainsFunc(runs, hasRuns) {
			f.fail(uint64(want.Log.ID), want.Partitions, err)
		}
	}
	return &f.answer, nil
}
