package relay

import (
	"errors"
	"log/slog"
	"slices"
	"testing"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
	"github.com/tandem-mq/tandem/gateway"
)

// briefLeader takes only so many requests.
type briefLeader struct {
	room  int
	taken []*request
}

func (l *briefLeader) offer(req *request) bool {
	if len(l.taken) == l.room {
		return false
	}
	l.taken = append(l.taken, req)
	return true
}

func newRelay(t *testing.T) (r *Relay, publish *gateway.Operation) {
	t.Helper()
	r = New("", core.DefaultLimits(), slog.New(slog.DiscardHandler))
	t.Cleanup(r.Close)
	publish, err := gateway.NewFront(core.DefaultLimits(), gateway.Parts{}, r).Lookup("exchanges.publish")
	if err != nil {
		t.Fatal(err)
	}
	return r, publish
}

func TestRequestsKeepTheirOrderFromLeaderToLeader(t *testing.T) {
	r, publish := newRelay(t)
	var sent []*request
	submit := func() {
		sent = append(sent, newRequest(kindCall, publish, nil, &api.PublishRequest{}))
		r.pending.submit(sent[len(sent)-1])
	}
	first, second, third := &briefLeader{room: 2}, &briefLeader{room: 1}, &briefLeader{room: 9}
	submit()
	r.pending.setRoute(first)
	submit()
	submit() // the leader has ended, and the queue does not know yet
	r.pending.clearRoute(slices.Clone(first.taken[1:]))
	submit()
	r.pending.setRoute(second) // it ends while it is given what was queued
	r.pending.clearRoute(nil)
	r.pending.setRoute(third)
	submit()
	if got := slices.Concat(first.taken[:1], second.taken, third.taken); !slices.Equal(got, sent) {
		t.Errorf("sent %v, but the leaders ran %v", sent, got)
	}
}

func TestOnlyACapturedMessageIsInDoubtWhenItFindsNoLeader(t *testing.T) {
	r, publish := newRelay(t)
	addressed, captured := r.Start(
		publish,
		nil,
		&api.PublishRequest{},
	), r.Start(
		publish,
		nil,
		&api.PublishRequest{Captured: true},
	)
	r.Close()
	if _, err := addressed.Finish(t.Context()); !errors.Is(err, core.Unavailable) {
		t.Errorf("a publish: %v", err)
	}
	if _, err := captured.Finish(t.Context()); !errors.Is(err, core.OutcomeUnknown) {
		t.Errorf("a captured one: %v", err)
	}
}

// If each withdrawal searched the queue, they would together outlast the time for which the one that stays may wait.
func TestWithdrawingManyRequestsDelaysNoOther(t *testing.T) {
	r, publish := newRelay(t)
	requests := make([]*request, 60_000)
	for i := range requests {
		requests[i] = newRequest(kindCall, publish, nil, &api.Nothing{})
		r.pending.submit(requests[i])
	}
	stays := requests[len(requests)/2]
	for _, req := range requests {
		if req != stays {
			r.pending.withdraw(req)
			<-req.done
		}
	}
	leader := &briefLeader{room: len(requests)}
	r.pending.setRoute(leader)
	if !slices.Equal(leader.taken, []*request{stays}) || r.pending.bytes != 0 {
		t.Errorf("the leader got %d requests, and %d bytes count as held", len(leader.taken), r.pending.bytes)
	}
}
