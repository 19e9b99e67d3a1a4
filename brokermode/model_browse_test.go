package brokermode_test

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

func drawState(r *rand.Rand) api.State {
	return anyOf(r, api.Ready, api.Leased, api.Delayed, api.Dead, api.AllStates)
}

func drawSeqs(r *rand.Rand, q *modelQueue) []int64 {
	if r.IntN(2) == 0 {
		return nil
	}
	seqs := []int64{}
	for _, m := range someOf(r, slices.Clone(q.messages)) {
		seqs = append(seqs, m.seq)
	}
	return seqs
}

func selection(q *modelQueue, colour int, seqs []int64) api.RedriveRequest {
	return api.RedriveRequest{Target: api.Target{Name: q.name}, Filter: filterFor(colour), Seqs: seqs}
}

func (q *modelQueue) selected(state api.State, colour int, seqs []int64) []*modelMessage {
	return q.where(func(m *modelMessage) bool {
		_, isListed := slices.BinarySearch(seqs, m.seq)
		return (state == api.AllStates || m.state == state) && m.has(colour) && (seqs == nil || isListed)
	})
}

func (m *queueMachine) peekSome(q *modelQueue) {
	r := m.newRandom()
	state, colour := drawState(r), drawColour(r)
	pageSize := 1 + len(q.messages)/(1+r.IntN(12))
	shown := m.peek(q.name, api.PeekRequest{State: state, Filter: filterFor(colour), Max: pageSize})
	m.wantShown(shown, q.selected(state, colour, nil))
}

func (m *queueMachine) purge(q *modelQueue) {
	r := m.newRandom()
	m.purgeWhere(q, drawState(r), drawColour(r), drawSeqs(r, q))
}

func (m *queueMachine) purgeWhere(q *modelQueue, state api.State, colour int, seqs []int64) {
	m.t.Logf("purge %s of colour %d from %s: %v", state, colour, q.name, seqs)
	want := q.selected(state, colour, seqs)
	request := api.PurgeRequest{RedriveRequest: selection(q, colour, seqs), State: state}
	done, err := m.engine.Purge(context.Background(), &request)
	m.must(err)
	if done.Done != int64(len(want)) {
		m.Fatalf("purged %d, want %d", done.Done, len(want))
	}
	q.remove(&q.purged, want...)
}

func (m *queueMachine) redrive(q *modelQueue) {
	r := m.newRandom()
	request, colour := selection(q, 0, drawSeqs(r, q)), drawColour(r)
	request.Filter = filterFor(colour)
	m.t.Logf("redrive %+v", request)
	want := q.selected(api.Dead, colour, request.Seqs)
	allFit := len(want) == 0 || q.hasRoomFor(want...)
	done, err := m.engine.Redrive(context.Background(), &request)
	if !errors.Is(err, core.QueueFull) {
		m.must(err)
	}
	if !allFit {
		states := m.statesOf(q)
		moved := slices.DeleteFunc(slices.Clone(want), func(m *modelMessage) bool { return states[m.seq] == api.Dead })
		largest := slices.MaxFunc(want, func(a, b *modelMessage) int { return cmp.Compare(a.size, b.size) })
		if len(moved) > 0 && !q.hasRoomFor(moved...) || q.hasRoomFor(append(moved, largest)...) {
			m.Fatalf("a redrive moved %d, which is not what fits", len(moved))
		}
		want = moved
	}
	if done.Done != int64(len(want)) || done.Full == allFit {
		m.Fatalf("redrive: %+v, want %d", done, len(want))
	}
	slices.SortStableFunc(want, func(a, b *modelMessage) int { return cmp.Compare(a.died, b.died) })
	for _, message := range want {
		message.due = q.now()
	}
	q.admit(want)
}
